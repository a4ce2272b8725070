"""Build the Windows folder and its zip, on Debian or Ubuntu with micromamba and a network.

python -m scripts.windows_folder [OUT]
"""

import sys
from pathlib import Path

from napari_mvh.errors import MvhError
from scripts.windows_folder.build import build
from scripts.windows_folder.runtime import ROOT

try:
    archive = build(Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "dist")
except MvhError as error:
    sys.exit(f"Error: {error}")
print(f"{archive}\t{archive.stat().st_size / 1e6:.0f} MB")
