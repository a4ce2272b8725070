"""Finding outlines that lie so close that they may be one deposit, cut by a crack, a fold or a scene's border."""

from collections.abc import Sequence

import numpy as np
import scipy
import shapely

from napari_mvh.arrays import Floats, Integers
from napari_mvh.regions.extent import longest_span
from napari_mvh.slides.tissue.tissue_map import TissueMap

_WIDEST_GAP_UM = 1000
"""This is wider than the gap that we leave between a slide's scenes."""
_MOST_TISSUE_UM = 200
"""A fold hides about this much. With more tissue between them, two outlines are separate deposits."""
_SAMPLES = 20
_SPECK_UM = 100
_FEW_SPECKS = 50


def largest_group_mm(
    areas: Sequence[shapely.Geometry], pixel_um: tuple[float, float], tissue: TissueMap | None
) -> float:
    """Return the diameter of the largest deposit that there would be if close outlines were joined."""
    parts = shapely.transform(shapely.get_parts(areas), lambda points: points * pixel_um)
    parts = parts[~shapely.is_empty(parts)]
    first, second = _neighbours(parts, _MOST_TISSUE_UM if tissue is None else _WIDEST_GAP_UM).T
    if not len(first):
        return 0.0
    ends = shapely.get_coordinates(shapely.shortest_line(parts[first], parts[second])).reshape(-1, 2, 2)
    gaps = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    is_close = gaps * (1 if tissue is None else _tissue_shares(ends / pixel_um, tissue)) <= _MOST_TISSUE_UM
    links = scipy.sparse.coo_array((np.ones(is_close.sum()), (first[is_close], second[is_close])), (len(parts),) * 2)
    _, groups = scipy.sparse.csgraph.connected_components(links, directed=False)
    order = np.argsort(groups)
    at_most = _diagonals(shapely.multipolygons(parts[order], indices=groups[order])) * (np.bincount(groups) > 1)
    largest = 0.0
    for group in np.argsort(-at_most):
        if at_most[group] <= largest:
            break
        largest = max(largest, _joined_um(parts[groups == group]))
    return largest / 1000


def _neighbours(parts: np.ndarray, reach: float) -> Integers:
    """Return the indices of the pairs of parts that lie within reach of each other.

    A stain may show thousands of single cells, which would make millions of pairs. Such specks are paired only with
    the specks next to them, through which they are joined to the others.
    """
    is_speck = _diagonals(parts) < _SPECK_UM
    is_speck &= is_speck.sum() > _FEW_SPECKS
    specks, others = np.flatnonzero(is_speck), np.flatnonzero(~is_speck)
    asked, found = shapely.STRtree(parts).query(parts[others], "dwithin", distance=reach)
    pairs = np.c_[others[asked], found]
    if len(specks):
        # QJ shakes the points slightly, so that those which coincide or lie on one line are triangulated too.
        centres = shapely.get_coordinates(shapely.centroid(parts[specks]))
        triangles = specks[scipy.spatial.Delaunay(centres, qhull_options="QJ0.001").simplices]
        sides = triangles[:, [(0, 1), (1, 2), (2, 0)]].reshape(-1, 2)
        pairs = np.r_[pairs, sides]
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    return pairs[shapely.dwithin(parts[pairs[:, 0]], parts[pairs[:, 1]], reach)]


def _diagonals(areas: np.ndarray) -> Floats:
    boxes = shapely.bounds(areas)
    return np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T)


def _tissue_shares(lines: Floats, tissue: TissueMap) -> Floats:
    """Return how much of each line lies on tissue. A line is given by its two ends, in pixels."""
    steps = (np.arange(_SAMPLES) + 0.5)[:, None] / _SAMPLES
    points = lines[:, :1] + steps * (lines[:, 1:] - lines[:, :1])
    cells = np.clip(points // tissue.cell_size, 0, np.subtract(tissue.tissue.shape[::-1], 1)).astype(int)
    return tissue.tissue[cells[..., 1], cells[..., 0]].mean(1)


def _joined_um(parts: Sequence[shapely.Geometry]) -> float:
    """The gaps were not there before the section was cut, so the parts' own diameters limit the whole."""
    whole = _diameter(shapely.multipolygons(parts).convex_hull)
    summed = 0.0
    for part in parts:
        if (summed := summed + _diameter(part)) >= whole:
            break
    return min(whole, summed)


def _diameter(area: shapely.Geometry) -> float:
    span = longest_span(area, (1, 1))
    return 0.0 if span is None else span.length_um
