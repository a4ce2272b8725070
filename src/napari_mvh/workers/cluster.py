"""Handing jobs to the workers of a dask cluster, one to each at a time."""

import logging
import os
import pickle
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib.metadata import version
from typing import Any

import dask
import loky
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.comm import inproc
from distributed.comm.registry import backends

from napari_mvh.errors import MvhError, WorkerError
from napari_mvh.progress import Progress, Steps
from napari_mvh.workers.jobs import Crash, Done, Job, WorkerSettings
from napari_mvh.workers.on_worker import end_batch, run_job

_POLL_SECONDS = 0.05
_ROLL_CALL_SECONDS = 1
_CONNECT_SECONDS = 20
_LOOPBACK = "127.0.0.1"
_LOCAL_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Watching itself would take dask a tenth of a core.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


class _LoopbackAddresses(inproc.Manager):
    @property
    def ip(self) -> str:
        return _LOOPBACK


class _LoopbackBackend(inproc.InProcBackend):
    """dask's transport between threads, with loopback as the host in its addresses.

    dask's own asks for the route to a public address, merely to name them, and has no setting against that. This one
    takes its place under "inproc", since dask writes that scheme into the address of every such connection.
    """

    manager = _LoopbackAddresses()  # type: ignore[no-untyped-call]

    def get_listener(self, loc: str, handle_comm: Any, deserialize: bool, **_: Any) -> inproc.InProcListener:
        address = loc or self.manager.new_address()  # type: ignore[no-untyped-call]
        listener = inproc.InProcListener(address, handle_comm, deserialize)
        listener.manager = self.manager
        return listener


def run_on_cluster(jobs: Iterator[tuple[object, Job]], settings: WorkerSettings, device: str) -> Steps[None]:
    """Run the jobs on local workers or on a scheduler's, and yield each job's `Done` as a partial result."""
    yield Progress("Starting the workers" if settings.workers else "Joining the cluster")
    gpus = _gpus_to_share(device) if settings.workers else []
    batch = uuid.uuid4().hex
    with ExitStack() as stack:
        place = settings.scheduler or stack.enter_context(_local_cluster(settings.workers or 1))
        try:
            client = stack.enter_context(Client(place, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise WorkerError(f"cannot be joined ({error}). Is a dask scheduler running there?", str(place)) from error
        stack.callback(_end, client, batch)
        try:
            yield from _dispatch(client, jobs, (batch, version("napari-mvh"), gpus))
        except MvhError:
            raise
        except Exception as error:  # dask passes on whatever went wrong on any of its machines
            advice = "What was finished is kept. Check that the cluster is up and has napari-mvh, and run this again."
            cause = f"{type(error).__name__}: {error}"[:300]
            raise WorkerError(f"The cluster failed ({cause}). {advice}", settings.scheduler) from error


def _dispatch(client: Client, jobs: Iterator[tuple[object, Job]], arguments: tuple[Any, ...]) -> Steps[None]:
    """Keep each worker busy with one job, until all are done.

    Left to itself, dask would give a worker a job for each of its threads, but one job uses them all.
    """
    running: dict[str, tuple[object, Future[Any]]] = {}
    workers: list[str] = []
    last_roll_call = 0.0
    jobs_left = True
    while running or jobs_left:
        if time.monotonic() - last_roll_call > _ROLL_CALL_SECONDS:
            workers = sorted(client.nthreads())
            last_roll_call = time.monotonic()
        for worker in workers:
            if worker in running or not jobs_left:
                continue
            if (entry := next(jobs, None)) is None:
                jobs_left = False
                break
            key, job = entry
            # Other workers are allowed so that dask moves the job if this one is lost.
            options: dict[str, Any] = {"workers": [worker], "allow_other_workers": True, "pure": False}
            running[worker] = key, client.submit(run_job, pickle.dumps(job), *arguments, **options)
        finished = [worker for worker, (_, future) in running.items() if future.done()]
        for worker in finished:
            key, future = running.pop(worker)
            try:
                result, notes = future.result()
            except KilledWorker:
                result = Crash("each worker that took it was lost")
                notes = []
            yield from (Progress("", note=note) for note in notes)
            yield Progress("", partial=Done(key, result))
        if not finished:
            yield Progress(_describe_workers(len(workers)))
            time.sleep(_POLL_SECONDS)


def _describe_workers(count: int) -> str:
    if count == 0:
        return "waiting for workers"
    return "on 1 worker" if count == 1 else f"on {count} workers"


def _end(client: Client, batch: str) -> None:
    with suppress(Exception):  # a cluster that is gone has nothing left to stop
        client.run(end_batch, batch, on_error="ignore", callback_timeout=_CONNECT_SECONDS)


def _local_cluster(workers: int) -> LocalCluster:
    """Start a cluster in this process.

    Its scheduler and workers only supervise, so they are threads, with no port through which to send them code.
    """
    backends["inproc"] = _LoopbackBackend()
    with dask.config.set(_LOCAL_CONFIG):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=max(1, loky.cpu_count() // workers),
            processes=False,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            # dask always opens these status servers. They have no pages.
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
        )


def _gpus_to_share(device: str) -> list[str]:
    """The GPUs for local workers, as CUDA_VISIBLE_DEVICES names them. Empty if there is no choice to make."""
    if device not in ("auto", "cuda"):
        return []
    import torch

    count = torch.cuda.device_count()
    if count <= 1:
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
