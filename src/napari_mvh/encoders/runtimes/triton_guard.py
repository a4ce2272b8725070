"""Avoiding a crash in napari's console, where Mesa's OpenGL has loaded an LLVM that is incompatible with Triton."""

import sys
from contextlib import suppress
from pathlib import Path


def keep_triton_from_mesa() -> None:
    """Hide Triton if LLVM is already loaded. Call this before importing torchvision or making an optimiser.

    Both make torch import Triton. Only compiled models need it, and torch carries on if the import fails.
    """
    with suppress(OSError):
        if "triton" not in sys.modules and b"libLLVM" in Path("/proc/self/maps").read_bytes():
            sys.modules["triton"] = None  # type: ignore[assignment]
