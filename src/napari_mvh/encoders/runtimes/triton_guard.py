"""A guard for Python calls from napari's console, where Mesa's OpenGL has loaded an LLVM that crashes Triton."""

import sys
from contextlib import suppress
from pathlib import Path


def keep_triton_from_mesa() -> None:
    """Hide Triton from such a process. Call this before importing torchvision or making an optimiser.

    torch then imports Triton wherever it finds it, though only compiled models use it, and carries on if that fails.
    """
    with suppress(OSError):
        if "triton" not in sys.modules and b"libLLVM" in Path("/proc/self/maps").read_bytes():
            sys.modules["triton"] = None  # type: ignore[assignment]
