"""Smooth outlines of the regions in which a map reaches a threshold."""

from dataclasses import dataclass
from typing import cast

import contourpy
import cv2
import numpy as np
import scipy
import shapely

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.regions.polygons import Area, clean

_TOLERANCE_CELLS = 0.08
_MARGIN_CELLS = 2
_MAX_HEIGHT = 0.25
"""Heights level off this far from the threshold. Where the tissue ends, the outline then runs along its edge."""


@dataclass(frozen=True)
class Region:
    """Cells of a map that join edge to edge. Its outline is made only when asked for, since most never are."""

    box: tuple[slice, slice]
    """The part of the map that holds the region and a rim around it."""
    labels: Integers
    """The number of each cell's region, within `box`."""
    label: int
    cell_count: int

    @property
    def cells(self) -> Mask:
        """Which cells of `box` are this region's."""
        return self.labels == self.label


def find_regions(inside: Mask, min_cells: int) -> list[Region]:
    if not inside.any():
        return []
    occupied = _with_margin(*cv2.boundingRect(inside.view(np.uint8)))
    top, left = (side.start for side in occupied)
    _, labelled, statistics, _ = cv2.connectedComponentsWithStats(inside[occupied].astype(np.uint8), connectivity=4)
    labels = np.asarray(labelled, np.int32)
    return [
        Region(_with_margin(left + x, top + y, width, height), labels[_with_margin(x, y, width, height)], label, count)
        for label, (x, y, width, height, count) in enumerate(statistics.tolist())
        if label and count >= min_cells
    ]


def _with_margin(x: int, y: int, width: int, height: int) -> tuple[slice, slice]:
    return slice(max(0, y - _MARGIN_CELLS), y + height + _MARGIN_CELLS), slice(
        max(0, x - _MARGIN_CELLS), x + width + _MARGIN_CELLS
    )


def trace(region: Region, heights: Floats, cell_size: tuple[float, float], slide_size: tuple[int, int]) -> Area:
    """The line at height 0 around the region, with holes. `heights` covers its window; NaN is glass."""
    rows, columns = region.box
    own = region.cells
    # Other regions, like glass, end abruptly and tell nothing of where between two cells the border lies.
    abrupt = ~own & ~(heights < 0)
    field = np.where(own, heights.clip(1e-3, _MAX_HEIGHT), heights.clip(-_MAX_HEIGHT))
    field[abrupt] = -_MAX_HEIGHT
    # That would leave the cells' steps in the outline. Blurring rounds them, and no cell may change sides.
    rounded = scipy.ndimage.gaussian_filter(field, 0.7, mode="nearest")
    field = np.where(own, rounded.clip(0.1 * field), np.minimum(rounded, 0.1 * field))
    # The last row and column are repeated, so that a region at the slide's edge reaches it.
    field = np.pad(field, 1, mode="edge")
    filled = contourpy.contour_generator(z=field, fill_type="OuterOffset").filled(0, np.inf)
    rings, starts = cast("tuple[list[Floats], list[Integers]]", filled)
    parts = []
    for points, offsets in zip(rings, starts, strict=True):
        shell, *holes = np.split(points + np.array([columns.start, rows.start]) - 0.5, offsets[1:-1])
        parts.append(shapely.Polygon(shell, holes).simplify(_TOLERANCE_CELLS))
    outline = clean(shapely.transform(shapely.MultiPolygon(parts), lambda points: points * cell_size))
    slide = shapely.box(0, 0, *slide_size)
    return outline if slide.contains(outline) else clean(outline & slide)
