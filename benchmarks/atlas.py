"""The H&E pieces of the Pathology Atlas that `lymph-node` is trained and validated on, by case and fold.

atlas_outlines.json holds rough outlines, as x and y by turns in each file's pixels. They are model-labelled, from
looking at the pictures, and no pathologist has confirmed them. They mark clear examples, and not all the tumour.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile

from benchmarks.folders import data_folder

FOLDS = {
    "a": ("benign-node-1", "benign-node-4", "scar", "granulation-tissue", "lobular", "glands-in-stroma"),
    "b": ("benign-node-3", "macrometastasis", "granuloma", "muscle-and-vessels", "spleen", "squamous"),
    "c": (
        "benign-node-2",
        "fat-necrosis",
        "germinal-centres",
        "necrosis-and-pus",
        "pale-lymphoid",
        "fat-and-nerves",
        "poorly-differentiated",
        "nests-in-stroma",
    ),
}
"""The cases that each fold's model does not train on. No model trains on `occult-he`, or on `pairs/`."""
BENIGN_PARTS = {
    "benign-node-1": (0, 0, 6600, 3800),
    "benign-node-2": (6600, 0, 13145, 5800),
    "benign-node-3": (0, 3800, 3600, 9821),
    "benign-node-4": (3600, 3800, 6800, 9821),
}
"""Each node of benign.tif with its fat, as x0, y0, x1, y1. They count as cases, since no other shows pigment."""
_OUTLINES = json.loads(Path(__file__).with_name("atlas_outlines.json").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Piece:
    name: str
    path: Path
    box: tuple[int, int, int | None, int | None] = (0, 0, None, None)

    @classmethod
    def named(cls, name: str) -> "Piece":
        if name in BENIGN_PARTS:
            return cls(name, cls.named("benign").path, BENIGN_PARTS[name])
        return cls(name, next((data_folder() / "atlas").glob(f"*/{name}.tif")))

    @property
    def group(self) -> str:
        return self.path.parent.name

    @property
    def case(self) -> str:
        return self.name if self.name in BENIGN_PARTS else re.sub(r"-\d$", "", self.name)

    @property
    def fold(self) -> str | None:
        return next((fold for fold, cases in FOLDS.items() if self.case in cases), None)

    @property
    def has_tumour(self) -> bool:
        return bool(self.outlines("tumour"))

    @property
    def mpp(self) -> float:
        with tifffile.TiffFile(self.path) as tiff:
            return 1e4 / tiff.pages.first.resolution[0]

    def pixels(self) -> np.ndarray:
        left, top, right, bottom = self.box
        return cv2.cvtColor(cv2.imread(str(self.path))[top:bottom, left:right], cv2.COLOR_BGR2RGB)

    def outlines(self, tissue: str) -> list[np.ndarray]:
        return [
            np.reshape(points, (-1, 2)) - self.box[:2] for points in _OUTLINES.get(self.path.stem, {}).get(tissue, [])
        ]

    def mask(self, tissue: str, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.zeros(shape[:2], np.uint8)
        for outline in self.outlines(tissue):
            cv2.fillPoly(mask, [outline.astype(np.int32)], 1)
        return mask > 0


def pieces() -> list[Piece]:
    """Those that belong to a fold."""
    names = [*BENIGN_PARTS, *(path.stem for path in sorted((data_folder() / "atlas").glob("*/*.tif")))]
    return [piece for piece in map(Piece.named, names) if piece.fold]
