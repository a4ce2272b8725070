"""Measuring how much of a tile is solid tissue, and what colour that tissue is."""

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Pixels

_SAMPLED_SIDE = 32
_DIMMEST_GLASS = 195
_GLASS_SPREAD = 20
DENSITIES = -np.log(np.arange(1, 257, dtype=np.float32) / 256)


def appearance(tile: Pixels) -> Floats:
    """Return the share of pixels that are not clear like glass or fat, and their mean optical density in R, G and B."""
    step = max(1, len(tile) // _SAMPLED_SIDE)
    sample = np.ascontiguousarray(tile[::step, ::step])
    green = sample[..., 1]
    clear_from = max(_DIMMEST_GLASS, int(green.max()) - _GLASS_SPREAD)
    solid = (green < clear_from).view(np.uint8)
    densities = cv2.mean(cv2.LUT(sample, DENSITIES), solid)[:3]
    return np.array([cv2.countNonZero(solid) / solid.size, *densities], np.float32)
