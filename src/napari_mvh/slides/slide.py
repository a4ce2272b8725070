"""An open slide: its size, its pixel size, and any region at any scale."""

import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from napari_mvh.arrays import Pixels
from napari_mvh.errors import PixelSizeError, SettingsError, SlideError
from napari_mvh.slides.chunks import Chunks, resize
from napari_mvh.slides.readers.source import Box, Level, Patch, Source

MIN_MPP, MAX_MPP = 0.05, 20.0
"""A 100x objective gives about 0.1 µm a pixel and a 1x about 10; a screen's 72 dpi reads as 353."""

MAX_SIDE_PX = 2_000_000
_MAX_CHUNK_PIXELS = 200_000_000
CACHE_BYTES = 192 << 20
VIEW_CHUNK_PX = 256
"""The viewer shows a level in whole squares of this side."""
_LEVEL_TOLERANCE = 1.04
"""A level may be this much coarser than was asked for, so that 0.504 µm serves for 0.5."""
_SQUARE_TOLERANCE = 0.005


class PixelSize(NamedTuple):
    x_um: float
    y_um: float


class Scene(NamedTuple):
    """One scanned area of a file, and where it lies on the slide."""

    name: str
    box: Box
    plane: int
    """The focal plane that is read, counted from 1."""
    planes: int


class Slide:
    """A brightfield slide. Reading is thread-safe."""

    def __init__(self, path: Path, source: Source, mpp: float | None = None, cache_bytes: int | None = None) -> None:
        self.open_files = ExitStack()
        # napari never tells a reader when a layer is gone, so the files are also closed on garbage collection.
        weakref.finalize(self, self.open_files.close)
        _require_within_limits(source, path)
        self.path = path
        self.icc_profile = source.icc_profile
        self.reader = source.reader
        self.bounds_origin = source.bounds_origin
        self.glass_centre = source.glass_centre
        self.levels = [level for level in source.levels if level.shrink == 1]
        """The stored levels, finest first."""
        self.width = self.levels[0].width
        self.height = self.levels[0].height
        self.pixel_size = _plausible(source.stated_mpp) if mpp is None else PixelSize(mpp, mpp)
        """A pixel's size in microns. It is None if the file states no plausible size and the user gave none."""
        self.mpp_source = source.mpp_source if mpp is None else "value given"
        self._source = source
        self._chunks = Chunks(source, path, cache_bytes or CACHE_BYTES)
        self.scenes: list[Scene] = []
        self.notes: list[str] = []
        """What a user should know about how the file was read."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.open_files.close()
        self.forget_chunks()

    def forget_chunks(self) -> None:
        self._chunks.forget()

    @property
    def mpp(self) -> float | None:
        """Microns per pixel along x."""
        return None if self.pixel_size is None else self.pixel_size.x_um

    @property
    def pixel_size_problem(self) -> str:
        """Explain why `pixel_size` is None, in a phrase that follows the slide's name."""
        if self._source.stated_mpp is None:
            return "does not state its pixel size"
        stated = f"{self._source.stated_mpp[0]:.3g} µm in the {self.mpp_source}"
        return f"states a pixel size of {stated}, which is not plausible for a slide"

    def require_pixel_size(self) -> PixelSize:
        if self.pixel_size is None:
            advice = "Give it in microns per pixel (--mpp); scanners use about 0.25 at 40x and 0.5 at 20x."
            raise PixelSizeError(f"{self.pixel_size_problem}. {advice}", self.path)
        return self.pixel_size

    def level_for(self, downsample: float) -> Level:
        """Return the level that is cheapest to read among those that are fine enough."""
        limit = max(1.0, downsample * _LEVEL_TOLERANCE)
        usable = [level for level in self._source.levels if level.downsample_x <= limit]
        return max(usable, key=lambda level: (level.index, level.shrink))

    def read(self, box: Box, width_px: int, height_px: int) -> Pixels:
        """Read a full-resolution `box`, shrunk by area averaging to the given size.

        Pixels past the slide's edge are white, and unreadable parts are hatched in grey.
        """
        return self.read_patch(box, width_px, height_px).pixels

    def read_patch(self, box: Box, width_px: int, height_px: int) -> Patch:
        """Read a box as `read` does, and also report which parts are unreadable."""
        level = self.level_for(min(box.width / width_px, box.height / height_px))
        pixels, gaps = self._chunks.assemble(level, level.box_for(box))
        return Patch(resize(pixels, width_px, height_px), tuple(gap for gap in gaps if gap.overlaps(box)))

    def read_level(self, level: Level, box: Box) -> Pixels:
        """Read a `box` that is given in the level's own pixels."""
        return self._chunks.assemble(level, box).pixels


def require_plausible_mpp(mpp: float | None) -> None:
    if mpp is not None and not MIN_MPP <= mpp <= MAX_MPP:
        raise SettingsError(f"A pixel size of {mpp} µm is not plausible. Give one from {MIN_MPP} to {MAX_MPP:g}.")


def _require_within_limits(source: Source, path: Path) -> None:
    for level in source.levels:
        if not 0 < min(level.width, level.height) <= max(level.width, level.height) <= MAX_SIDE_PX:
            cause = f"is {level.width:,} x {level.height:,} pixels"
            raise SlideError(f"{cause}. The limit is {MAX_SIDE_PX:,} a side.", path)
        if not 0 < level.chunk_width * level.chunk_height <= _MAX_CHUNK_PIXELS:
            cause = f"is stored in pieces of {level.chunk_width:,} x {level.chunk_height:,} pixels"
            raise SlideError(f"{cause}. The limit is {_MAX_CHUNK_PIXELS:,} pixels. Convert it to a tiled TIFF.", path)


def _plausible(stated: tuple[float, float] | None) -> PixelSize | None:
    if stated is None or not all(MIN_MPP <= side <= MAX_MPP for side in stated):
        return None
    x, y = stated
    return PixelSize(x, x if abs(y / x - 1) < _SQUARE_TOLERANCE else y)
