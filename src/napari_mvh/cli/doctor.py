"""Checks the installation. Each check runs in a process of its own, because a broken library can crash it."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from napari_mvh.cache import LIMIT_VARIABLE, cache_limit, cache_sizes
from napari_mvh.errors import MvhError
from napari_mvh.failures import TORCH_ADVICE
from napari_mvh.files import cache_folder, home_folder
from napari_mvh.gui.availability import describe_qt, why_no_window

_TIMEOUT_SECONDS = 180
_LEAST_FREE_BYTES = 10**9
_OTHER_READERS = ("fastslide", "simplejpeg", "wsidicom", "zarr")


class Check(NamedTuple):
    text: str
    fix: str = ""
    """The advice for the user, which is empty if all is well."""


def _device() -> str:
    import torch

    from napari_mvh.encoders.runtimes.devices import choose_device, describe_device, why_not_on_the_gpu

    device = choose_device()
    if reason := why_not_on_the_gpu():
        raise MvhError(reason)
    if device.type == "cpu" and shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ:
        raise MvhError(f"There is an NVIDIA driver, but PyTorch {torch.__version__} finds no GPU.")
    (torch.ones(2, device=device) * 2).cpu()
    return f"{describe_device(device)}, {torch.get_num_threads()} threads"


def _pytorch() -> str:
    import torch
    import torchvision

    return f"torch {torch.__version__}, torchvision {torchvision.__version__}, timm {version('timm')}"


def _onnx() -> str:
    from napari_mvh.encoders.runtimes.onnx_runner import import_runtime

    return f"ONNX Runtime {import_runtime().__version__}"


def _tiff() -> str:
    import imagecodecs
    import tiffslide  # noqa: F401

    if missing := [name for name in ("JPEG8", "JPEG2K", "LZW", "DEFLATE") if not getattr(imagecodecs, name).available]:
        raise MvhError(f"imagecodecs lacks {', '.join(missing)}.")
    return f"tiffslide {version('tiffslide')}, with JPEG, JPEG 2000, LZW and deflate"


def _openslide() -> str:
    import openslide

    if int(openslide.__library_version__.partition(".")[0]) < 4:
        raise MvhError(f"OpenSlide {openslide.__library_version__} reads neither DICOM nor every path on Windows.")
    return f"OpenSlide {openslide.__library_version__}"


def _other_readers() -> str:
    for name in _OTHER_READERS:
        import_module(name)
    return ", ".join(f"{name} {version(name)}" for name in _OTHER_READERS)


def _qt() -> str:
    if obstacle := why_no_window():
        raise MvhError(obstacle)
    return describe_qt()


def _cache() -> str:
    free = _free_bytes(cache_folder())
    used = f"{sum(cache_sizes().values()) / 1e9:.1f} of {cache_limit() / 1e9:g} GB"
    return f"{cache_folder()}: {used} used, {free / 1e9:.0f} GB free"


def _home() -> str:
    return f"{home_folder()}: {_free_bytes(home_folder()) / 1e9:.0f} GB free"


def _free_bytes(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    if (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
        raise MvhError(f"has only {free / 1e6:.0f} MB free.", folder)
    return free


CHECKS: dict[str, tuple[Callable[[], str], str]] = {
    "pytorch": (_pytorch, TORCH_ADVICE),
    "device": (_device, "Update the driver, and install the build of PyTorch that pytorch.org gives for it."),
    "onnx": (_onnx, "Without it, encoders are slower on the CPU. Run: pip install --force-reinstall onnxruntime"),
    "tiff": (_tiff, "Run: pip install --force-reinstall tiffslide imagecodecs"),
    "openslide": (_openslide, "Run: pip install --upgrade openslide-bin openslide-python"),
    "readers": (_other_readers, f"Run: pip install --force-reinstall {' '.join(_OTHER_READERS)}"),
    "qt": (
        _qt,
        "The window needs a display, 'pip install pyqt6', and on Debian libgl1, libegl1, libxcb-cursor0.",
    ),
    "cache": (_cache, f"Set NAPARI_MVH_CACHE to a writable folder with room, and {LIMIT_VARIABLE} to a number."),
    "home": (_home, "Reviews and models are kept there. Set NAPARI_MVH_HOME to a writable folder with room."),
}


def examine(name: str) -> Check:
    command = [sys.executable, "-P", "-X", "utf8", "-m", __name__, name]
    try:
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Check(f"No answer in {_TIMEOUT_SECONDS} seconds.", CHECKS[name][1])
    lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
    # Qt aborts after a paragraph whose first line has the cause.
    text = lines[0 if done.returncode < 0 else -1] if lines else f"It ended with status {done.returncode}."
    return Check(text, CHECKS[name][1] if done.returncode else "")


if __name__ == "__main__":
    try:
        sys.stdout.write(CHECKS[sys.argv[1]][0]() + "\n")
    except Exception as error:
        sys.exit(" ".join(str(error).split()) or type(error).__name__)
