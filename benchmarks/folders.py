"""Where benchmarks read public data, and where they keep what they make."""

import os
import subprocess
import sys
from pathlib import Path

WORK = Path(os.environ.get("NAPARI_MVH_WORK") or Path(__file__).parent / "work")
SIZES = {"mid": (30_720, 23_040), "big": (80_640, 61_440), "huge": (253_440, 192_000)}


def data_folder() -> Path:
    if not os.environ.get("NAPARI_MVH_DATA"):
        raise SystemExit("Set NAPARI_MVH_DATA to the folder of public data that docs/development.md describes.")
    return Path(os.environ["NAPARI_MVH_DATA"])


def made_slide(name: str) -> Path:
    """One of the large 40x JPEG slides, written on first use."""
    path = WORK / f"{name}.svs"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        subprocess.run([sys.executable, "-m", "benchmarks.big_slide", unfinished, *map(str, SIZES[name])], check=True)
        unfinished.rename(path)
    return path
