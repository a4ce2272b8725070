"""What depends on how the program was installed."""

import sys
from importlib.util import find_spec
from pathlib import Path


def folder_launcher() -> Path | None:
    """Return the launcher of the Windows folder, if this is that folder's Python."""
    launcher = Path(sys.prefix).parent / "napari-mvh.exe"
    return launcher if launcher.is_file() and any(Path(sys.prefix).glob("python*._pth")) else None


def how_to_repair(*packages: str) -> str:
    """Say how to get these packages anew. Neither the Windows folder nor a tool of uv's has pip."""
    if folder_launcher():
        return "Unzip the program's folder again."
    if find_spec("pip") is None:
        return "Run the command that installed napari-mvh again, with --reinstall."
    return f"Run: pip install --force-reinstall {' '.join(packages)}"
