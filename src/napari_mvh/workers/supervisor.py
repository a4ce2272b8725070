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
from napari_mvh.progress import Progress, Steps
from napari_mvh.workers.jobs import Crash

_POLL_SECONDS = 0.1
_SILENT_SECONDS = 3600
"""After this long without a report, a job is taken to hang."""
# A terminal sends Ctrl-C to the child too, but it is for the supervisor to act on.
_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); from napari_mvh.workers.child import serve; serve()"
)

_Replies = queue.SimpleQueue[tuple[str, Any]]


class Supervisor:
    """The child stays between jobs, and with it whatever they have loaded."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = dict(environment or {})
        self._child: subprocess.Popen[bytes] | None = None
        self._replies = _Replies()
        self._has_answered = False

    def run(self, job: bytes) -> Steps[Any]:
        """The pickled job's result, or a `Crash`. It gets two tries, since the child may be killed from outside."""
        result = yield from self._attempt(job)
        return (yield from self._attempt(job)) if isinstance(result, Crash) else result

    def close(self) -> None:
        if (child := self._child) is None:
            return
        self._child, descendants = None, []
        with suppress(psutil.Error):
            descendants = psutil.Process(child.pid).children(recursive=True) if child.poll() is None else []
        child.kill()
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        child.wait()
        with suppress(OSError):
            assert child.stdin is not None
            child.stdin.close()

    def _attempt(self, job: bytes) -> Steps[Any]:
        child, progress, silence = self._child or self._start(), Progress("Starting"), 0.0
        assert child.stdin is not None
        with suppress(OSError):  # that it has ended shows below
            pickle.dump(job, child.stdin)
            child.stdin.flush()
        try:
            # Counted and not clocked, so that a suspended batch does not take its own sleep for a hang.
            while silence < _SILENT_SECONDS:
                try:
                    kind, content = self._replies.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    silence += _POLL_SECONDS
                    yield replace(progress, note="")
                    continue
                if kind == "result":
                    return content
                if kind == "error":
                    raise content
                if kind == "end":
                    return self._crash(child)
                progress, silence, self._has_answered = content, 0, True
                yield progress
        except BaseException:
            self.close()  # it may still be at work, and its replies would be taken for the next job's
            raise
        self.close()
        return Crash(f"no progress for {_SILENT_SECONDS / 60:g} minutes")

    def _crash(self, child: "subprocess.Popen[bytes]") -> Crash:
        with suppress(subprocess.TimeoutExpired):
            child.wait(1)
        self.close()
        cause = f"exit status {child.returncode}"
        if child.returncode < 0:
            cause = (signal.strsignal(-child.returncode) or cause).lower()
        elif not self._has_answered:
            raise WorkerError(f"A worker process could not be started ({cause}). Try --workers 0.", sys.executable)
        return Crash(cause)

    def _start(self) -> "subprocess.Popen[bytes]":
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **self._environment}
        command = [sys.executable, "-P", "-c", _PROGRAM]
        try:
            self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        except OSError as error:
            raise WorkerError(f"A worker process could not be started ({error}). Try --workers 0.") from error
        self._replies, self._has_answered = _Replies(), False
        threading.Thread(target=_listen, args=(self._child.stdout, self._replies), daemon=True).start()
        return self._child


def _listen(stream: IO[bytes], replies: _Replies) -> None:
    try:
        with stream, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                replies.put(pickle.load(stream))
    finally:
        replies.put(("end", None))
