"""A slide as lazy dask arrays, with coarse levels added where the file lacks them."""

import math
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.blockwise import blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.layers import ArraySliceDep

from napari_mvh.arrays import Pixels
from napari_mvh.slides.slide import Box, Slide, resize
from napari_mvh.slides.source import Level

_COARSEST_PX = 1024
"""napari reads the coarsest level whole."""
_VIEW_CHUNK_PX = 256
_WINDOW_CHUNK_PX = 4096
_BLOCK_PX = 2048
_MAX_EXACT_PIXELS = 400e6
"""An added level whose window would take more stored pixels than this is sampled instead."""
_SAMPLED_CHUNKS = 4096


class LazyLevel(da.Array):
    """A dask array whose rectangular slices read only their own pixels, in one task.

    napari widens the view to whole chunks, so these must be small, and a slide then has 100,000 of them. Their graph is
    only described here; plain dask would build and walk it at each pan.
    """

    _read: Callable[[Box], Pixels]
    _window: Box

    @classmethod
    def over(cls, read: Callable[[Box], Pixels], window: Box, chunk_px: int) -> "LazyLevel":
        def read_chunk(place: tuple[slice, ...]) -> Pixels:
            rows, columns, _ = place
            size = (columns.stop - columns.start, rows.stop - rows.start)
            return read(Box(window.x + columns.start, window.y + rows.start, *size))

        name = f"slide-{uuid.uuid4().hex}"
        chunks = da.core.normalize_chunks((chunk_px, chunk_px, 3), (window.height, window.width, 3))
        layer = blockwise(read_chunk, name, "yxc", ArraySliceDep(chunks), "yxc", numblocks={})
        level = cls(HighLevelGraph.from_collections(name, layer), name, chunks, meta=np.empty((0, 0, 0), np.uint8))
        level._read, level._window = read, window
        return level

    def __array__(self, dtype: Any = None, copy: bool | None = None, **_: Any) -> Any:
        return np.asarray(self._read(self._window), dtype)

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) <= 3 and all(isinstance(part, slice) for part in parts):
            rows, columns, channels = (
                range(length)[part] for length, part in zip(self.shape, (*parts, *[slice(None)] * 3), strict=False)
            )
            if rows and columns and rows.step == columns.step == 1 and channels == range(3):
                window = Box(self._window.x + columns.start, self._window.y + rows.start, len(columns), len(rows))
                return LazyLevel.over(self._read, window, _WINDOW_CHUNK_PX)
        return super().__getitem__(index)  # type: ignore[no-untyped-call]


def lazy_pyramid(slide: Slide) -> list[da.Array]:
    """Strictly shrinking (height, width, 3) arrays; the last is at most 1,024 pixels along each side."""
    pyramid: list[da.Array] = []
    for level in slide.levels:
        if not pyramid or (level.height < pyramid[-1].shape[0] and level.width < pyramid[-1].shape[1]):
            pyramid.append(_level(partial(slide.read_level, level), level.width, level.height))
    downsample = round(slide.levels[-1].downsample_x)
    while max(pyramid[-1].shape) > _COARSEST_PX and min(pyramid[-1].shape[:2]) > 1:
        downsample *= 2
        size = (max(1, slide.width // downsample), max(1, slide.height // downsample))
        pyramid.append(_level(partial(_read_added_level, slide, downsample), *size))
    return pyramid


def _level(read: Callable[[Box], Pixels], width: int, height: int) -> LazyLevel:
    chunk_px = _COARSEST_PX if max(width, height) <= _COARSEST_PX else _VIEW_CHUNK_PX
    return LazyLevel.over(read, Box(0, 0, width, height), chunk_px)


def _read_added_level(slide: Slide, downsample: int, window: Box) -> Pixels:
    level = slide.level_for(downsample)
    stored_per_pixel = downsample / level.downsample_x * level.shrink
    if window.width * window.height * stored_per_pixel**2 > _MAX_EXACT_PIXELS:
        return _sample(slide, level, downsample, window)
    pixels = np.empty((window.height, window.width, 3), np.uint8)
    step = max(1, int(_BLOCK_PX / stored_per_pixel))
    for top in range(0, window.height, step):
        for left in range(0, window.width, step):
            part = pixels[top : top + step, left : left + step]
            height, width = part.shape[:2]
            box = Box(*(downsample * side for side in (window.x + left, window.y + top, width, height)))
            part[:] = slide.read(box, width, height)
    return pixels


def _sample(slide: Slide, level: Level, downsample: int, window: Box) -> Pixels:
    """A rough overview from a lattice of stored chunks, so that a huge file with no pyramid opens at once."""
    spacing = math.sqrt(window.width * window.height / _SAMPLED_CHUNKS)
    scale = downsample / level.downsample_x
    xs, ys = (
        ((start + (np.arange(count) + 0.5) * length / count) * scale).astype(int).tolist()
        for start, length in ((window.x, window.width), (window.y, window.height))
        for count in [math.ceil(length / spacing)]
    )
    colours = [[slide.read_level(level, Box(x - x % 8, y - y % 8, 8, 8)).mean((0, 1)) for x in xs] for y in ys]
    return resize(np.array(colours, np.uint8), window.width, window.height)
