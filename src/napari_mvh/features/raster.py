"""Drawing one value for each tile as a small picture of the whole slide."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mvh.features.bag import Layout

_MAX_CELLS = 8_000_000
_MAX_CELLS_PER_TILE_SIDE = 32


class Raster(NamedTuple):
    values: NDArray[Any]
    cell_size: tuple[float, float]
    """A cell's width and height in full-resolution pixels."""


def rasterise(layout: Layout, values: NDArray[Any], elsewhere: float = 0) -> Raster:
    """Draw each tile's value on a picture of the slide.

    Tiles that lie on the slide's grid get one cell each. Other tiles are drawn on finer cells. Where tiles overlap,
    floats are averaged, and for other types the later tile wins.
    """
    assert layout.slide_size is not None
    tile = np.array(layout.tile_size)
    slide = np.array(layout.slide_size)
    cell = np.gcd.reduce(np.vstack([layout.coords, tile]))
    if (cell != tile).any():
        finest = np.maximum(math.sqrt(slide.prod() / _MAX_CELLS), tile / _MAX_CELLS_PER_TILE_SIDE)
        cell = np.maximum(cell, np.ceil(finest)).clip(None, tile).astype(int)
    picture = np.full(-(-slide[::-1] // cell[::-1]), elsewhere, values.dtype)
    first = np.rint(layout.coords / cell).astype(int)
    if (cell == tile).all() and (layout.coords >= 0).all() and not (layout.coords % tile).any():
        picture[first[:, 1], first[:, 0]] = values
    else:
        last = np.rint((layout.coords + layout.sizes) / cell).astype(int)
        _paint(picture, first.clip(0), last.clip(0), values)
    return Raster(picture, (int(cell[0]), int(cell[1])))


def _paint(picture: NDArray[Any], first: NDArray[Any], last: NDArray[Any], values: NDArray[Any]) -> None:
    counts = np.zeros(picture.shape, np.uint16)
    averaged = values.dtype.kind == "f"
    for (left, top), (right, bottom), value in zip(first.tolist(), last.tolist(), values.tolist(), strict=True):
        cells = picture[top:bottom, left:right]
        before = counts[top:bottom, left:right]
        cells[:] = np.where(before, cells + (value - cells) / (before + 1), value) if averaged else value
        before += 1
