"""Where benchmarks read public data, and where they keep what they make."""

import os
from pathlib import Path

WORK = Path(os.environ.get("NAPARI_MVH_WORK") or Path(__file__).parent / "work")


def data_folder() -> Path:
    if not os.environ.get("NAPARI_MVH_DATA"):
        raise SystemExit("Set NAPARI_MVH_DATA to the folder of public data that docs/development.md describes.")
    return Path(os.environ["NAPARI_MVH_DATA"])
