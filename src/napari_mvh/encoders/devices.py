"""Choosing where networks run."""

import torch

from napari_mvh.errors import SettingsError


def choose_device(request: str = "auto") -> torch.device:
    """`auto` takes CUDA, then Apple's MPS, then the CPU."""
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
