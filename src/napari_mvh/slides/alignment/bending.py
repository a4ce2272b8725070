"""Bending a piece of tissue until it fits another section, by matching small blocks of it.

Each block is tried at every small shift. A smooth warp is then fitted to all the blocks' scores at once, so a block on
a straight edge holds the warp in one direction only, and a block that matches nowhere does not hold it at all.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist

from napari_mvh.arrays import Floats
from napari_mvh.slides.alignment.section import Raster

_BLOCK_CELLS = 8
_SHIFT_CELLS = 3
_SHIFTS = np.stack(np.meshgrid(*[np.arange(-_SHIFT_CELLS, _SHIFT_CELLS + 1.0)] * 2), -1).reshape(-1, 2)
_LOG_ODDS = 4.0
"""How much a perfect correlation of a block's outline, or of its nuclei, speaks for a shift."""
_FLAT = 0.1 * _BLOCK_CELLS**2
"""A block with a smaller sum of squares shows nothing, and its correlation is damped."""
_SCALE, _SHEAR, _TURN = 0.06, 0.025, 0.15
"""How much two sections usually differ in size and in proportions, and the radians by which a pose may be off."""
_AFFINE_WEIGHTS = 6
_INVERSE_STEPS = 12
_BENDS = ((1.0, 0.04, 8), (0.3, 0.012, 32))
"""Wide and narrow bends: their width and usual size as shares of the piece's radius, and how many there are."""


@dataclass(frozen=True)
class Warp:
    """A pose, after an affine correction and a sum of Gaussian bumps. Every weight has a standard normal prior."""

    pose: Floats
    centre: Floats
    radius_um: float
    anchors: Floats
    weights: Floats

    @classmethod
    def straight(cls, pose: Floats, points: Floats) -> "Warp":
        centre = points.mean(0)
        radius_um = 1.5 * math.sqrt(((points - centre) ** 2).sum(1).mean())
        anchors = _spread_out(points, max(count for *_, count in _BENDS))
        return cls(pose, centre, radius_um, anchors, np.zeros(_AFFINE_WEIGHTS + 2 * sum(count for *_, count in _BENDS)))

    def __call__(self, points: Floats) -> Floats:
        return (points + self.basis(points) @ self.weights) @ self.pose[:, :2].T + self.pose[:, 2]

    def inverse(self, points: Floats) -> Floats:
        undo = np.linalg.inv(self.pose_of(self.anchors)[:, :2]).T
        found = np.broadcast_to(self.centre, points.shape)
        for _ in range(_INVERSE_STEPS):
            found = found + (points - self(found)) @ undo
        return found

    def basis(self, points: Floats) -> Floats:
        """Return how far each weight moves each point, shaped (points, 2, weights)."""
        x, y = (points - self.centre).T
        squared = cdist(points, self.anchors, "sqeuclidean") / self.radius_um**2
        bumps = [size * np.exp(-squared[:, :count] / (2 * width**2)) for width, size, count in _BENDS]
        bends, shift = self.radius_um * np.hstack(bumps), np.full_like(x, self.radius_um)
        # The weights shift along x and y, turn, scale, shear in two ways, and bend along x and y.
        along_x = np.column_stack([shift, 0 * x, -_TURN * y, _SCALE * x, _SHEAR * x, _SHEAR * y, bends, 0 * bends])
        along_y = np.column_stack([0 * x, shift, _TURN * x, _SCALE * y, -_SHEAR * y, _SHEAR * x, 0 * bends, bends])
        return np.stack([along_x, along_y], 1)

    def pose_of(self, points: Floats) -> Floats:
        """Return the affine matrix that is most like the warp at these points."""
        around = (points[:, None] + 0.1 * self.radius_um * np.array([(1, 0), (0, 1), (-1, -1)])).reshape(-1, 2)
        return np.linalg.lstsq(np.c_[around, np.ones(len(around))], self(around))[0].T

    @property
    def strain(self) -> float:
        """How unlikely this much bending is, as a negative log probability."""
        return float(self.weights @ self.weights / 2)


class Blocks:
    """A piece's features at one scale, cut into blocks."""

    def __init__(self, piece: Raster, target: Raster) -> None:
        self._target = target
        self._cell_um = piece.cell_um
        padding = [(0, -side % _BLOCK_CELLS) for side in piece.values.shape[:2]]
        padded = np.pad(piece.values, [*padding, (0, 0)])
        blocks = sliding_window_view(padded, (_BLOCK_CELLS,) * 2, (0, 1))[::_BLOCK_CELLS, ::_BLOCK_CELLS]
        rows, columns = np.nonzero((blocks**2).sum((2, 3, 4)) > _FLAT)
        self._values = blocks[rows, columns].reshape(-1, 2, _BLOCK_CELLS**2)
        self.centres = piece.corner + (np.c_[columns, rows] + 0.5) * _BLOCK_CELLS * piece.cell_um

    def fit(self, warp: Warp) -> Warp:
        for slack_cells in (1.5, 1) if len(self.centres) else ():
            warp = self._improved(warp, slack_cells)
        return warp

    def _improved(self, warp: Warp, slack_cells: float) -> Warp:
        """Fit the warp to the blocks' scores. A block may stay about `slack_cells` away from its best shift."""
        likelihoods = np.exp(_LOG_ODDS * self._correlations(warp, _SHIFT_CELLS).sum(1))
        basis = warp.basis(self.centres) / self._cell_um
        flat = basis.reshape(-1, len(warp.weights))
        weights = warp.weights
        for _ in range(3):
            gaps = _SHIFTS - (basis @ (weights - warp.weights))[:, None]
            shares = likelihoods * np.exp(-(gaps**2).sum(2) / (2 * slack_cells**2)) + 1e-12
            shares /= shares.sum(1, keepdims=True)
            pull = (shares[:, None] @ gaps)[:, 0]
            spread = (gaps * shares[..., None]).transpose(0, 2, 1) @ gaps - pull[:, :, None] * pull[:, None]
            # This is a step of Newton's method, with each block's curvature kept positive.
            sizes, axes = np.linalg.eigh(np.eye(2) - spread / slack_cells**2)
            curvature = (axes * sizes.clip(0.1)[:, None]) @ axes.transpose(0, 2, 1)
            hessian = flat.T @ (curvature @ basis).reshape(flat.shape) / slack_cells**2 + np.eye(len(weights))
            weights = weights + np.linalg.solve(hessian, flat.T @ pull.ravel() / slack_cells**2 - weights)
        return replace(warp, weights=weights)

    def score(self, warp: Warp) -> float:
        return _LOG_ODDS * float(self.agreement(warp).sum()) - warp.strain

    def agreement(self, warp: Warp) -> Floats:
        """Return the correlation of each block's outline and of its nuclei, shaped (blocks, 2)."""
        return self._correlations(warp, 0)[..., 0] if len(self.centres) else np.zeros((0, 2))

    @property
    def content(self) -> Floats:
        """What `agreement` would be for a perfect copy."""
        powers = (self._values**2).sum(2)
        return powers / (powers + _FLAT)

    def _correlations(self, warp: Warp, reach: int) -> Floats:
        """Correlate each block with the target at every shift up to `reach`, shaped (blocks, 2, shifts)."""
        side = _BLOCK_CELLS + 2 * reach
        offsets = np.stack(np.meshgrid(*[np.arange(side) - (side - 1) / 2] * 2), -1).reshape(-1, 2)
        middle, right, below = (warp(self.centres + step) for step in self._cell_um * np.eye(3)[:, 1:])
        places = middle[:, None] + offsets @ np.stack([right - middle, below - middle], 1)
        patches = np.moveaxis(self._target.at(places).reshape(-1, side, side, 2), 3, 1).copy()
        shifted = sliding_window_view(patches, (_BLOCK_CELLS,) * 2, (2, 3)).reshape(
            len(patches), 2, -1, _BLOCK_CELLS**2
        )
        own = self._values
        powers = (np.einsum("bcsp,bcsp->bcs", shifted, shifted) + _FLAT) * ((own**2).sum(2, keepdims=True) + _FLAT)
        return (shifted @ own[..., None])[..., 0] / np.sqrt(powers)


def _spread_out(points: Floats, count: int) -> Floats:
    """Choose points one by one, each as far as possible from those before it."""
    distances = np.linalg.norm(points - points.mean(0), axis=1)
    chosen = []
    for index in range(count):
        chosen.append(points[distances.argmax()])
        to_newest = np.linalg.norm(points - chosen[-1], axis=1)
        distances = np.minimum(distances, to_newest) if index else to_newest
    return np.array(chosen)
