"""Finding which outlines of two reviewers mark the same thing, although each may have drawn their own."""

from collections.abc import Sequence

import shapely

from napari_mvh.regions.roi import Roi

_LEAST_SHARED = 0.25
"""The share of the smaller outline that must lie in the other."""
_REACH_PX = 10


def pairs_of(mine: Sequence[Roi], theirs: Sequence[Roi]) -> list[tuple[Roi | None, Roi | None]]:
    """Pair outlines of one kind, the most alike first. An outline that has no partner is paired with None."""
    my_areas, their_areas = ([_footprint(roi) for roi in rois] for rois in (mine, theirs))
    tree = shapely.STRtree(my_areas)
    candidates = []
    for other, area in enumerate(their_areas):
        for own in tree.query(area).tolist():
            shared = _shared_area(my_areas[own], area) if _kind(mine[own]) == _kind(theirs[other]) else 0
            if shared and shared >= _LEAST_SHARED * min(my_areas[own].area, area.area):
                likeness = round(shared / (my_areas[own].area + area.area - shared), 2)
                unlike = (mine[own].class_name != theirs[other].class_name, mine[own].state != theirs[other].state)
                candidates.append((-likeness, unlike, own, other))
    partners: dict[int, Roi] = {}
    unpaired = dict(enumerate(theirs))
    for *_, own, other in sorted(candidates):
        if own not in partners and other in unpaired:
            partners[own] = unpaired.pop(other)
    return [*((roi, partners.get(own)) for own, roi in enumerate(mine)), *((None, roi) for roi in unpaired.values())]


def _shared_area(one: shapely.Geometry, other: shapely.Geometry) -> float:
    """Most outlines come back as they were sent, and comparing vertices is far quicker than intersecting."""
    return float(one.area if one.equals_exact(other, 0.01) else one.intersection(other).area)


def _footprint(roi: Roi) -> shapely.Geometry:
    return roi.outline if roi.is_area else roi.outline.convex_hull.buffer(_REACH_PX)


def _kind(roi: Roi) -> tuple[bool, ...]:
    return roi.is_area, roi.is_ruler, roi.is_arrow, roi.is_count
