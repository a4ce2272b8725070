"""Offset tiles, which lie half a tile off the grid, across the border between two or four tiles."""

import numpy as np

from napari_mvh.arrays import Integers
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.readers.source import Box


class OffsetGrid(TileGrid):
    """A grid whose columns and rows are half a tile apart. Its place (2c, 2r) is the ordinary tile (c, r)."""

    @classmethod
    def over(cls, grid: TileGrid) -> "OffsetGrid":
        return cls(grid.tile_width, grid.tile_height, 2 * grid.columns - 1, 2 * grid.rows - 1)

    def box(self, column: int, row: int, columns: int = 1, rows: int = 1) -> Box:
        left = column * self.tile_width // 2
        top = row * self.tile_height // 2
        return Box(left, top, columns * self.tile_width, rows * self.tile_height)


def offset_tiles_between(tiles: Integers) -> tuple[Integers, Integers]:
    """Return the offset tiles that lie wholly on `tiles`, in raster order, and the four rows of `tiles` under each."""
    corner = tiles.min(0)
    row_at = np.full(np.ptp(tiles, axis=0)[::-1] + 2, -1, np.int32)
    columns, rows = (tiles - corner).T
    row_at[rows, columns] = np.arange(len(tiles))
    places = []
    under = []
    for right, down in ((1, 0), (0, 1), (1, 1)):
        places.append(2 * tiles + (right, down))
        under.append(np.stack([row_at[rows + y, columns + x] for y in (0, down) for x in (0, right)], axis=1))
    offset_tiles = np.concatenate(places)
    covered = np.concatenate(under)
    order = np.lexsort(offset_tiles.T)
    order = order[(covered[order] >= 0).all(1)]
    return offset_tiles[order], covered[order]
