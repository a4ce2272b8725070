"""The one scheduler: it hands jobs to workers, whether those are this process, child processes or a dask cluster.

Workers are processes and not threads, because a GPU is fed by thousands of small calls, each of which would wait for
Python's lock while another thread traced outlines.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from napari_mvh.errors import CancelledError, MvhError, UnexpectedError
from napari_mvh.failures import explain
from napari_mvh.progress import Event, Steps, expanded, raise_if_cancelled
from napari_mvh.workers.jobs import Crash, Job, JobDone, JobPostponed, JobReport, JobStarted, Waiting

POLL_SECONDS = 0.02


class Worker(Protocol):
    def attempt(self, job: Job) -> Steps[Any]:
        """Run a job once, and return its result or a `Crash`. It yields `Waiting` rather than wait itself."""

    def close(self) -> None:
        """Stop any job and free the worker's memory. The worker can still be given another job."""


class ThisProcess:
    """A worker that runs its job here, one step at a time, between the pool's visits to the other workers."""

    def attempt(self, job: Job) -> Steps[Any]:
        return expanded(job(), lambda event: [event, Waiting()])

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class _Running:
    key: object
    job: Job
    steps: Steps[Any]


class Pool:
    """Keeps each worker busy with one job.

    There is one rule for failures. An `MvhError` would recur in every job, so it ends the run. A job whose process
    ends, or that meets an unexpected error such as lack of memory, is tried once more at the end, alone.
    """

    def __init__(self, workers: Iterable[Worker] = ()) -> None:
        self.workers = list(workers)
        self._running: dict[Worker, _Running] = {}
        self._warming_up: dict[Worker, Steps[Any]] = {}

    def add(self, worker: Worker, warm_up: Job) -> None:
        """Add a worker once it has run `warm_up`, so that no job waits for imports. If that fails, it is left out."""
        self._warming_up[worker] = _attempt(worker, warm_up)

    def run(self, jobs: Iterable[tuple[object, Job]]) -> Steps[None]:
        """Run jobs, each given with a key by which the events name it. A job is drawn only when a worker is free."""
        crashed: list[tuple[object, Job]] = []
        try:
            yield from self._run(iter(jobs), crashed)
            self._stop(keep=self.workers[:1])
            for entry in crashed:
                yield from self._run(iter([entry]), None)
        finally:
            self._stop(keep=[])

    def adjust(self, idle: Sequence[Worker]) -> Iterator[Event]:
        """Let a subclass add or remove workers. It is called before jobs are handed to the `idle` ones."""
        yield from ()

    def _run(self, jobs: Iterator[tuple[object, Job]], crashed: list[tuple[object, Job]] | None) -> Steps[None]:
        """Jobs that crash are added to `crashed`. Without that list, this is their last try."""
        has_more = True
        while has_more or self._running:
            raise_if_cancelled()
            self._admit_warm_workers()
            yield from self.adjust([worker for worker in self.workers if worker not in self._running])
            idle = deque(worker for worker in self.workers if worker not in self._running)
            while idle and has_more:
                if (entry := next(jobs, None)) is None:
                    has_more = False
                else:
                    worker = idle.popleft()
                    self._running[worker] = _Running(*entry, _attempt(worker, entry[1]))
                    yield JobStarted(entry[0])
            is_quiet = True
            for worker in list(self._running):
                while worker in self._running and (event := self._step(worker, crashed)) is not None:
                    is_quiet = False
                    yield event
            if is_quiet and (has_more or self._running):
                yield Waiting()
                time.sleep(POLL_SECONDS)

    def _step(self, worker: Worker, crashed: list[tuple[object, Job]] | None) -> Event | None:
        running = self._running[worker]
        try:
            event = next(running.steps)
        except StopIteration as end:
            del self._running[worker]
            if isinstance(end.value, Crash) and crashed is not None:
                crashed.append((running.key, running.job))
                return JobPostponed(running.key)
            return JobDone(running.key, end.value)
        return None if isinstance(event, Waiting) else JobReport(running.key, event)

    def _admit_warm_workers(self) -> None:
        for worker, steps in list(self._warming_up.items()):
            try:
                next(steps)
                continue
            except StopIteration as end:
                is_warm = not isinstance(end.value, Crash)
            except CancelledError:
                raise
            except MvhError:
                is_warm = False
            del self._warming_up[worker]
            if is_warm:
                self.workers.append(worker)
            else:
                worker.close()

    def _stop(self, keep: Sequence[Worker]) -> None:
        for steps in (*(running.steps for running in self._running.values()), *self._warming_up.values()):
            steps.close()
        for worker in {*self.workers, *self._warming_up} - set(keep):
            worker.close()
        self._running.clear()
        self._warming_up.clear()


def _attempt(worker: Worker, job: Job) -> Steps[Any]:
    try:
        return (yield from worker.attempt(job))
    except Exception as error:
        explained = explain(error)
        if explained is not error:
            explained.__cause__ = error
        if isinstance(explained, UnexpectedError):
            return Crash(str(explained), explained)
        raise explained  # noqa: B904 (it has its cause already)
