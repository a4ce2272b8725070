"""Which tiles to analyse next, so that an early answer is as good as it can be."""

import numpy as np
import scipy

from napari_mvh.arrays import Floats, Integers, Mask

_LATTICE_SHARE = 8
"""One tile in this many is on the lattice."""
_REACH = 2.3
_EVIDENCE_RANGE = (-2.0, 5.0)
"""Lopsided, because a clear tile beside a lesion is ordinary, and a suspicious tile in clear tissue is not."""
_FIRST_ROUND_TILES = 96
_MIN_ROUND_TILES = 32
_ROUNDS_PER_SLIDE = 200


class TileOrder:
    """Chooses the tiles to embed next.

    First a lattice over all the tissue, coarse to fine. Then the viewport and the surroundings of suspicious tiles.

    Then the rest: in raster order, which reads fastest, or with `spread` evenly, for a run that will stop early.
    It comes `fill_tiles` at a time.
    """

    def __init__(self, cells: Integers, *, spread: bool = False, fill_tiles: int = 256) -> None:
        self._cells = cells - cells.min(0)
        self._tree = scipy.spatial.KDTree(self._cells)
        self._spread = spread
        self._fill_tiles = fill_tiles
        self._promise = np.zeros(len(cells))
        self._round_tiles = max(_MIN_ROUND_TILES, len(cells) // _ROUNDS_PER_SLIDE)
        x, y = self._cells.T
        # Each remainder is a near-hexagonal lattice; they are taken in the order that best fills the gaps.
        self._lattice = np.array([0, 4, 2, 6, 1, 5, 3, 7])[(x + 3 * y) % _LATTICE_SHARE]
        self._even_order = np.lexsort((_coarse_to_fine(x // 4, y // 2), self._lattice))

    def observe(self, rows: Integers, evidence: Floats) -> None:
        """Let these tiles' log-odds of a finding raise or lower the promise of the tiles around them."""
        near = scipy.spatial.KDTree(self._cells[rows]).sparse_distance_matrix(self._tree, _REACH, output_type="ndarray")
        near = near[near["v"] > 0]
        np.add.at(self._promise, near["j"], evidence.clip(*_EVIDENCE_RANGE)[near["i"]] / near["v"] ** 2)

    def next_rows(self, seen: Mask, in_view: Mask | None = None) -> Integers:
        evenly = self._even_order[~seen[self._even_order]]
        lattice = evenly[self._lattice[evenly] == 0]
        if not seen.any():
            return np.sort((lattice if len(lattice) else evenly)[:_FIRST_ROUND_TILES])
        zoomed_in = in_view is not None and is_zoomed_in(in_view)
        viewed = evenly[in_view[evenly]][: self._round_tiles] if in_view is not None and zoomed_in else evenly[:0]
        if len(lattice):
            return np.union1d(lattice[: 2 * self._round_tiles], viewed)
        promising = np.flatnonzero(~seen & (self._promise > 0))
        best = promising[np.argsort(-self._promise[promising], kind="stable")][: self._round_tiles]
        if len(best) + len(viewed) >= _MIN_ROUND_TILES // 4:
            return np.r_[viewed, best[~np.isin(best, viewed)]]
        rest = evenly[: self._round_tiles] if self._spread else np.flatnonzero(~seen)[: self._fill_tiles]
        first = np.union1d(best, viewed)
        return np.r_[first, rest[~np.isin(rest, first)]]


def is_zoomed_in(in_view: Mask) -> bool:
    """A view of most of the slide says nothing about where the user's interest lies."""
    return bool(in_view.mean() < 0.25)


def _coarse_to_fine(x: Integers, y: Integers) -> Integers:
    """Ranks in an ordered-dither matrix: any leading share of them is spread evenly."""
    ranks = np.zeros_like(x)
    for bit in range(8):
        ranks = ranks * 4 + 2 * ((x ^ y) >> bit & 1) + (y >> bit & 1)
    return ranks
