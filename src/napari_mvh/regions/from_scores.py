"""Groups high-scoring tiles into regions, and outlines them."""

from dataclasses import dataclass

import numpy as np
import scipy
import shapely

from napari_mvh.arrays import Floats, Integers
from napari_mvh.regions.polygons import Area, clean

_REACH = 1.02
"""Tiles up to this far apart, in tiles, count as touching. The excess over 1 allows for other tools' rounding."""
_CORNER = 0.98
"""Tiles that are more than this far apart along both axes touch only at a corner, which does not join them."""


@dataclass(frozen=True)
class TileRegion:
    """A group of tiles that reach a threshold, and that share edges or overlap."""

    rows: Integers
    peak_row: int
    peak_score: float

    @property
    def rank(self) -> tuple[float, int, int]:
        """A key that sorts the best first. If the peaks are equal to six decimals, the larger region comes first."""
        return -round(self.peak_score, 6), -len(self.rows), self.peak_row


def find_tile_regions(positions: Floats, scores: Floats, threshold: float) -> list[TileRegion]:
    """Group the tiles at or above the threshold into regions, the one with the highest peak first.

    `positions` is each tile's (column, row), which need not be whole numbers.
    """
    hot = np.flatnonzero(scores >= threshold)
    if not len(hot):
        return []
    places = positions[hot]
    is_off_grid = (places % 1).any()
    groups = _groups_off_grid(places) if is_off_grid else _groups_on_grid(places.astype(int))
    order = np.argsort(groups, kind="stable")
    regions = []
    for members in np.split(hot[order], np.flatnonzero(np.diff(groups[order])) + 1):
        peak = int(members[scores[members].argmax()])
        regions.append(TileRegion(members, peak, float(scores[peak])))
    return sorted(regions, key=lambda region: region.rank)


def _groups_on_grid(cells: Integers) -> Integers:
    columns, rows = (_without_gaps(along) for along in cells.T)
    mask = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    mask[rows, columns] = True
    return scipy.ndimage.label(mask)[0][rows, columns]


def _groups_off_grid(positions: Floats) -> Integers:
    pairs = scipy.spatial.KDTree(positions).query_pairs(_REACH, p=np.inf, output_type="ndarray")
    at_corners = (np.abs(positions[pairs[:, 0]] - positions[pairs[:, 1]]) > _CORNER).all(1)
    joined = pairs[~at_corners].T
    links = scipy.sparse.coo_array((np.ones(joined.shape[1], bool), tuple(joined)), shape=(len(positions),) * 2)
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _without_gaps(positions: Integers) -> Integers:
    """Shorten every empty stretch to one cell, so that distant tiles need no huge mask."""
    distinct, index = np.unique(positions, return_inverse=True)
    return np.r_[0, np.minimum(np.diff(distinct), 2).cumsum()][index]


def outline(coords: Integers, tile_size: tuple[int, int] | Integers, slide_size: tuple[int, int] | None) -> Area:
    """Outline the tiles with these top-left corners, up to the slide's edge. They have one size, or a size each."""
    ends = coords + tile_size if slide_size is None else np.minimum(coords + tile_size, slide_size)
    # Runs along a row become one box each, which makes a large lesion's union many times faster.
    same_row = coords[1:, 1] == coords[:-1, 1]
    touching = (coords[1:, 0] == ends[:-1, 0]) & (ends[1:, 1] == ends[:-1, 1])
    breaks = ~(same_row & touching)
    first = np.r_[True, breaks]
    last = np.r_[breaks, True]
    return clean(shapely.union_all(shapely.box(*coords[first].T, *ends[last].T)).simplify(0))
