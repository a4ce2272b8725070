"""Assembling regions from a cache of decoded chunks, and replacing the chunks that are damaged or missing."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from cachetools import LRUCache

from napari_mvh.arrays import Pixels
from napari_mvh.errors import MvhError, SlideError
from napari_mvh.slides.readers.colour_space import from_ycbcr
from napari_mvh.slides.readers.source import GLASS, Box, Level, Patch, Source

_DECODING_LOCKS = 256
_ABSENT, _DAMAGED = (Patch(np.empty((0, 0, 3), np.uint8)) for _ in range(2))
_ENTRY_BYTES = 256
_MIN_TISSUE_IN_A_REDUCED_LEVEL = 0.02
_MIN_TISSUE_ALONG_AN_EDGE = 0.5
_BLEED_PX = 2
"""How far a neighbour's colour reaches into a reduced level's pixels."""
_HATCH_GREYS = np.array([110, 160], np.uint8)
_HATCH_PX = 8


class Chunks:
    """The chunks of one source. Reading is thread-safe."""

    def __init__(self, source: Source, path: Path, cache_bytes: int) -> None:
        self._source = source
        self._path = path
        self._stored_levels = [level for level in source.levels if level.shrink == 1]
        self._cache: LRUCache[tuple[int, int, int, int], Patch] = LRUCache(cache_bytes, _size_of)
        self._lock = threading.Lock()
        self._decoding = [threading.Lock() for _ in range(_DECODING_LOCKS)]

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()

    def assemble(self, level: Level, box: Box) -> Patch:
        """Read a `box`, given in the level's own pixels. It is white past the edge, and where nothing was scanned."""
        region = np.full((box.height, box.width, 3), GLASS, np.uint8)
        gaps: list[Box] = []
        for column, row in level.chunks_in(box):
            chunk = self._stored(level, column, row)
            if chunk is _DAMAGED or (chunk is _ABSENT and self._should_be_there(level, column, row)):
                chunk = self._replacement(level, level.chunk_box(column, row))
            _paste(chunk.pixels, level.chunk_box(column, row), region, box)
            gaps += chunk.gaps
        return Patch(region, tuple(gaps))

    def _stored(self, level: Level, column: int, row: int) -> Patch:
        key = (level.index, level.shrink, column, row)
        # If another thread is decoding this chunk, wait for it and then take the chunk from the cache.
        with self._decoding[hash(key) % _DECODING_LOCKS]:
            with self._lock:
                chunk = self._cache.get(key)
            if chunk is None:
                chunk = self._decode(level, column, row)
                if _size_of(chunk) <= self._cache.maxsize:
                    with self._lock:
                        self._cache[key] = chunk
        return chunk

    def _decode(self, level: Level, column: int, row: int) -> Patch:
        try:
            decoded = self._source.decode(level, column, row)
        except (MvhError, MemoryError, ImportError):
            raise
        except Exception as error:  # Every codec raises its own kind of error.
            if isinstance(error, OSError) and error.errno:  # The drive has failed, and the file may be sound.
                raise SlideError(f"cannot be read ({error.strerror}). Is its drive still there?", self._path) from error
            return _DAMAGED
        if decoded is None:
            return _ABSENT
        patch = decoded if isinstance(decoded, Patch) else Patch(decoded)
        if level.index in self._source.ycbcr_levels:
            patch = patch._replace(pixels=from_ycbcr(patch.pixels))
        _, _, width, height = level.chunk_box(column, row)
        return patch if patch.pixels.shape[0] >= height and patch.pixels.shape[1] >= width else _DAMAGED

    def _replacement(self, level: Level, box: Box) -> Patch:
        """Rebuild a lost chunk from the next finer level. If there is none, return a hatched gap."""
        if finer := [other for other in self._stored_levels if other.index < level.index]:
            pixels, gaps = self.assemble(finer[-1], _on_level(box, level, finer[-1]))
            return Patch(resize(pixels, box.width, box.height), gaps)
        stripes = np.add.outer(np.arange(box.height), np.arange(box.width)) // _HATCH_PX % 2
        return Patch(_HATCH_GREYS[stripes, None].repeat(3, 2), (_on_level(box, level, self._stored_levels[0]),))

    def _should_be_there(self, level: Level, column: int, row: int) -> bool:
        """Tell whether an absent chunk should hold tissue. It need not, since scanners leave out bare glass."""
        box = level.chunk_box(column, row)
        for coarser in (other for other in self._stored_levels if other.index > level.index):
            x, y, width, height = _on_level(box, level, coarser)
            if min(width, height) <= 2 * _BLEED_PX:
                break
            inside = Box(x + _BLEED_PX, y + _BLEED_PX, width - 2 * _BLEED_PX, height - 2 * _BLEED_PX)
            if (shown := self._as_stored(coarser, inside)) is not None:
                return _tissue_share(shown) > _MIN_TISSUE_IN_A_REDUCED_LEVEL
        if finer := [other for other in self._stored_levels if other.index < level.index]:
            under = finer[-1].chunks_in(_on_level(box, level, finer[-1]))
            return any(self._stored(finer[-1], *place) is not _ABSENT for place in under)
        # Tissue along one edge may be the end of the scanned area, but tissue along two edges surrounds a hole.
        edges = (self._as_stored(level, edge) for edge in _edges_around(box)) if len(self._stored_levels) == 1 else ()
        return sum(edge is not None and _tissue_share(edge) > _MIN_TISSUE_ALONG_AN_EDGE for edge in edges) > 1

    def _as_stored(self, level: Level, box: Box) -> Pixels | None:
        """Read a box without replacing lost chunks. Return None if all of them are lost."""
        chunks = {place: self._stored(level, *place).pixels for place in level.chunks_in(box)}
        if not any(pixels.size for pixels in chunks.values()):
            return None
        region = np.full((box.height, box.width, 3), GLASS, np.uint8)
        for place, pixels in chunks.items():
            _paste(pixels, level.chunk_box(*place), region, box)
        return region


def resize(pixels: Pixels, width_px: int, height_px: int) -> Pixels:
    if pixels.shape[:2] == (height_px, width_px):
        return pixels
    method = cv2.INTER_AREA if pixels.shape[1] >= width_px else cv2.INTER_CUBIC
    return cast(Pixels, cv2.resize(pixels, (width_px, height_px), interpolation=method))


def _size_of(chunk: Patch) -> int:
    return chunk.pixels.nbytes + _ENTRY_BYTES


def _paste(chunk: Pixels, place: Box, region: Pixels, box: Box) -> None:
    left, top = max(box.x, place.x), max(box.y, place.y)
    right, bottom = min(box.x + box.width, place.x + place.width), min(box.y + box.height, place.y + place.height)
    part = chunk[top - place.y : bottom - place.y, left - place.x : right - place.x]
    region[top - box.y : top - box.y + part.shape[0], left - box.x : left - box.x + part.shape[1]] = part


def _on_level(box: Box, level: Level, other: Level) -> Box:
    """Convert a box from one level's pixels to another's."""
    x, y = level.downsample_x / other.downsample_x, level.downsample_y / other.downsample_y
    return Box(round(box.x * x), round(box.y * y), max(1, round(box.width * x)), max(1, round(box.height * y)))


def _edges_around(box: Box) -> Iterator[Box]:
    yield from (Box(x, box.y, 1, box.height) for x in (box.x - 1, box.x + box.width))
    yield from (Box(box.x, y, box.width, 1) for y in (box.y - 1, box.y + box.height))


def _tissue_share(pixels: Pixels) -> float:
    darkest = pixels.min(2)
    return float(((darkest < 200) & (pixels.max(2) - darkest > 20)).mean())
