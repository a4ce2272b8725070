"""Running jobs wherever the settings say."""

import pickle
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial

from napari_mvh.progress import Progress, Steps, relayed
from napari_mvh.workers.jobs import Done, Job, Underway, WorkerSettings
from napari_mvh.workers.supervisor import Supervisor


def run_jobs(jobs: Iterable[tuple[object, Job]], settings: WorkerSettings, device: str) -> Steps[None]:
    """Yields each job's `Done` as a partial result, and its progress with `Underway`. An error ends them all.

    A job is drawn from `jobs` only when there is a worker for it. A cluster reports no progress from within jobs.
    """
    if settings.scheduler or settings.workers:
        from napari_mvh.workers.cluster import run_on_cluster

        yield from run_on_cluster(iter(jobs), settings, device)
        return
    with closing(Supervisor()) as supervisor:
        for key, job in jobs:
            steps = job() if settings.workers == 0 else supervisor.run(pickle.dumps(job))
            result = yield from relayed(steps, partial(replace, partial=Underway(key)))
            yield Progress("", partial=Done(key, result))
