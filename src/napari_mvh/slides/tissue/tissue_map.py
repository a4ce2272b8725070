"""Where a slide's tissue is, and a person's corrections to that."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.slides.grid import TileGrid


@dataclass(frozen=True)
class TissueEdits:
    """The areas that a person has added to the tissue and removed from it, in full-resolution pixels."""

    added: shapely.Geometry = shapely.Polygon()  # noqa: RUF009 (geometries are immutable)
    removed: shapely.Geometry = shapely.Polygon()  # noqa: RUF009


@dataclass(frozen=True)
class TissueMap:
    """Small masks over the tile grid, with `cells_per_tile` cells along each side of a tile."""

    grid: TileGrid
    cells_per_tile: int
    tissue: Mask
    ink: Mask
    stained: Mask
    """The cells that have any colour, before ink and specks were removed."""
    unseen: Mask | None = None
    """Marks the tiles that were unreadable during tissue detection. They may hold anything."""
    covered: Mask | None = None
    """The cells in which ink or dirt hides tissue, or may hide it."""
    coloured_glass: tuple[int, ...] | None = None
    """The colour of the glass, if it is one that no real glass has."""

    @property
    def cell_size(self) -> tuple[float, float]:
        """A cell's width and height in full-resolution pixels."""
        return self.grid.tile_width / self.cells_per_tile, self.grid.tile_height / self.cells_per_tile

    def tile_shares(self) -> Floats:
        side = self.cells_per_tile
        return self.tissue.reshape(self.grid.rows, side, self.grid.columns, side).mean((1, 3), dtype=np.float32)

    def tiles(self, min_share: float) -> Integers:
        """Return the (column, row) of the tiles that have enough tissue or are unreadable, in raster order."""
        shares = self.tile_shares()
        chosen = (shares >= min_share) & (shares > 0)
        return np.argwhere(chosen if self.unseen is None else chosen | self.unseen)[:, ::-1]

    def cells_of(self, corners: Integers) -> Mask:
        """Mark the cells of the tiles with these top-left corners."""
        chosen = self.grid.spread(corners, np.ones(len(corners), bool))
        return chosen.repeat(self.cells_per_tile, 0).repeat(self.cells_per_tile, 1)

    def stained_parts(self, tiles: Integers, parts: int) -> Mask:
        """Divide the tiles at these (column, row) into `parts` a side, and mark the parts that are stained tissue."""
        centres = ((np.arange(parts) + 0.5) * self.cells_per_tile / parts).astype(int)
        columns, rows = tiles.T[..., None] * self.cells_per_tile + centres
        return (self.tissue & self.stained)[rows[:, :, None], columns[:, None]]

    def cells_in(self, area: shapely.Geometry) -> Mask:
        return cells_in(area, self.tissue.shape, self.cell_size)

    def edited(self, edits: TissueEdits) -> "TissueMap":
        added = self.cells_in(edits.added)
        removed = self.cells_in(edits.removed)
        covered = None if self.covered is None else self.covered & ~added & ~removed
        tissue = replace(self, tissue=(self.tissue | added) & ~removed, ink=self.ink & ~added, covered=covered)
        if self.unseen is None:
            return tissue
        # By erasing an unreadable area, a person confirms that it does not matter.
        return replace(tissue, unseen=self.unseen & (replace(self, tissue=removed).tile_shares() < 0.5))


def cells_in(area: shapely.Geometry, shape: tuple[int, ...], cell_size: tuple[float, float]) -> Mask:
    """Mark the cells of a raster whose centres lie in `area`."""
    inside = np.zeros(shape, bool)
    xs = (np.arange(shape[1]) + 0.5) * cell_size[0]
    ys = (np.arange(shape[0]) + 0.5) * cell_size[1]
    for part in shapely.get_parts(area):
        if not part.is_empty:
            left, top, right, bottom = part.bounds
            rows = slice(*ys.searchsorted([top, bottom]))
            columns = slice(*xs.searchsorted([left, right]))
            inside[rows, columns] |= shapely.contains_xy(part, xs[columns], ys[rows, None])
    return inside
