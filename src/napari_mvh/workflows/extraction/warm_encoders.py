"""How many processes may hold an encoder at once during a batch. Loads no torch unless an encoder is in use."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import psutil

from napari_mvh.progress import Progress, Steps
from napari_mvh.workers.jobs import Job
from napari_mvh.workers.lanes import LanePlan
from napari_mvh.workflows.analysis.request import SLOW_TO_IMPORT

if TYPE_CHECKING:
    from napari_mvh.encoders.encoder import Loading

_ENCODERS = "napari_mvh.encoders.encoder"
_LANES_ON_A_GPU = 3
_LANES_ON_THE_CPU = 2
_HEADROOM = 2
"""A later slide may be larger than those so far, so a lane needs this many times what the first has taken."""
_CUDA_CONTEXT_BYTES = 1 << 29


def plan_lanes(has_failed: Callable[[Any], bool]) -> LanePlan:
    return LanePlan(_further_lanes, _finish_export, has_failed)


def _further_lanes() -> Steps[list[Job] | None]:
    yield Progress("Measuring the free memory")
    if _ENCODERS not in sys.modules:
        return None
    import torch

    from napari_mvh.encoders.encoder import settled_loading

    if (loading := settled_loading()) is None:
        return None
    is_on_the_cpu = loading.device.type == "cpu"
    lanes = min(_LANES_ON_THE_CPU, torch.get_num_threads()) if is_on_the_cpu else _LANES_ON_A_GPU
    further = min(lanes - 1, psutil.virtual_memory().available // (_HEADROOM * _memory_with_readers()))
    if loading.device.type == "cuda":
        taken = torch.cuda.max_memory_reserved(loading.device) + _CUDA_CONTEXT_BYTES
        further = min(further, torch.cuda.mem_get_info(loading.device)[0] // (_HEADROOM * taken))
    return [partial(_warm_up, loading)] * further


def _memory_with_readers() -> int:
    own = psutil.Process()
    total = own.memory_info().rss
    for reader in own.children():
        with suppress(psutil.Error):
            total += reader.memory_info().rss
    return total


def _warm_up(loading: "Loading") -> Steps[None]:
    for module in SLOW_TO_IMPORT:
        import_module(module)
    yield from loading.load()


def _finish_export() -> Steps[None]:
    if _ENCODERS in sys.modules:
        from napari_mvh.encoders.encoder import finish_export

        yield from finish_export()
