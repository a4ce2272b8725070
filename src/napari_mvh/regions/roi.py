"""A region of interest and its measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely
from scipy.spatial.distance import pdist

from napari_mvh.arrays import Floats, Mask
from napari_mvh.regions.polygons import Area

Colour = tuple[int, int, int]

_PALETTE = ((0, 158, 115), (230, 159, 0), (0, 114, 178), (240, 228, 66), (86, 180, 233), (213, 94, 0))
"""Okabe and Ito's colours, which suit colour-blind readers, less the pink that H&E would hide."""


def palette_colour(index: int) -> Colour:
    return _PALETTE[index % len(_PALETTE)]


@dataclass(frozen=True)
class Roi:
    outline: Area
    """In full-resolution pixels, (x, y), with (0, 0) at the slide's top-left corner."""
    class_name: str = ""
    score: float | None = None
    """The highest tile score inside."""
    source: Literal["model", "person"] = "person"
    colour: Colour = _PALETTE[0]

    def area_um2(self, pixel_um: tuple[float, float]) -> float:
        return float(self.outline.area * pixel_um[0] * pixel_um[1])

    def diameter_um(self, pixel_um: tuple[float, float]) -> float:
        """The longest distance between two points of the outline."""
        corners = shapely.get_coordinates(self.outline.convex_hull) * pixel_um
        return float(pdist(corners).max(initial=0))


def covered(rois: Sequence[Roi], points: Floats) -> Mask:
    """Which (x, y) points lie in any of the ROIs."""
    inside = np.zeros(len(points), bool)
    for roi in rois:
        left, top, right, bottom = roi.outline.bounds
        near = np.flatnonzero(((points >= (left, top)) & (points <= (right, bottom))).all(1))
        inside[near] |= shapely.intersects_xy(roi.outline, points[near])
    return inside
