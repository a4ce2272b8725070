"""Colour deconvolution (Ruifrok and Johnston 2001) of an immunostain into haematoxylin and chromogen."""

from functools import cache
from typing import cast

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Mask, Pixels

_DARKEST = 4
"""Below this grey level a pixel holds only noise, whose logarithm would be huge."""
_DIMMEST_GLASS = 200
_USUAL_GLASS = 245.0
_LEAST_GLASS_SHARE = 0.02
_LEAST_GREEN_OVER_RED, _LEAST_BLUE_OVER_RED = 1.1, 1.05
"""These are low because dense DAB is nearly black."""
_GOLDEN = 0.35
"""Where a colour's green lies between its red (0) and its blue (1). The yellowest DAB has about 0.45."""


def glass_colour(thumbnail: Pixels) -> Floats:
    """Estimate the colour of bare glass. Pure white is left out, because scanners paint it where they did not scan."""
    pixels = thumbnail.reshape(-1, 3)
    darkest = pixels.min(1)
    bright = pixels[(darkest >= _DIMMEST_GLASS) & (darkest < 255)]
    if len(bright) < _LEAST_GLASS_SHARE * len(pixels):
        return np.full(3, _USUAL_GLASS)
    return cast(Floats, np.quantile(bright, 0.9, axis=0))


def optical_densities(pixels: Pixels, glass: Floats) -> Floats:
    """Return each pixel's decadic optical density in red, green and blue."""
    table = np.log10(glass / np.arange(256).clip(_DARKEST)[:, None]).astype(np.float32)
    return cast(Floats, cv2.LUT(pixels, table[None]))


def stains_in(densities: Floats) -> Floats:
    """Return each pixel's amounts of haematoxylin, DAB and Fast Red. Other colours make some amount negative."""
    return cast(Floats, cv2.transform(densities, _unmixing().T))


def chromogen_in(densities: Floats) -> Floats:
    """Return each pixel's amount of chromogen, brown and red together. Anything grey or black has some too."""
    return cast(Floats, cv2.transform(densities, _unmixing()[:, 1:].sum(1)[None]))


def has_chromogen_hue(densities: Floats) -> Mask:
    """Mark the colours from brown to red. Grey, olive and golden pigment, and blue or green ink, are not among them."""
    red, green, blue = np.moveaxis(densities, -1, 0)
    is_warm = (green > _LEAST_GREEN_OVER_RED * red) & (blue > _LEAST_BLUE_OVER_RED * red)
    return cast(Mask, is_warm & (green - red > _GOLDEN * (blue - red)))


@cache
def _unmixing() -> Floats:
    """Return the matrix from optical densities to the amounts of haematoxylin, DAB and Fast Red."""
    from skimage.color import rgb_from_hdx, rgb_from_rbd  # imported late because it is slow to load

    return np.linalg.inv(np.stack([rgb_from_hdx[0], rgb_from_hdx[1], rgb_from_rbd[0]]))
