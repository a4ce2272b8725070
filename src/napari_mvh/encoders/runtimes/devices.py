"""Choosing where networks run."""

import torch

from napari_mvh.encoders.runtimes.triton_guard import keep_triton_from_mesa
from napari_mvh.errors import SettingsError


def choose_device(request: str = "auto") -> torch.device:
    """The device that a setting names. `auto` takes CUDA, then Apple's MPS, then the CPU."""
    keep_triton_from_mesa()
    counts = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    present = [kind for kind, count in counts.items() if count]
    if request == "auto":
        return torch.device(present[0])
    kind, _, index = request.partition(":")
    if kind not in present or (index and not (index.isdigit() and int(index) < counts[kind])):
        raise SettingsError(f"The device '{request}' is not available here. Choose auto, {' or '.join(present)}.")
    return torch.device(request)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    return "Apple GPU" if device.type == "mps" else "CPU"


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware itself computes in bfloat16. Emulated, it is slower than full precision."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Older versions of torch cannot say what the CPU has.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16"))
