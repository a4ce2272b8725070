"""The colorectal tiles of Kather et al. 2016, with the slide and the class of each."""

import zipfile
from dataclasses import dataclass

import numpy as np
from PIL import Image

from benchmarks.folders import data_folder

TILE_PX, MPP = 150, 0.495
CLASSES = ("tumor", "stroma", "lympho", "mucosa", "debris", "adipose")
SEEN_BY_LYMPH_NODE = ("01", "03", "04", "08")
"""The slides whose fat, lymphocytes and stroma are among `lymph-node`'s normal tissue. The other four test it."""


@dataclass(frozen=True)
class ColorectalTiles:
    pixels: np.ndarray
    slides: np.ndarray
    classes: np.ndarray

    @classmethod
    def read(cls) -> "ColorectalTiles":
        with zipfile.ZipFile(data_folder() / "colorectal.zip") as archive:
            members = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
            pixels = np.stack([np.asarray(Image.open(archive.open(member))) for member in members])
        slides, classes, _ = np.array([member.split("/") for member in members]).T
        return cls(pixels, slides, classes)

    def where(self, chosen: np.ndarray) -> "ColorectalTiles":
        return ColorectalTiles(self.pixels[chosen], self.slides[chosen], self.classes[chosen])
