"""Telling H&E whose red and blue channels were swapped, as by a program that takes RGB for BGR.

Its mean colour is no guide, because that differs more between labs than a swap changes it. But in every lab the nuclei
are bluer than what lies around them, and a swap makes them redder.
"""

import cv2
import numpy as np

from napari_mvh.arrays import Pixels
from napari_mvh.slides.appearance import DENSITIES

_GLASS = 245
_SMOOTHING_PX = 1.2
"""JPEG stores colour more coarsely than brightness, so both are smoothed alike."""
_SWAPPED_BELOW = -0.006
"""Sound lymph nodes have 0.013 or more, and other H&E -0.002 or more. A swap changes only the sign."""
_AGREEING_SHARE = 0.8
"""In blood and debris, which have few nuclei, the tiles disagree."""


def has_red_and_blue_swapped(tiles: Pixels) -> bool:
    """Judge from a sample of H&E tiles that are rich in nuclei."""
    blueness = np.array([_blueness_of_nuclei(tile) for tile in tiles])
    return bool(np.median(blueness) < _SWAPPED_BELOW and np.mean(blueness < 0) >= _AGREEING_SHARE)


def _blueness_of_nuclei(tile: Pixels) -> float:
    """Measure how much bluer the darkest pixels are than the middling ones."""
    densities = cv2.LUT(cv2.GaussianBlur(tile, (0, 0), _SMOOTHING_PX), DENSITIES).reshape(-1, 3)
    twentieths = np.array_split(densities[densities.sum(1).argsort()], 20)
    colours = np.array([twentieths[-1].mean(0), np.concatenate(twentieths[6:12]).mean(0)])
    red, green, blue = (colours - DENSITIES[_GLASS]).clip(1e-3).T
    nuclei, around = (red - blue) / (red + green + blue)
    return float(nuclei - around)
