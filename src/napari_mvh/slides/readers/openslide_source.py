"""Vendor formats, through OpenSlide."""

from pathlib import Path

import numpy as np
import openslide

from napari_mvh.arrays import Pixels
from napari_mvh.slides.colour import over_glass
from napari_mvh.slides.readers.source import Level, parse_mpp

_DEFAULT_CHUNK_PX = 256
_USEFUL_CHUNK_PX = range(128, 1025)


class OpenSlideSource:
    reader = "openslide"
    mpp_source = "scanner's metadata"

    def __init__(self, path: Path) -> None:
        self._slide = openslide.OpenSlide(path)
        properties = self._slide.properties
        self.stated_mpp = parse_mpp(properties.get("openslide.mpp-x"), properties.get("openslide.mpp-y"))
        self.bounds_origin = (
            int(properties.get("openslide.bounds-x", 0)),
            int(properties.get("openslide.bounds-y", 0)),
        )
        profile = self._slide.color_profile
        self.icc_profile = None if profile is None else profile.tobytes()
        self.levels = [self._level(index) for index in range(self._slide.level_count)]

    def decode(self, level: Level, column: int, row: int) -> Pixels:
        x = column * level.chunk_width * level.downsample_x
        y = row * level.chunk_height * level.downsample_y
        region = self._slide.read_region((round(x), round(y)), level.index, (level.chunk_width, level.chunk_height))
        return over_glass(np.asarray(region))

    def close(self) -> None:
        self._slide.close()

    def _level(self, index: int) -> Level:
        stored = [int(self._slide.properties.get(f"openslide.level[{index}].tile-{s}", 0)) for s in ("width", "height")]
        chunk_width, chunk_height = (side if side in _USEFUL_CHUNK_PX else _DEFAULT_CHUNK_PX for side in stored)
        downsample = self._slide.level_downsamples[index]
        return Level(index, *self._slide.level_dimensions[index], downsample, downsample, chunk_width, chunk_height)
