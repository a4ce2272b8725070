"""Finding outlines that lie so close that they may be one deposit, cut by a crack, a fold or a scene's border."""

from collections.abc import Sequence

import numpy as np
import scipy
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.regions.extent import longest_span
from napari_mvh.slides.tissue.tissue_map import TissueMap

_WIDEST_GAP_UM = 1000
"""This is wider than the gap that we leave between a slide's scenes."""
_MOST_TISSUE_UM = 200
"""A fold hides about this much. With more tissue between them, two outlines are separate deposits."""
_SAMPLES = 20


def largest_group_mm(
    areas: Sequence[shapely.Geometry], pixel_um: tuple[float, float], tissue: TissueMap | None
) -> float:
    """Return the diameter of the largest deposit that there would be if close outlines were joined."""
    parts = shapely.transform(shapely.get_parts(areas), lambda points: points * pixel_um)
    reach = _MOST_TISSUE_UM if tissue is None else _WIDEST_GAP_UM
    first, second = shapely.STRtree(parts).query(parts, "dwithin", distance=reach)
    first, second = first[first < second], second[first < second]
    if not len(first):
        return 0.0
    ends = shapely.get_coordinates(shapely.shortest_line(parts[first], parts[second])).reshape(-1, 2, 2)
    gaps = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    is_close = gaps * (1 if tissue is None else _tissue_shares(ends / pixel_um, tissue)) <= _MOST_TISSUE_UM
    links = scipy.sparse.coo_array((np.ones(is_close.sum()), (first[is_close], second[is_close])), (len(parts),) * 2)
    _, groups = scipy.sparse.csgraph.connected_components(links, directed=False)
    return max((_joined_um(parts[groups == group]) for group in np.unique(groups[first[is_close]])), default=0) / 1000


def _tissue_shares(lines: Floats, tissue: TissueMap) -> Floats:
    """Return how much of each line lies on tissue. A line is given by its two ends, in pixels."""
    steps = (np.arange(_SAMPLES) + 0.5)[:, None] / _SAMPLES
    points = lines[:, :1] + steps * (lines[:, 1:] - lines[:, :1])
    cells = np.clip(points // tissue.cell_size, 0, np.subtract(tissue.tissue.shape[::-1], 1)).astype(int)
    return tissue.tissue[cells[..., 1], cells[..., 0]].mean(1)


def _joined_um(parts: Sequence[shapely.Geometry]) -> float:
    """The gaps were not there before the section was cut, so the parts' own diameters limit the whole."""
    spans = [longest_span(area, (1, 1)) for area in (shapely.multipolygons(parts).convex_hull, *parts)]
    whole, *own = (span.length_um for span in spans if span is not None)
    return min(whole, sum(own))
