"""Finds the local peaks of a slide's tile scores, which are the detections that FROC counts."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from napari_mvh.arrays import Floats, Integers

_REACH_TILES = 1.05
"""This is a little over one tile, because rounded coordinates leave gaps of a pixel between neighbours."""


def local_peaks(positions: Floats, scores: Floats) -> Integers:
    """Return the rows of the tiles that no touching or overlapping tile outscores, best first.

    `positions` is each tile's (column, row), which need not be whole numbers. Neighbours with equal scores form a
    plateau. A plateau that no neighbour outscores gives one peak, at its most central tile.
    """
    if not len(scores):
        return np.zeros(0, int)
    one, other = KDTree(positions).query_pairs(_REACH_TILES, p=np.inf, output_type="ndarray").T
    level = scores[one] == scores[other]
    links = sparse.coo_array((np.ones(level.sum(), bool), (one[level], other[level])), shape=(len(scores),) * 2)
    count, plateaus = sparse.csgraph.connected_components(links, directed=False)
    is_peak = np.ones(count, bool)
    outscored = np.where(scores[one] < scores[other], one, other)[~level]
    is_peak[plateaus[outscored]] = False
    rows = _most_central(positions, plateaus)[is_peak]
    return rows[np.lexsort((*positions[rows].T, -scores[rows]))]


def _most_central(positions: Floats, groups: Integers) -> Integers:
    """Return the row nearest to each group's centre. Position breaks ties, so the tiles' order does not matter."""
    centres = np.column_stack([np.bincount(groups, along) for along in positions.T]) / np.bincount(groups)[:, None]
    distances = np.linalg.norm(positions - centres[groups], axis=1).round(6)
    order = np.lexsort((*positions.T, distances, groups))
    return order[np.r_[True, np.diff(groups[order]) > 0]]
