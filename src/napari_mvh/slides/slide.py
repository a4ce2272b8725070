"""An open slide: any region at any scale, from a bounded cache of decoded chunks."""

import math
import threading
import weakref
from pathlib import Path
from typing import NamedTuple, Self, cast

import cv2
import numpy as np
from cachetools import LRUCache

from napari_mvh.arrays import Pixels
from napari_mvh.errors import PixelSizeError, SettingsError, SlideError
from napari_mvh.slides.readers.source import GLASS, Level, Source

MIN_MPP, MAX_MPP = 0.05, 20.0
"""A 100x objective gives about 0.1 µm a pixel and a 1x about 10; a screen's 72 dpi reads as 353."""

MAX_SIDE_PX = 2_000_000
_MAX_CHUNK_PIXELS = 200_000_000
_CACHE_BYTES = 192 << 20
_DECODING_LOCKS = 256
_LEVEL_TOLERANCE = 1.04
"""A level this much coarser than asked for still counts, so that 0.504 µm serves for 0.5."""
_SQUARE_TOLERANCE = 0.005


class PixelSize(NamedTuple):
    x_um: float
    y_um: float


class Box(NamedTuple):
    """A rectangle in pixels, from its top-left corner."""

    x: int
    y: int
    width: int
    height: int


class Slide:
    """A brightfield slide. Reading is thread-safe."""

    def __init__(self, path: Path, source: Source, mpp: float | None = None) -> None:
        # napari gives a reader no moment at which to close its file.
        self._close_source = weakref.finalize(self, source.close)
        _require_within_limits(source, path)
        self.path = path
        self.icc_profile = source.icc_profile
        self.reader = source.reader
        self.bounds_origin = source.bounds_origin
        self.levels = [level for level in source.levels if level.shrink == 1]
        """The stored levels, finest first."""
        self.width = self.levels[0].width
        self.height = self.levels[0].height
        self.pixel_size = _plausible(source.stated_mpp) if mpp is None else PixelSize(mpp, mpp)
        """A pixel's size in microns. None when the file states none that can be true, and none was given."""
        self.mpp_source = source.mpp_source if mpp is None else "value given"
        self._source = source
        self._chunks: LRUCache[tuple[int, int, int, int], Pixels] = LRUCache(_CACHE_BYTES, lambda chunk: chunk.nbytes)
        self._lock = threading.Lock()
        self._decoding = [threading.Lock() for _ in range(_DECODING_LOCKS)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close_source()
        self.forget_chunks()

    def forget_chunks(self) -> None:
        with self._lock:
            self._chunks.clear()

    @property
    def mpp(self) -> float | None:
        """Microns per pixel along x."""
        return None if self.pixel_size is None else self.pixel_size.x_um

    @property
    def pixel_size_problem(self) -> str:
        """Why `pixel_size` is None, to follow the slide's name."""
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
        """The cheapest level that is fine enough."""
        limit = max(1.0, downsample * _LEVEL_TOLERANCE)
        usable = [level for level in self._source.levels if level.downsample_x <= limit]
        return max(usable, key=lambda level: (level.index, level.shrink))

    def read(self, box: Box, width_px: int, height_px: int) -> Pixels:
        """A full-resolution `box`, shrunk by area averaging to the given size. Past the edge lies glass."""
        level = self.level_for(min(box.width / width_px, box.height / height_px))
        on_level = Box(
            round(box.x / level.downsample_x),
            round(box.y / level.downsample_y),
            max(1, round(box.width / level.downsample_x)),
            max(1, round(box.height / level.downsample_y)),
        )
        return resize(self.read_level(level, on_level), width_px, height_px)

    def read_level(self, level: Level, box: Box) -> Pixels:
        """Read a `box` that is given in the level's own pixels. Past the edge lies glass."""
        region = np.full((box.height, box.width, 3), GLASS, np.uint8)
        left, right = max(box.x, 0), min(box.x + box.width, level.width)
        top, bottom = max(box.y, 0), min(box.y + box.height, level.height)
        if left >= right or top >= bottom:
            return region
        for row in range(top // level.chunk_height, math.ceil(bottom / level.chunk_height)):
            for column in range(left // level.chunk_width, math.ceil(right / level.chunk_width)):
                chunk = self._chunk(level, column, row)
                if chunk is None:
                    continue
                chunk_x = column * level.chunk_width
                chunk_y = row * level.chunk_height
                part = chunk[max(top - chunk_y, 0) : bottom - chunk_y, max(left - chunk_x, 0) : right - chunk_x]
                x = max(chunk_x, left) - box.x
                y = max(chunk_y, top) - box.y
                region[y : y + part.shape[0], x : x + part.shape[1]] = part
        return region

    def _chunk(self, level: Level, column: int, row: int) -> Pixels | None:
        key = (level.index, level.shrink, column, row)
        # A reader that wants a chunk which another is decoding waits for it, and then finds it in the cache.
        with self._decoding[hash(key) % _DECODING_LOCKS]:
            with self._lock:
                chunk = self._chunks.get(key)
            if chunk is None:
                chunk = self._decode(level, column, row)
                if chunk is not None and chunk.nbytes <= _CACHE_BYTES:
                    with self._lock:
                        self._chunks[key] = chunk
        return chunk

    def _decode(self, level: Level, column: int, row: int) -> Pixels | None:
        try:
            return self._source.decode(level, column, row)
        except Exception as error:  # every codec raises its own kind
            x = column * level.chunk_width * level.downsample_x
            y = row * level.chunk_height * level.downsample_y
            cause = f"is damaged near x={x:.0f}, y={y:.0f} ({error}). Copy or scan it again."
            raise SlideError(cause, self.path) from error


def resize(pixels: Pixels, width_px: int, height_px: int) -> Pixels:
    if pixels.shape[:2] == (height_px, width_px):
        return pixels
    method = cv2.INTER_AREA if pixels.shape[1] >= width_px else cv2.INTER_CUBIC
    return cast(Pixels, cv2.resize(pixels, (width_px, height_px), interpolation=method))


def require_plausible_mpp(mpp: float | None) -> None:
    if mpp is not None and not MIN_MPP <= mpp <= MAX_MPP:
        raise SettingsError(f"A pixel size of {mpp} µm is not plausible. Give one from {MIN_MPP} to {MAX_MPP:g}.")


def _require_within_limits(source: Source, path: Path) -> None:
    for level in source.levels:
        if not 0 < min(level.width, level.height) <= max(level.width, level.height) <= MAX_SIDE_PX:
            raise SlideError(
                f"is {level.width:,} x {level.height:,} pixels. The limit is {MAX_SIDE_PX:,} a side.", path
            )
        if not 0 < level.chunk_width * level.chunk_height <= _MAX_CHUNK_PIXELS:
            cause = f"is stored in pieces of {level.chunk_width:,} x {level.chunk_height:,} pixels"
            raise SlideError(f"{cause}. The limit is {_MAX_CHUNK_PIXELS:,} pixels. Convert it to a tiled TIFF.", path)


def _plausible(stated: tuple[float, float] | None) -> PixelSize | None:
    if stated is None or not all(MIN_MPP <= side <= MAX_MPP for side in stated):
        return None
    x, y = stated
    return PixelSize(x, x if abs(y / x - 1) < _SQUARE_TOLERANCE else y)
