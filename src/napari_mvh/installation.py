"""Advice that depends on how the program was installed. Neither the Windows folder nor a uv tool has pip."""

import sys
from importlib.util import find_spec
from pathlib import Path


def how_to_repair(*packages: str) -> str:
    if any(Path(sys.prefix).glob("python*._pth")):
        return "Unzip the program's folder again."
    if find_spec("pip") is None:
        return "Run the command that installed napari-mvh again, with --reinstall."
    return f"Run: pip install --force-reinstall {' '.join(packages)}"
