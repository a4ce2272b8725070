"""Reading scanners' own formats through OpenSlide."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import openslide

from napari_mvh.arrays import Pixels
from napari_mvh.errors import SlideError
from napari_mvh.slides.readers.jpeg import require_nothing_made_up
from napari_mvh.slides.readers.padding import place_levels
from napari_mvh.slides.readers.samples import over_glass
from napari_mvh.slides.readers.source import Image, Level, Source, parse_mpp

_DEFAULT_CHUNK_PX = 256
_USEFUL_CHUNK_PX = range(128, 1025)
_WRITTEN_BY_CONVERTERS = ("dicom", "aperio", "generic-tiff")
"""For these formats, OpenSlide takes a level's scale from its size, and its colour space from its label."""


def open_with_openslide(
    path: Path, open_files: ExitStack, spacings: Mapping[tuple[int, int], float] | None = None
) -> list[Image]:
    """Open a file as one image, since OpenSlide itself places all its scenes on one plane.

    `spacings` are the pixel sizes that the levels state, by each level's width and height.
    """
    return [Image("", [open_files.enter_context(closing(OpenSlideSource(path, spacings or {})))])]


class OpenSlideSource(Source):
    reader = "openslide"

    def __init__(self, path: Path, spacings: Mapping[tuple[int, int], float]) -> None:
        self._path = path
        self._slide = openslide.OpenSlide(path)
        self._recovering = threading.Lock()
        properties = self._slide.properties
        self.stated_mpp = parse_mpp(properties.get("openslide.mpp-x"), properties.get("openslide.mpp-y"))
        left, top = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.bounds_origin = (left, top)
        offsets_nm = [properties.get(f"hamamatsu.{axis}OffsetFromSlideCentre") for axis in "XY"]
        if self.stated_mpp is not None and None not in offsets_nm:
            x, y = np.divide(self._slide.dimensions, 2) - np.array(offsets_nm, float) / 1000 / self.stated_mpp
            self.glass_centre = (float(x), float(y))
        profile = self._slide.color_profile
        self.icc_profile = None if profile is None else profile.tobytes()
        self.levels = [self._level(index) for index in range(self._slide.level_count)]
        if properties.get("openslide.vendor") in _WRITTEN_BY_CONVERTERS:
            self.may_be_mislabelled = True
            stated = [spacings.get(size) for size in self._slide.level_dimensions]
            place_levels(self, [each / stated[0] if each and stated[0] else None for each in stated])

    def decode(self, level: Level, column: int, row: int) -> Pixels | None:
        try:
            return _read(self._slide, level, column, row)
        except openslide.OpenSlideError:
            # After one error a handle fails for all threads, so this chunk may be sound. Try it with a new handle.
            with self._recovering:
                self._slide = self._reopened()
                return _read(self._reopened(), level, column, row)

    def close(self) -> None:
        self._slide.close()

    def _reopened(self) -> openslide.OpenSlide:
        try:
            return openslide.OpenSlide(self._path)
        except openslide.OpenSlideError as error:
            raise SlideError(f"cannot be read any more ({error}). Is its drive still there?", self._path) from error

    def _level(self, index: int) -> Level:
        stored = [int(self._slide.properties.get(f"openslide.level[{index}].tile-{s}", 0)) for s in ("width", "height")]
        chunk_width, chunk_height = (side if side in _USEFUL_CHUNK_PX else _DEFAULT_CHUNK_PX for side in stored)
        downsample = self._slide.level_downsamples[index]
        return Level(index, *self._slide.level_dimensions[index], downsample, downsample, chunk_width, chunk_height)


def _read(slide: openslide.OpenSlide, level: Level, column: int, row: int) -> Pixels | None:
    downsample = slide.level_downsamples[level.index]  # OpenSlide divides by its own figure, even if that is wrong.
    x, y = column * level.chunk_width * downsample, row * level.chunk_height * downsample
    region = np.asarray(slide.read_region((round(x), round(y)), level.index, (level.chunk_width, level.chunk_height)))
    return require_nothing_made_up(over_glass(region)) if region[..., 3].any() else None
