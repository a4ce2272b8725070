"""The code that runs on a dask worker. It hands each job to a child process, so a crash cannot harm the worker."""

import threading
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any

from distributed import Worker, get_worker

from napari_mvh.errors import CancelledError, WorkerError
from napari_mvh.progress import Event, Notice, finish
from napari_mvh.workers.jobs import run_pickled
from napari_mvh.workers.supervisor import Supervisor


@dataclass
class _Child:
    """A worker's child process, and the lock that a job holds while it runs there."""

    supervisor: Supervisor
    busy: threading.Lock = field(default_factory=threading.Lock)


_children: dict[str, _Child] = {}
"""Each dask worker's child, by the worker's address, because several workers may share a process."""
_ended_batches: set[str] = set()


def run_job(pickled_job: bytes, batch: str, client_version: str) -> tuple[Any, list[Notice]]:
    """Run a job in this worker's child process, and return its result and its notices."""
    worker = get_worker()
    own_version = version("napari-mvh")
    if own_version != client_version:
        raise WorkerError(
            f"has napari-mvh {own_version}, not {client_version}. Install the same there.", worker.address
        )
    child = _children.setdefault(worker.address, _Child(Supervisor(worker.state.nthreads)))
    notices = []

    def watch(event: Event) -> None:
        if batch in _ended_batches:
            raise CancelledError
        if isinstance(event, Notice):
            notices.append(event)

    with child.busy:
        return finish(child.supervisor.run(partial(run_pickled, pickled_job)), watch), notices


def end_batch(batch: str, dask_worker: Worker) -> None:
    """Stop the batch's job on this worker, and free the child's memory unless another batch is using it."""
    _ended_batches.add(batch)
    child = _children.get(dask_worker.address)
    if child is not None and child.busy.acquire(blocking=False):
        child.supervisor.close()
        child.busy.release()
