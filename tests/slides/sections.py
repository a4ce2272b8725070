"""Made-up sections of a block, whose true alignment is known."""

import cv2
import numpy as np

from tests.helpers import write_tiff

MPP = 8.0
GLASS = 243
HAEMATOXYLIN, EOSIN, BROWN = np.array([(0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)])
SIDE = 256


def _noise(rng, width):
    values = cv2.GaussianBlur(rng.standard_normal((SIDE, SIDE)), (0, 0), width)
    return values / values.std()


def node(seed, level, *, is_immunostain=False):
    """A round node of 1.7 mm, as optical densities. Its levels share their larger structures, and no cells."""
    block, own = np.random.default_rng(seed), np.random.default_rng([seed, level])
    inside = np.hypot(*(np.indices((SIDE, SIDE)) - SIDE / 2)) + 3 * _noise(block, 20) < 0.41 * SIDE
    nuclei = (0.6 + 0.15 * (_noise(block, 8) + _noise(block, 3) + _noise(own, 1))).clip(0.1)[..., None]
    if is_immunostain:
        return inside[..., None] * (0.5 * nuclei * HAEMATOXYLIN + (_noise(own, 4) > 1.8)[..., None] * BROWN)
    return inside[..., None] * (nuclei * HAEMATOXYLIN + 0.4 * EOSIN)


def pose(x, y, degrees=0, *, mirrored=False):
    """The 2 x 3 matrix that lays a node's middle at (x, y)."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    linear = np.array([(cos, -sin), (sin, cos)]) * (-1 if mirrored else 1, 1)
    return np.c_[linear, (x, y) - linear @ (SIDE / 2, SIDE / 2)]


def at(matrix, points):
    """Where points of a node lie on a slide with the pixel size MPP."""
    return np.asarray(points, float) @ matrix[:, :2].T + matrix[:, 2]


def write_section(path, size, laid, *, finer=1, is_calibrated=True):
    """Write a slide with each (node, pose) of `laid`, in pixels that are `finer` times smaller than MPP."""
    size = tuple(finer * side for side in size)
    layers = []
    for density, matrix in laid:
        by_centres = finer * matrix + np.c_[np.zeros((2, 2)), finer * matrix[:, :2].sum(1) / 2 - 0.5]
        layers.append(cv2.warpAffine(density, by_centres, size))
    pixels = (GLASS * np.exp(-np.max(layers, axis=0))).astype(np.uint8)
    return write_tiff(path, pixels, MPP / finer if is_calibrated else None)
