"""Applies a click or a stroke of one of the outline tools to ROIs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from napari_mvh.regions.polygons import clean
from napari_mvh.regions.roi import COUNT_CLASS, COUNT_COLOUR, Roi, joined_area

_CUT_WIDTH_PX = 1
"""A cut leaves a gap of this width, because outlines that share a border count as one deposit."""
_SMALLEST_REMNANT = 0.02
"""A piece that the eraser leaves is dropped if its area is under this share of the eraser's squared radius."""


class Change(NamedTuple):
    removed: Sequence[Roi] = ()
    added: Sequence[Roi] = ()


def roi_at(rois: Sequence[Roi], click: shapely.Point, reach_px: float) -> Roi | None:
    """Return the ROI that a click means: the one whose line is nearest, if within reach, or the smallest around it."""
    near = list(compress(rois, shapely.dwithin([roi.drawn for roi in rois], click, reach_px)))
    to_line = [(roi.outline.boundary if roi.is_area else roi.drawn).distance(click) for roi in near]
    ranks = [(min(distance, reach_px), roi.outline.area) for distance, roi in zip(to_line, near, strict=True)]
    return near[ranks.index(min(ranks))] if near else None


def painted(rois: Sequence[Roi], paint: Roi) -> Change:
    """Merge a new area with the ROIs of its class that it touches. If it touches none, it becomes an ROI."""
    touched = [roi for roi in _touched_by(rois, paint.outline) if roi.class_name == paint.class_name]
    outline = clean(joined_area(touched) | paint.outline)
    return Change(touched, [_combined(touched, outline) if touched else replace(paint, outline=outline)])


def counted(
    rois: Sequence[Roi], click: shapely.Point, reach_px: float, place_of: Callable[[shapely.Point], object]
) -> Change:
    """Remove the mark under a click. If there is none, add one to the count that was begun in the same place."""
    counts = [roi for roi in rois if roi.is_count and roi.state != "rejected"]
    nearest = min(counts, key=lambda roi: roi.outline.distance(click), default=None)
    if nearest is not None and nearest.outline.dwithin(click, reach_px):
        marks = shapely.get_parts(nearest.outline)
        left = np.delete(marks, shapely.distance(marks, click).argmin())
        return Change([nearest], [nearest.redrawn(shapely.multipoints(left))] if len(left) else [])
    for count in counts:
        marks = shapely.get_parts(count.outline)
        if place_of(marks[0]) == place_of(click):
            return Change([count], [count.redrawn(shapely.multipoints(np.append(marks, click)))])
    return Change([], [Roi(shapely.MultiPoint([click]), COUNT_CLASS, colour=COUNT_COLOUR, state="accepted")])


def erased(rois: Sequence[Roi], stroke: shapely.Geometry, radius_px: float) -> Change:
    """Erase the stroke from the ROIs. They keep their review state, since the eraser may graze an unchecked one."""
    rubbed = stroke.buffer(radius_px, 4)
    touched = _touched_by(rois, rubbed)
    added = []
    for roi in touched:
        left = [part for part in _parts(roi.outline - rubbed) if part.area > _SMALLEST_REMNANT * radius_px**2]
        added += _as_pieces(roi.redrawn(roi.outline), left)
    return Change(touched, added)


def split(rois: Sequence[Roi], stroke: shapely.Geometry) -> Change:
    """Split the ROIs that the stroke crosses from side to side. The pieces keep the ROI's review state."""
    cut = stroke.buffer(_CUT_WIDTH_PX / 2, 1)
    pieces = [(roi, _parts(roi.outline - cut)) for roi in _touched_by(rois, cut)]
    severed = [(roi, parts) for roi, parts in pieces if len(parts) > len(_parts(roi.outline))]
    added = [piece for roi, parts in severed for piece in _as_pieces(roi.redrawn(roi.outline), parts)]
    return Change([roi for roi, _ in severed], added)


def merged(rois: Sequence[Roi], stroke: shapely.Geometry, radius_px: float) -> Change:
    """Join the ROIs that the stroke touches, with bridges along it. Only ROIs of the first one's class are joined."""
    line = stroke.buffer(radius_px, 2)
    start = shapely.Point(shapely.get_coordinates(stroke)[0])
    touched = sorted(_touched_by(rois, line), key=lambda roi: roi.outline.distance(start))
    touched = [roi for roi in touched if roi.class_name == touched[0].class_name]
    if len(touched) < 2:
        return Change()
    area = joined_area(touched)
    # Only the parts of the line between two ROIs are kept, because its loose ends would lengthen the deposit.
    bridges = [part for part in _parts(line - area) if sum(part.dwithin(roi.outline, 0.1) for roi in touched) > 1]
    outline = clean(shapely.union_all([area, *(part.buffer(0.1, 1) for part in bridges)]))
    return Change(touched, [_combined(touched, outline)])


def _touched_by(rois: Sequence[Roi], area: shapely.Geometry) -> list[Roi]:
    touched = compress(rois, shapely.intersects([roi.outline for roi in rois], area))
    return [roi for roi in touched if roi.is_area and roi.state != "rejected"]


def _parts(area: shapely.Geometry) -> list[shapely.Polygon]:
    return [part for part in shapely.get_parts(clean(area)) if not part.is_empty]


def _combined(rois: Sequence[Roi], outline: shapely.Geometry) -> Roi:
    largest = max(rois, key=lambda roi: roi.outline.area)
    comment = "; ".join(dict.fromkeys(roi.comment for roi in rois if roi.comment))
    return replace(largest.redrawn(outline), state="accepted", comment=comment)


def _as_pieces(roi: Roi, parts: Sequence[shapely.Polygon]) -> list[Roi]:
    """Make an ROI of each part. The largest keeps the ID by which other programs know the ROI."""
    by_size = sorted(parts, key=lambda part: -part.area)
    return [replace(roi, outline=part, given_id="" if place else roi.given_id) for place, part in enumerate(by_size)]
