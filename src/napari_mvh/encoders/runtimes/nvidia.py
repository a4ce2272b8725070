"""Asking NVIDIA's driver about the GPU, and explaining why PyTorch does not use it. This loads no torch."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

_TIMEOUT_SECONDS = 15
_NO_DEVICES_STATUS = 6
_FIRST_DRIVERS = {12: 525, 13: 580}
"""The first driver that runs each major version of CUDA."""
_OLDEST_GPU = 5.0
_OLDEST_GPU_OF_CUDA_13 = 7.5
"""For the GPUs between these two compute capabilities, PyTorch has code only in its builds for CUDA 12.6."""


class Gpu(NamedTuple):
    name: str = "NVIDIA"
    driver: int | None = None
    capability: float | None = None
    failure: str = ""
    """What nvidia-smi said, if it could not reach the driver."""


class UnusedGpu(NamedTuple):
    reason: str
    advice: str = ""
    """This is empty if nothing can be done."""

    def __str__(self) -> str:
        return f"{self.reason} {self.advice}".strip()


def find_gpu() -> Gpu | None:
    """Return the newest NVIDIA GPU, or None if there is none or the user has hidden them all."""
    program = shutil.which("nvidia-smi")
    if program is None or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        done = _query(program, "name,driver_version,compute_cap")
        if done.returncode:  # Older drivers refuse the last field.
            done = _query(program, "name,driver_version")
    except (OSError, subprocess.TimeoutExpired):
        return Gpu(failure="nvidia-smi gives no answer")
    if done.returncode == _NO_DEVICES_STATUS:
        return None
    if done.returncode:
        first_sentence = re.split(r"\.\s|\n", f"{done.stdout}{done.stderr}".strip())[0]
        return Gpu(failure=first_sentence.rstrip(".") or f"nvidia-smi ends with status {done.returncode}")
    rows = re.findall(r"^(.+?), (\d+)\.[\d.]+(?:, (\d+\.\d+))?", done.stdout, re.MULTILINE)
    gpus = [Gpu(name, int(driver), float(capability) if capability else None) for name, driver, capability in rows]
    return max(gpus, key=lambda gpu: gpu.capability or 0, default=Gpu())


def _query(program: str, fields: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        [program, f"--query-gpu={fields}", "--format=csv,noheader"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def why_not_found(gpu: Gpu, torch_version: str, cuda_version: str | None) -> UnusedGpu:
    """Explain why a build of PyTorch does not find a GPU. `cuda_version` is None for a build without CUDA."""
    if gpu.failure:
        return UnusedGpu(
            f"NVIDIA's driver is installed, but does not work ({gpu.failure}).",
            "If this computer has an NVIDIA GPU, restart it, and then have the driver installed again if need be.",
        )
    unused = f"The GPU ({gpu.name}) is not used"
    if gpu.capability is not None and gpu.capability < _OLDEST_GPU:
        return UnusedGpu(f"{unused}, because it is too old for any build of PyTorch that napari-mvh can use.")
    if cuda_version is None:
        return UnusedGpu(f"{unused}, because PyTorch {torch_version} was built without CUDA.", how_to_use(gpu))
    needed = _FIRST_DRIVERS.get(int(cuda_version.partition(".")[0]))
    if needed and gpu.driver and gpu.driver < needed:
        reason = f"{unused}, because its driver is version {gpu.driver} and PyTorch {torch_version} needs {needed}."
        return UnusedGpu(reason, how_to_use(gpu))
    return UnusedGpu(
        f"{unused}, because PyTorch {torch_version} cannot start CUDA {cuda_version}.",
        "Restart the computer. If that does not help, have NVIDIA's driver updated.",
    )


def how_to_use(gpu: Gpu) -> str:
    """Say how to get a build of PyTorch that runs on this GPU. Return "" if there is none."""
    capability = gpu.capability or _OLDEST_GPU_OF_CUDA_13
    if capability < _OLDEST_GPU:
        return ""
    # uv's `auto` goes by the driver alone, and so would choose CUDA 13 for an old GPU with a new driver.
    backend = "cu126" if capability < _OLDEST_GPU_OF_CUDA_13 else "auto"
    has_old_driver = gpu.driver is not None and gpu.driver < min(_FIRST_DRIVERS.values())
    start = "Have NVIDIA's driver updated. Then install" if has_old_driver else "Install"
    return f"{start} napari-mvh with uv and '--torch-backend {backend}'. See Installing in the guide."
