"""Traces smooth outlines around the regions in which a map reaches a threshold."""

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
"""Heights are clipped at this distance from the threshold, so an outline follows the edge where the tissue ends."""


@dataclass(frozen=True)
class Region:
    """A set of map cells that are connected by their edges. It is cheap to find; `trace` makes its outline."""

    box: tuple[slice, slice]
    """The rows and columns of the map that hold the region and a margin around it."""
    labels: Integers
    """The region label of each cell within `box`."""
    label: int
    cell_count: int

    @property
    def cells(self) -> Mask:
        """A mask of this region's cells within `box`."""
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
    """Trace the contour at height 0 around the region, with its holes. `heights` covers its box, with NaN for glass."""
    rows, columns = region.box
    own = region.cells
    # Glass and other regions give no slope from which to place the border between two cells, so they count as low.
    abrupt = ~own & ~(heights < 0)
    field = np.where(own, heights.clip(1e-3, _MAX_HEIGHT), heights.clip(-_MAX_HEIGHT))
    field[abrupt] = -_MAX_HEIGHT
    # Blur the field to round off the cells' steps in the outline, but let no cell cross the threshold.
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
