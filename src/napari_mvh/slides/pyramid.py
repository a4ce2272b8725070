"""A slide as lazy dask arrays, with coarse levels added where the file lacks them."""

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
from napari_mvh.slides.readers.source import Box
from napari_mvh.slides.reduced import read_reduced
from napari_mvh.slides.slide import VIEW_CHUNK_PX, Slide
from napari_mvh.slides.stain import Recolouring

_COARSEST_PX = 1024
"""The coarsest level must be this small, because napari reads it whole."""
_SLICE_CHUNK_PX = 4096


class LazyLevel(da.Array):
    """A dask array whose rectangular slices read only their own pixels, in one task.

    napari widens the view to whole chunks, so chunks must be small, and a slide then has 100,000 of them. Plain dask
    would build and walk their task graph at each pan. Here the graph is symbolic, and slicing bypasses it.
    """

    _read: Callable[[Box], Pixels]
    _box: Box

    @classmethod
    def over(cls, read: Callable[[Box], Pixels], box: Box, chunk_px: int) -> "LazyLevel":
        def read_chunk(place: tuple[slice, ...]) -> Pixels:
            rows, columns, _ = place
            size = (columns.stop - columns.start, rows.stop - rows.start)
            return read(Box(box.x + columns.start, box.y + rows.start, *size))

        name = f"slide-{uuid.uuid4().hex}"
        chunks = da.core.normalize_chunks((chunk_px, chunk_px, 3), (box.height, box.width, 3))
        layer = blockwise(read_chunk, name, "yxc", ArraySliceDep(chunks), "yxc", numblocks={})
        level = cls(HighLevelGraph.from_collections(name, layer), name, chunks, meta=np.empty((0, 0, 0), np.uint8))
        level._read = read
        level._box = box
        return level

    def __array__(self, dtype: Any = None, copy: bool | None = None, **_: Any) -> Any:
        return np.asarray(self._read(self._box), dtype)

    def __getitem__(self, index: Any) -> Any:
        box = self._box_for(index)
        if box is None:
            return super().__getitem__(index)  # type: ignore[no-untyped-call]
        return LazyLevel.over(self._read, box, _SLICE_CHUNK_PX)

    def _box_for(self, index: Any) -> Box | None:
        """Return the box that `index` selects, or None unless it is a solid rectangle with all three channels."""
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) > 3 or not all(isinstance(part, slice) for part in parts):
            return None
        parts += (slice(None),) * (3 - len(parts))
        rows, columns, channels = (range(length)[part] for length, part in zip(self.shape, parts, strict=True))
        if not rows or not columns or rows.step != 1 or columns.step != 1 or channels != range(3):
            return None
        return Box(self._box.x + columns.start, self._box.y + rows.start, len(columns), len(rows))


def lazy_pyramid(slide: Slide, recolour: Recolouring | None = None) -> list[da.Array]:
    """Return the slide as ever smaller (height, width, 3) arrays. The last has at most 1,024 pixels a side."""
    pyramid: list[da.Array] = []
    for level in slide.levels:
        # napari takes a level's scale from its shape, so it has to span the slide even if only the slide is padded.
        width = max(level.width, int(slide.width / level.downsample_x))
        height = max(level.height, int(slide.height / level.downsample_y))
        if not pyramid or (height < pyramid[-1].shape[0] and width < pyramid[-1].shape[1]):
            pyramid.append(_level(partial(slide.read_level, level), width, height, recolour))
    downsample = round(slide.levels[-1].downsample_x)
    while max(pyramid[-1].shape) > _COARSEST_PX and min(pyramid[-1].shape[:2]) > 1:
        downsample *= 2
        size = (max(1, slide.width // downsample), max(1, slide.height // downsample))
        pyramid.append(_level(partial(read_reduced, slide, downsample), *size, recolour))
    return pyramid


def _level(read: Callable[[Box], Pixels], width: int, height: int, recolour: Recolouring | None) -> LazyLevel:
    chunk_px = _COARSEST_PX if max(width, height) <= _COARSEST_PX else VIEW_CHUNK_PX
    read_as_shown = read if recolour is None else lambda box: recolour(read(box))
    return LazyLevel.over(read_as_shown, Box(0, 0, width, height), chunk_px)
