"""AJCC's rule that more than 200 tumour cells in one section of a node are a micrometastasis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.models.size_rules import MOST_ISOLATED_CELLS
from napari_mvh.regions.roi import Roi

_CELL_UM2 = 150
"""200 cells of this area fill a circle of 0.2 mm, which is where AJCC's two limits meet."""
_MARGIN = 2
"""An estimate from the area may be too low by this factor."""


class Cells(NamedTuple):
    at_least: int = 0
    """The cells that a person marked, and one for each accepted outline that holds no mark."""
    marked: int = 0
    may_be_too_many: bool = False
    """Whether the findings that nobody has counted could together pass the limit."""


def cells_among(rois: Sequence[Roi], marks: Floats, pixel_um: tuple[float, float]) -> Cells:
    """Count the cells of one section of a node. Points of a deposit's class, as QuPath makes them, are marks too."""
    points = [roi.outline for roi in rois if not roi.is_area and not roi.outline.length]
    marks = np.unique(np.r_[marks, shapely.get_coordinates(np.array(points, object))], axis=0)
    areas = [roi for roi in rois if roi.is_area]
    outlines = np.array([roi.outline for roi in areas], object)
    is_unmarked = np.ones(len(areas), bool)
    is_unmarked[shapely.STRtree(shapely.points(marks)).query(outlines, "intersects")[0]] = False
    accepted = sum(roi.state == "accepted" for roi, unmarked in zip(areas, is_unmarked, strict=True) if unmarked)
    estimates = np.maximum(1, shapely.area(outlines[is_unmarked]) * np.prod(pixel_um) / _CELL_UM2)
    is_scattered = len(marks) + len(estimates) > 1  # A single cluster is judged by its size alone.
    may_be_too_many = is_scattered and len(marks) + _MARGIN * estimates.sum() > MOST_ISOLATED_CELLS
    return Cells(len(marks) + accepted, len(marks), bool(may_be_too_many))
