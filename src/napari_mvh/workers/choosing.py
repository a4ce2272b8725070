"""Making the pool that the user's settings ask for."""

import os

import loky

from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workers.pool import Pool, ThisProcess
from napari_mvh.workers.supervisor import Supervisor


def pool_for(settings: WorkerSettings, device: str) -> Pool:
    if settings.scheduler:
        from napari_mvh.workers.cluster import ClusterPool

        return ClusterPool(settings.scheduler)
    if settings.workers is None:
        return Pool([Supervisor()])
    if settings.workers == 0:
        return Pool([ThisProcess()])
    threads = max(1, loky.cpu_count() // settings.workers)
    gpus = _gpus_to_share(device)
    return Pool(Supervisor(threads, gpus[number % len(gpus)]) for number in range(settings.workers))


def _gpus_to_share(device: str) -> list[str]:
    """Return the GPUs as CUDA_VISIBLE_DEVICES names them, or one empty name if there is no choice to make."""
    if device not in ("auto", "cuda"):
        return [""]
    import torch

    count = torch.cuda.device_count()
    if count <= 1:
        return [""]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
