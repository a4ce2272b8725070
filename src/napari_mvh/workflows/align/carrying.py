"""Moving an ROI to its place on another section, with the piece of tissue that it lies on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.regions.polygons import clean
from napari_mvh.regions.roi import Roi
from napari_mvh.slides.alignment.alignment import Alignment, Placement, Trust

_PROBES_ACROSS = 12
_EDGE_UM = 200
_STRAIGHT_ENOUGH_UM = 50
"""An edge gets more vertices only if the tissue under it bends by more than this."""


class Carried(NamedTuple):
    roi: Roi | None
    """It is None if the ROI lies on tissue that the other section lacks."""
    trust: Trust
    lost_parts: int = 0
    """How many parts of an ROI with several lie on such tissue."""


def carry(roi: Roi, alignment: Alignment) -> Carried:
    """Carry each part of an ROI whole, so that no outline is torn between two pieces."""
    parts = [roi.outline] if roi.is_arrow else list(shapely.get_parts(roi.outline))
    placed = [(part, alignment.place(_probes(part))) for part in parts if not part.is_empty]
    found = [(part, placement) for part, placement in placed if placement.trust != Trust.UNMATCHED]
    if not found:
        return Carried(None, Trust.UNMATCHED)
    if roi.is_arrow:
        moved = roi.transformed(found[0][1].carry)
    else:
        shapes = [_moved(part, placement, alignment) for part, placement in found]
        if roi.is_area:
            moved = replace(roi, outline=shapes[0] if len(shapes) == 1 else clean(shapely.union_all(shapes)))
        else:
            moved = replace(roi, outline=shapes[0] if len(shapes) == 1 else type(roi.outline)(shapes))
    return Carried(moved, min(placement.trust for _, placement in found), len(placed) - len(found))


def _moved(shape: shapely.Geometry, placement: Placement, alignment: Alignment) -> shapely.Geometry:
    moved = shapely.transform(shape, placement.carry)
    if not shape.area:
        return moved
    (source_um, _), (target_um, _) = alignment.pixel_um
    finer = shapely.segmentize(shape, max(_EDGE_UM / source_um, shape.length / 500))
    if shapely.get_num_coordinates(finer) > shapely.get_num_coordinates(shape):
        bent = shapely.transform(finer, placement.carry)
        vertices = shapely.points(shapely.get_coordinates(bent))
        shapely.prepare(edges := moved.boundary)
        moved = moved if shapely.dwithin(edges, vertices, _STRAIGHT_ENOUGH_UM / target_um).all() else bent
    return clean(moved)


def _probes(shape: shapely.Geometry) -> Floats:
    """Return points that are spread over an area or along a line."""
    shares = (np.arange(_PROBES_ACROSS) + 0.5) / _PROBES_ACROSS
    if isinstance(shape, shapely.LineString):
        return shapely.get_coordinates(shapely.line_interpolate_point(shape, shares, normalized=True))
    first, last = np.reshape(shape.bounds, (2, 2))
    grid = first + np.stack(np.meshgrid(shares, shares), -1).reshape(-1, 2) * (last - first)
    inside = grid[shapely.contains_xy(shape, grid)] if shape.area else grid[:0]
    return inside if len(inside) else shapely.get_coordinates(shape.point_on_surface())
