"""Searching every turn, mirror and shift for the places where a piece of tissue may lie on another section."""

import math

import cv2
import numpy as np
from scipy import fft

from napari_mvh.arrays import Floats
from napari_mvh.slides.alignment.section import Piece, Raster

_TURNS = 60
_POSES = 5
_WEIGHTS = np.array([1.0, 0.5], np.float32)
"""How much the outline and the nuclei count."""
_DISTINCT_CELLS = 4


def likely_poses(piece: Piece, source: Raster, target: Raster, stretch: Floats) -> list[Floats]:
    """Return the best distinct poses as 2 x 3 matrices, by normalised cross-correlation at every turn.

    The piece is first scaled along x and y by `stretch`, which mirrors it if one of them is negative.
    """
    cell_um = target.cell_um
    own = source.around(piece)
    template = Raster(np.dstack([own.values, own.values.any(2)]), cell_um, own.corner)
    centre = (piece.points.min(0) + piece.points.max(0)) / 2
    reach = math.ceil(np.linalg.norm((piece.points - centre) * stretch, axis=1).max() / cell_um) + 5
    offsets = np.stack(np.meshgrid(*[np.arange(-reach, reach + 1) * cell_um] * 2), -1)
    # A pose whose centre is far off the target wraps around, which costs less than padding for it.
    shape = [fft.next_fast_len(max(side + reach, 2 * reach + 1), True) for side in target.values.shape[:2]]
    spectra = fft.rfft2(np.moveaxis(np.dstack([target.values, target.values**2 @ _WEIGHTS]), 2, 0), shape)
    least_power = 0.5 * min((values**2 @ _WEIGHTS).sum() for values in (own.values, target.values)) + 1
    by_both: list[tuple[float, Floats]] = []
    by_nuclei: list[tuple[float, Floats]] = []
    for angle in np.linspace(0, 2 * np.pi, _TURNS, endpoint=False):
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
        turned = np.moveaxis(template.at(centre - offsets @ np.linalg.inv(turn).T), 2, 0)
        outline, nuclei, power = fft.irfft2(spectra * fft.rfft2(turned, shape), shape)
        both = (_WEIGHTS[0] * outline + _WEIGHTS[1] * nuclei) / np.sqrt(power.clip(0) + least_power)
        # The outline misleads where a piece was trimmed or torn, so the nuclei also choose poses by themselves.
        for found, scores in ((by_both, both), (by_nuclei, nuclei)):
            _, score, _, peak = cv2.minMaxLoc(scores)
            cell = (np.array(peak) - reach // 2) % shape[::-1] + reach // 2 - reach
            found.append((score, np.c_[turn, target.corner + (cell + 0.5) * cell_um - turn @ centre]))
    poses: list[Floats] = []
    homogeneous = np.c_[piece.points, np.ones(len(piece.points))]
    for found, count in ((by_both, _POSES - 1), (by_nuclei, _POSES)):
        for _, pose in sorted(found, key=lambda pair: -pair[0]):
            apart = (np.linalg.norm(homogeneous @ (pose - kept).T, axis=1).mean() for kept in poses)
            if len(poses) < count and all(distance > _DISTINCT_CELLS * cell_um for distance in apart):
                poses.append(pose)
    return poses
