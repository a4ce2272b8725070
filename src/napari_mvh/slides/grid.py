"""The grid of tiles, which is anchored at the slide's origin."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mvh.arrays import Integers
from napari_mvh.slides.readers.source import Box
from napari_mvh.slides.slide import Slide


@dataclass(frozen=True)
class TileGrid:
    """The tiles that cover a slide. They are square in microns; their sides here are in full-resolution pixels."""

    tile_width: int
    tile_height: int
    columns: int
    rows: int

    @classmethod
    def covering(cls, slide: Slide, tile_um: float) -> "TileGrid":
        width, height = (max(1, round(tile_um / side_um)) for side_um in slide.require_pixel_size())
        return cls(width, height, math.ceil(slide.width / width), math.ceil(slide.height / height))

    def box(self, column: int, row: int, columns: int = 1, rows: int = 1) -> Box:
        return Box(column * self.tile_width, row * self.tile_height, columns * self.tile_width, rows * self.tile_height)

    def under(self, box: Box) -> tuple[slice, slice]:
        """Return the rows and columns of the tiles that a box touches."""
        rows = slice(max(0, box.y) // self.tile_height, math.ceil((box.y + box.height) / self.tile_height))
        return rows, slice(max(0, box.x) // self.tile_width, math.ceil((box.x + box.width) / self.tile_width))

    def spread(self, corners: Integers, values: NDArray[Any], elsewhere: float = 0) -> NDArray[Any]:
        """Make a (rows, columns) map that holds the values of the tiles with these top-left corners."""
        spread = np.full((self.rows, self.columns), elsewhere, values.dtype)
        spread[corners[:, 1] // self.tile_height, corners[:, 0] // self.tile_width] = values
        return spread
