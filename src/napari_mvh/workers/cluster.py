"""A pool whose workers are those of a dask cluster."""

import pickle
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from distributed import Client, KilledWorker

from napari_mvh.errors import MvhError, WorkerError
from napari_mvh.progress import Event, Progress, Steps
from napari_mvh.workers.jobs import Crash, Job, Waiting
from napari_mvh.workers.on_worker import end_batch, run_job
from napari_mvh.workers.pool import Pool, Worker

_SECONDS_BETWEEN_LISTINGS = 1
_CONNECT_SECONDS = 20


class ClusterPool(Pool):
    """Gives each dask worker one job at a time. Dask itself would give it one for each thread, but a job uses all."""

    def __init__(self, scheduler: str) -> None:
        super().__init__()
        self._scheduler = scheduler
        self._batch = uuid.uuid4().hex
        self._listed_at = 0.0

    def run(self, jobs: Iterable[tuple[object, Job]]) -> Steps[None]:
        yield Progress("joining the cluster")
        try:
            self._client = Client(self._scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            cause = f"cannot be joined ({error}). Is a dask scheduler running there?"
            raise WorkerError(cause, self._scheduler) from error
        with self._client:
            try:
                yield from super().run(jobs)
            finally:
                with suppress(Exception):  # A cluster that is gone has nothing left to stop.
                    self._client.run(end_batch, self._batch, on_error="ignore", callback_timeout=_CONNECT_SECONDS)

    def adjust(self, idle: Sequence[Worker]) -> Iterator[Event]:
        """Follow the cluster, which workers may join and leave at any time."""
        if time.monotonic() - self._listed_at > _SECONDS_BETWEEN_LISTINGS:
            with _as_worker_errors(self._scheduler):
                addresses = sorted(self._client.nthreads())
            self.workers = [_DaskWorker(address, self._scheduler, self._batch, self._client) for address in addresses]
            self._listed_at = time.monotonic()
            yield Progress(f"workers on the cluster: {len(addresses)}")


@dataclass(frozen=True)
class _DaskWorker:
    address: str
    scheduler: str
    batch: str
    client: Client = field(compare=False)

    def attempt(self, job: Job) -> Steps[Any]:
        """A job on a cluster reports no progress. Its notices arrive with its result."""
        # Other workers are allowed so that dask moves the job if this one is lost.
        options: dict[str, Any] = {"workers": [self.address], "allow_other_workers": True, "pure": False}
        with _as_worker_errors(self.scheduler):
            future = self.client.submit(run_job, pickle.dumps(job), self.batch, version("napari-mvh"), **options)
            while not future.done():
                yield Waiting()
            try:
                result, notices = future.result()
            except KilledWorker:
                return Crash("each worker that took it was lost")
        yield from notices
        return result

    def close(self) -> None:
        """Do nothing, since `end_batch` reaches all of the cluster's workers at once."""


@contextmanager
def _as_worker_errors(scheduler: str) -> Iterator[None]:
    try:
        yield
    except MvhError:
        raise
    except Exception as error:  # Dask passes on whatever went wrong on any of its machines.
        advice = "What was finished is kept. Check that the cluster is up and has napari-mvh, and run this again."
        cause = f"{type(error).__name__}: {error}"[:300]
        raise WorkerError(f"The cluster failed ({cause}). {advice}", scheduler) from error
