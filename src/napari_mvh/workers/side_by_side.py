"""Running a few long jobs at once: in this process, and in helpers that join in once they have started."""

import pickle
import queue
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from napari_mvh.errors import CancelledError, WorkerError
from napari_mvh.progress import Control, Progress, Steps, finish
from napari_mvh.workers.jobs import THREAD_VARIABLES, Crash, Done, Job
from napari_mvh.workers.messages import Start
from napari_mvh.workers.supervisor import Supervisor

_POLL_SECONDS = 0.05


class SideBySide:
    """A helper takes its first job only after `warm_up`, so a job never waits for a process to load its libraries."""

    def __init__(self, jobs: Sequence[Job], stage: str) -> None:
        self._stage = stage
        self._waiting = deque(enumerate(jobs))
        self._shares = [0.0] * len(jobs)
        self._results: dict[int, Any] = {}
        self._events: queue.SimpleQueue[tuple[int, Progress] | Done | Exception] = queue.SimpleQueue()
        self._control = Control()

    def run(self, helpers: int, threads: int, warm_up: Job) -> Steps[list[Any]]:
        """The jobs' results, in their order. Their notes and partial results are passed on."""
        environment = dict.fromkeys(THREAD_VARIABLES, str(threads))
        started = [
            threading.Thread(target=self._help, args=(environment, warm_up), daemon=True) for _ in range(helpers)
        ]
        for thread in started:
            thread.start()
        try:
            while len(self._results) < len(self._shares):
                if (taken := self._take()) is None:
                    time.sleep(_POLL_SECONDS)
                    yield from self._news()
                    yield self._overall(Progress(""))
                else:
                    yield from self._run_here(*taken)
            yield from self._news()
        finally:
            self._control.cancel()
            for thread in started:
                thread.join()
        return [self._results[number] for number in range(len(self._shares))]

    def _take(self) -> tuple[int, Job] | None:
        with suppress(IndexError):
            return self._waiting.popleft()
        return None

    def _run_here(self, number: int, job: Job) -> Steps[None]:
        with closing(job()) as steps:
            while True:
                try:
                    self._events.put((number, next(steps)))
                except StopIteration as end:
                    self._events.put(Done(number, end.value))
                    break
                yield from self._news()
        yield from self._news()

    def _news(self) -> Iterator[Progress]:
        while not self._events.empty():
            match self._events.get():
                case Done(number, result):
                    self._results[number] = result
                    self._shares[number] = 1
                case (number, progress):
                    # A fit tells its share by epochs, in the one stage that has its bare name.
                    if progress.total and ":" not in progress.stage:
                        self._shares[number] = progress.done / progress.total
                    yield self._overall(progress)
                case Exception() as error:
                    raise error

    def _overall(self, progress: Progress) -> Progress:
        return replace(progress, stage=self._stage, done=sum(self._shares), total=len(self._shares))

    def _help(self, environment: dict[str, str], warm_up: Job) -> None:
        """A helper that cannot start, or that is lost, leaves its work to the others."""
        try:
            with suppress(CancelledError, WorkerError), closing(Supervisor(environment)) as supervisor:
                result = finish(self._control.steer(supervisor.run(pickle.dumps(warm_up))))
                while not isinstance(result, Crash) and (taken := self._take()) is not None:
                    result = self._hand_over(supervisor, *taken)
        except Exception as error:
            self._events.put(error)

    def _hand_over(self, supervisor: Supervisor, number: int, job: Job) -> Any:
        steps = self._control.steer(supervisor.attempt(Start(pickle.dumps(job), with_partials=True)))
        result = finish(steps, lambda progress: self._events.put((number, progress)))
        if isinstance(result, Crash):
            self._waiting.append((number, job))
        else:
            self._events.put(Done(number, result))
        return result
