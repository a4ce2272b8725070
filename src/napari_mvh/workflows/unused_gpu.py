"""Finding out whether a GPU goes unused, from a process that must not load torch."""

from importlib.metadata import version
from typing import NamedTuple

from napari_mvh.encoders.runtimes.nvidia import UnusedGpu, find_gpu
from napari_mvh.files import digest_of
from napari_mvh.progress import Progress, Steps, finish
from napari_mvh.results.store.window_memory import UnusedGpuChoice
from napari_mvh.workers.jobs import Crash
from napari_mvh.workers.supervisor import Supervisor


class GpuWarning(NamedTuple):
    unused: UnusedGpu
    setup: str
    """A digest of the GPU, its driver and the build of PyTorch."""

    def dismiss(self) -> None:
        """Never give this warning again, until the setup changes."""
        UnusedGpuChoice(is_dismissed=True).keep(self.setup)


def find_gpu_warning() -> GpuWarning | None:
    """Ask PyTorch in a child process, but only if there is an NVIDIA GPU and the warning has not been dismissed."""
    if (gpu := find_gpu()) is None:
        return None
    setup = digest_of(*gpu, version("torch"))
    if UnusedGpuChoice.recall(setup).is_dismissed:
        return None
    supervisor = Supervisor(for_window=True)
    try:
        unused = finish(supervisor.run(_ask_pytorch))
    finally:
        supervisor.close()
    return None if unused is None or isinstance(unused, Crash) else GpuWarning(unused, setup)


def _ask_pytorch() -> Steps[UnusedGpu | None]:
    yield Progress("Looking for the GPU")
    from napari_mvh.encoders.runtimes.devices import unused_gpu

    return unused_gpu()
