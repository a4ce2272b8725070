"""The link between a slide's pixels and napari's world.

Slides, tiles and QuPath count (x, y) from pixel corners. napari counts (row, column) from pixel centres, in microns.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_mvh.arrays import Floats

SLIDE_KEY = "napari_mvh_slide"
"""In a slide layer's metadata: its `Slide`."""
FRAME_KEY = "napari_mvh_frame"
"""In the metadata of a slide layer and of its ROI layer: their `Frame`."""


@dataclass(frozen=True)
class Frame:
    path: Path
    pixel_um: tuple[float, float] | None
    bounds_origin: tuple[int, int] = (0, 0)

    @property
    def _scale(self) -> Floats:
        return np.array((self.pixel_um or (1.0, 1.0))[::-1])

    @property
    def units(self) -> tuple[str, str]:
        return ("um", "um") if self.pixel_um else ("pixel", "pixel")

    def raster(self, cell_size: tuple[float, float] = (1, 1), origin: tuple[float, float] = (0, 0)) -> dict[str, Any]:
        """Layer options for an array whose cells are `cell_size` slide pixels large and start at `origin`."""
        cell = np.array(cell_size[::-1])
        translate = (np.array(origin[::-1]) + (cell - 1) / 2) * self._scale
        return {"scale": tuple(cell * self._scale), "translate": tuple(translate), "units": self.units}

    def vector(self) -> dict[str, Any]:
        """Layer options under which a vertex (row, column) is the slide's (y, x)."""
        return self.raster(origin=(-0.5, -0.5))

    def to_world(self, points: Floats) -> Floats:
        return (np.asarray(points)[..., ::-1] - 0.5) * self._scale

    def to_slide(self, world: Floats) -> Floats:
        return (np.asarray(world)[..., -2:] / self._scale + 0.5)[..., ::-1]
