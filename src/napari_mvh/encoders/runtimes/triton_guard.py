"""Importing Triton crashes a process in which Mesa's OpenGL has loaded another LLVM, as it does under napari."""

import sys
from contextlib import suppress
from pathlib import Path


def keep_triton_from_mesa() -> None:
    """Call this before importing torchvision or making an optimiser, once a window may be open.

    torch then imports Triton wherever it finds it, though only compiled models use it, and carries on if that fails.
    """
    with suppress(OSError):
        if "triton" not in sys.modules and b"libLLVM" in Path("/proc/self/maps").read_bytes():
            sys.modules["triton"] = None  # type: ignore[assignment]
