"""A slide as the models see it."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.cohorts.recipe import Recipe


@dataclass(frozen=True)
class Layout:
    """Where tiles lie on their slide, in full-resolution pixels."""

    coords: Integers
    """(x, y) of each tile's top-left corner."""
    tile_size: tuple[int, int]
    pixel_um: tuple[float, float] | None = None
    slide_size: tuple[int, int] | None = None
    bounds_origin: tuple[int, int] = (0, 0)

    @property
    def centres(self) -> Floats:
        return self.coords + np.array(self.tile_size) / 2

    @property
    def cells(self) -> Integers:
        """(column, row) counted from the tissue's own corner, so that its place on the glass drops out."""
        if not len(self.coords):
            return self.coords
        return np.rint((self.coords - self.coords.min(0)) / self.tile_size).astype(np.int64)


@dataclass(frozen=True)
class Bag:
    features: Floats
    """One row for each tile."""
    layout: Layout | None = None
    recipe: Recipe | None = None

    def __len__(self) -> int:
        return len(self.features)

    @property
    def width(self) -> int:
        return int(self.features.shape[1])

    def in_raster_order(self) -> "Bag":
        if self.layout is None:
            return self
        order = np.lexsort(self.layout.coords.T)
        if (order == np.arange(len(order))).all():
            return self
        return Bag(self.features[order], replace(self.layout, coords=self.layout.coords[order]), self.recipe)
