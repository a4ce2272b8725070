"""Choosing which tiles to analyse next, so that an early answer is as good as it can be."""

import numpy as np
import scipy

from napari_mvh.arrays import Floats, Integers, Mask

_LATTICE_SHARE = 8
"""One tile in this many is on the lattice."""
_NEIGHBOUR_RADIUS = 2.3
_EVIDENCE_RANGE = (-2.0, 5.0)
"""The range is asymmetric: a clear tile beside a lesion is common, but a suspicious tile in clear tissue is not."""
_FIRST_ROUND_TILES = 96
_MIN_ROUND_TILES = 32
_ROUNDS_PER_SLIDE = 200


class TileOrder:
    """Chooses the tiles to embed next.

    It starts with a lattice over all the tissue, from coarse to fine, and goes on with the viewport and the
    surroundings of suspicious tiles. The rest follows in raster order, which is fastest to read, `fill_tiles` at a
    time. With `spread`, which suits a run that will stop early, the rest is spread evenly instead.
    """

    def __init__(self, cells: Integers, *, spread: bool = False, fill_tiles: int = 256) -> None:
        self._cells = cells - cells.min(0)
        self._tree = scipy.spatial.KDTree(self._cells)
        self._spread = spread
        self._fill_tiles = fill_tiles
        self._priority = np.zeros(len(cells))
        self._round_tiles = max(_MIN_ROUND_TILES, len(cells) // _ROUNDS_PER_SLIDE)
        x, y = self._cells.T
        # Each remainder selects a nearly hexagonal lattice. They are ranked in the order that best fills the gaps.
        self._lattice = np.array([0, 4, 2, 6, 1, 5, 3, 7])[(x + 3 * y) % _LATTICE_SHARE]
        self._even_order = np.lexsort((_coarse_to_fine(x // 4, y // 2), self._lattice))

    def observe(self, rows: Integers, evidence: Floats) -> None:
        """Raise or lower the priority of the tiles around `rows`, by those tiles' log-odds of a finding."""
        near = scipy.spatial.KDTree(self._cells[rows]).sparse_distance_matrix(
            self._tree, _NEIGHBOUR_RADIUS, output_type="ndarray"
        )
        near = near[near["v"] > 0]
        np.add.at(self._priority, near["j"], evidence.clip(*_EVIDENCE_RANGE)[near["i"]] / near["v"] ** 2)

    def next_rows(self, seen: Mask, in_view: Mask | None = None) -> Integers:
        evenly = self._even_order[~seen[self._even_order]]
        lattice = evenly[self._lattice[evenly] == 0]
        if not seen.any():
            return np.sort((lattice if len(lattice) else evenly)[:_FIRST_ROUND_TILES])
        zoomed_in = in_view is not None and is_zoomed_in(in_view)
        viewed = evenly[in_view[evenly]][: self._round_tiles] if in_view is not None and zoomed_in else evenly[:0]
        if len(lattice):
            return np.union1d(lattice[: 2 * self._round_tiles], viewed)
        promising = np.flatnonzero(~seen & (self._priority > 0))
        best = promising[np.argsort(-self._priority[promising], kind="stable")][: self._round_tiles]
        if len(best) + len(viewed) >= _MIN_ROUND_TILES // 4:
            return np.r_[viewed, best[~np.isin(best, viewed)]]
        rest = evenly[: self._round_tiles] if self._spread else np.flatnonzero(~seen)[: self._fill_tiles]
        first = np.union1d(best, viewed)
        return np.r_[first, rest[~np.isin(rest, first)]]


def is_zoomed_in(in_view: Mask) -> bool:
    """Tell whether the view is small enough to show what the user is interested in."""
    return bool(in_view.mean() < 0.25)


def _coarse_to_fine(x: Integers, y: Integers) -> Integers:
    """Rank points by an ordered-dither matrix, so that the first n of them are evenly spread for any n."""
    ranks = np.zeros_like(x)
    for bit in range(8):
        ranks = ranks * 4 + 2 * ((x ^ y) >> bit & 1) + (y >> bit & 1)
    return ranks
