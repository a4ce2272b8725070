"""A child process that runs one job after another, and is replaced when it ends."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import psutil

from napari_mvh.errors import WorkerError
from napari_mvh.failures import RemoteError
from napari_mvh.progress import Progress, Steps, current_viewport
from napari_mvh.workers.jobs import Crash
from napari_mvh.workers.messages import Event, Exited, Failed, Finished, Look, Preload, Request, Start, Stop
from napari_mvh.workers.process_trees import descendants_of, end_all

_POLL_SECONDS = 0.1
_SILENT_SECONDS = 3600
"""After this long without a report, a job is taken to hang."""
_SECONDS_TO_TIDY_UP = 1.5
_NICENESS = 10
"""Much more, and the work nearly stops on a computer that has other things to do."""
_QUIET_TRACKER = "ignore:resource_tracker"
"""It would call it a leak when it tidies up after a child that was ended."""
# A terminal sends Ctrl-C to the child too, but it is for the supervisor to act on.
_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); from napari_mvh.workers.child import serve; serve()"
)


class Supervisor:
    """Runs jobs in a child process, which stays between jobs and with it whatever they have loaded.

    With `for_window`, the child yields the processor to the window, and a cancelled job gets a moment to tidy up.
    """

    def __init__(self, environment: Mapping[str, str] | None = None, *, for_window: bool = False) -> None:
        self._environment = dict(environment or {})
        self._for_window = for_window
        self._child: subprocess.Popen[bytes] | None = None
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._has_answered = False

    @property
    def has_child(self) -> bool:
        return self._child is not None

    def preload(self, request: Preload) -> None:
        """Start the child ahead of its first job, and return at once."""
        if self._child is None:
            self._start()
            self._send(request)

    def run(self, pickled_job: bytes) -> Steps[Any]:
        """The job's result, or a `Crash`. It gets two tries, since the child may be killed from outside."""
        result = yield from self.attempt(Start(pickled_job))
        if isinstance(result, Crash):
            result = yield from self.attempt(Start(pickled_job))
        return result

    def attempt(self, request: Start) -> Steps[Any]:
        """Run a job once. Returns its result or a `Crash`, and raises its error."""
        if self._child is not None and self._child.poll() is not None:  # it ended while it was idle
            self.close()
        child = self._child or self._start()
        try:
            self._send(request)
            ending = yield from self._follow()
        except BaseException:
            self._stop(child)  # it may still be at work, and its events would be taken for the next job's
            raise
        match ending:
            case Finished(result):
                return result
            case Failed(error, traceback):
                raise error from RemoteError(traceback)
            case Exited():
                return self._crash(child)
        self.close()
        return Crash(f"no progress for {_SILENT_SECONDS / 60:g} minutes")

    def close(self) -> None:
        """Kill the child, and the processes that it has started."""
        child = self._child
        if child is None:
            return
        self._child = None
        descendants = _descendants(child)
        child.kill()
        end_all(descendants)
        child.wait()
        with suppress(OSError):
            assert child.stdin is not None
            child.stdin.close()

    def _follow(self) -> Steps[Finished | Failed | Exited | None]:
        """Relay the job's progress until it ends. Returns None if it falls silent."""
        progress = Progress("Starting")
        viewport = None
        self._send(Look(viewport))
        # Counted and not clocked, so that a suspended batch does not take its own sleep for a hang.
        silence = 0.0
        while silence < _SILENT_SECONDS:
            if viewport != current_viewport():
                viewport = current_viewport()
                self._send(Look(viewport))
            try:
                event = self._events.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                silence += _POLL_SECONDS
                yield replace(progress, note="", partial=None)
                continue
            if not isinstance(event, Progress):
                return event
            progress = event
            silence = 0
            self._has_answered = True
            yield progress
        return None

    def _send(self, request: Request) -> None:
        if self._child is not None and self._child.stdin is not None:
            with suppress(OSError):  # that it has ended shows in its events
                pickle.dump(request, self._child.stdin)
                self._child.stdin.flush()

    def _stop(self, child: "subprocess.Popen[bytes]") -> None:
        if self._for_window:
            descendants = _descendants(child)
            self._send(Stop())
            with suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_TO_TIDY_UP)
            end_all(descendants)
        self.close()

    def _crash(self, child: "subprocess.Popen[bytes]") -> Crash:
        with suppress(subprocess.TimeoutExpired):
            child.wait(1)
        self.close()
        cause = f"exit status {child.returncode}"
        if child.returncode < 0:
            cause = (signal.strsignal(-child.returncode) or cause).lower()
        elif not self._has_answered:
            raise WorkerError(self._cannot_start(cause), sys.executable)
        return Crash(cause)

    def _cannot_start(self, cause: object) -> str:
        advice = "Run 'napari-mvh doctor'." if self._for_window else "Try --workers 0."
        return f"A worker process could not be started ({cause}). {advice}"

    def _start(self) -> "subprocess.Popen[bytes]":
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **self._environment}
        command = [sys.executable, "-P", "-W", _QUIET_TRACKER, "-c", _PROGRAM]
        try:
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        except OSError as error:
            raise WorkerError(self._cannot_start(error)) from error
        if self._for_window:
            with suppress(psutil.Error):
                psutil.Process(child.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _NICENESS))
        self._child = child
        self._events = queue.SimpleQueue()
        self._has_answered = False
        threading.Thread(target=_listen, args=(child.stdout, self._events), daemon=True).start()
        return child


def _descendants(child: "subprocess.Popen[bytes]") -> list[psutil.Process]:
    """Once it has ended, its number may be another process's."""
    return descendants_of(child.pid) if child.poll() is None else []


def _listen(stream: IO[bytes], events: "queue.SimpleQueue[Event]") -> None:
    try:
        with stream, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                events.put(pickle.load(stream))
    finally:
        events.put(Exited())
