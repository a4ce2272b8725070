"""Fitting one piece of tissue to another section, from coarse to fine, and weighing the evidence for the fit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from napari_mvh.arrays import Floats, Mask
from napari_mvh.progress import raise_if_cancelled
from napari_mvh.slides.alignment.bending import Blocks, Warp
from napari_mvh.slides.alignment.search import likely_poses
from napari_mvh.slides.alignment.section import Piece, Section

_SEARCH_CELLS = 28
"""A piece is searched for at about this many cells across. Each later level has twice the cells of the one before."""
_KEPT_BY_LEVEL = (3, 1, 1, 1)
_MAX_SEARCH_CELLS = 200
_LEAST_SEARCH_CELLS = 5
_LEAST_AGREEMENT = 0.3
"""A part disagrees if it looks less alike than this share of what the piece's better parts do."""


class Fit(NamedTuple):
    warp: Warp
    evidence: float
    """A sum of z-scores, which is about 4 for the best fit that a search finds on unrelated tissue."""


class PieceFitter:
    def __init__(self, piece: Piece, source: Section, target: Section) -> None:
        self.piece = piece
        self._source = source
        self._target = target
        # If the target holds only a part of this piece, that part sets the scale.
        side_um = max(min(piece.side_um, target.whole.side_um), piece.side_um / 3)
        finest_um = max(source.cell_um, target.cell_um)
        first_um = max(_standard(side_um / _SEARCH_CELLS), finest_um)
        cells_um = [cell for level in range(len(_KEPT_BY_LEVEL)) if (cell := first_um / 2**level) >= finest_um]
        self._levels = [Blocks(source.features(cell).around(piece), target.features(cell)) for cell in cells_um]
        widest_um = max(math.sqrt(target.size_um.prod()), *np.ptp(piece.points, axis=0))
        self._search_um = max(first_um, _standard(widest_um / _MAX_SEARCH_CELLS))

    def search(self, scale: float) -> list[Floats]:
        """Return the likely poses, plain and mirrored. A piece that is too small to search for has none."""
        if self.piece.side_um < _LEAST_SEARCH_CELLS * self._search_um:
            return []
        rasters = self._source.features(self._search_um), self._target.features(self._search_um)
        return [pose for side in (1, -1) for pose in likely_poses(self.piece, *rasters, scale * np.array([side, 1]))]

    def bent(self, poses: Sequence[Floats]) -> Fit:
        """Return the best fit that starts from one of the poses.

        Bending makes any two round nodes look somewhat alike. So if both plain and mirrored poses are given, the side
        that loses shows what chance achieves with this very tissue, and the winner's lead counts as evidence.
        """
        sides = [[pose for pose in poses if (np.linalg.det(pose[:, :2]) > 0) == is_plain] for is_plain in (True, False)]
        fits = [self._refined(side) for side in sides if side]
        best, *decoys = sorted(fits, key=lambda fit: -sum(blocks.score(fit.warp) for blocks in self._levels))
        if not decoys:
            return best
        leads = [(blocks.agreement(best.warp) - blocks.agreement(decoys[0].warp)).sum(1) for blocks in self._levels]
        return Fit(best.warp, best.evidence + _z_score(leads))

    def by_outline(self, poses: Sequence[Floats]) -> tuple[Warp, float]:
        """Turn and shift the piece, without bending, for the most overlap. Also return the Dice coefficient."""
        solid = self._target.solid_share(max(self.piece.step_um / 3, self._target.cell_um))
        centre = self.piece.points.mean(0)
        points = np.c_[self.piece.points, np.ones(len(self.piece.points))]
        radius_um = np.linalg.norm(self.piece.points - centre, axis=1).max() + 1

        def moved(move: Floats, pose: Floats) -> Floats:
            cos, sin = math.cos(move[2] / radius_um), math.sin(move[2] / radius_um)
            linear = pose[:, :2] @ np.array([[cos, -sin], [sin, cos]])
            return np.c_[linear, pose @ (*centre, 1) + move[:2] - linear @ centre]

        def loss(move: Floats, pose: Floats) -> float:
            return -float(solid.at((points @ moved(move, pose).T)[None]).mean())

        options = {"initial_simplex": np.eye(4)[:, 1:] * self.piece.side_um / 10, "xatol": 10}
        found = []
        for pose in poses:
            best = minimize(loss, np.zeros(3), (pose,), "Nelder-Mead", options=options)
            area_um2 = self._target.area_touched(points @ moved(best.x, pose).T)
            found.append((-2 * best.fun / (1 + area_um2 / self.piece.side_um**2), moved(best.x, pose)))
        overlap, pose = max(found, key=lambda pair: pair[0])
        return Warp.straight(pose, self.piece.points), overlap

    def agreeing(self, warp: Warp) -> Mask:
        """Mark the piece's points around which the two sections look alike."""
        alike = np.zeros(len(self.piece.points))
        for blocks in self._levels[1:3] or self._levels:
            nearness = np.exp(-0.5 * (cdist(self.piece.points, blocks.centres) / (self.piece.side_um / 10)) ** 2)
            alike += nearness @ blocks.agreement(warp).sum(1) / (nearness @ blocks.content.sum(1) + 1e-9)
        return alike > _LEAST_AGREEMENT * np.percentile(alike, 80)

    def _refined(self, poses: Sequence[Floats]) -> Fit:
        """Bend the piece level by level. A level's nuclei count as evidence as they lay before it was fitted."""
        paths = [[Warp.straight(pose, self.piece.points)] for pose in poses]
        for blocks, kept in zip(self._levels, _KEPT_BY_LEVEL, strict=False):
            raise_if_cancelled()
            paths = [[*path, blocks.fit(path[-1])] for path in paths]
            paths = sorted(paths, key=lambda path: -blocks.score(path[-1]))[:kept]
        nuclei = [blocks.agreement(warp)[:, 1] for blocks, warp in zip(self._levels, paths[0], strict=False)]
        return Fit(paths[0][-1], _z_score(nuclei))


def _z_score(by_level: Sequence[Floats]) -> float:
    """Test whether the blocks' values are above zero. Each level counts the same, however many blocks it has."""
    return sum(float(values.sum() / np.sqrt((values**2).sum() + 0.01)) for values in by_level) / len(by_level) ** 0.5


def _standard(cell_um: float) -> float:
    """Round a cell size to one of a few, so that pieces of similar size share their pictures."""
    octaves, is_between = divmod(round(2 * math.log2(cell_um / 10)), 2)
    return 10 * 2.0**octaves * (1.4 if is_between else 1)
