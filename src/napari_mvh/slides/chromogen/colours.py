"""Colour deconvolution (Ruifrok and Johnston 2001) of an immunostain into haematoxylin and chromogen."""

from functools import cache
from typing import cast

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Pixels

_DARKEST = 4
"""Below this grey level a pixel holds only noise, whose logarithm would be huge."""
_DIMMEST_GLASS = 200
_USUAL_GLASS = 245.0
_LEAST_GLASS_SHARE = 0.02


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


def chromogen_in(densities: Floats) -> Floats:
    """Return each pixel's amount of chromogen, brown and red together. Anything grey or black has some too."""
    return cast(Floats, cv2.transform(densities, _unmixing()[:, 1:].sum(1)[None]))


@cache
def _unmixing() -> Floats:
    """Return the matrix from optical densities to the amounts of haematoxylin, DAB and Fast Red."""
    from skimage.color import rgb_from_hdx, rgb_from_rbd  # imported late because it is slow to load

    return np.linalg.inv(np.stack([rgb_from_hdx[0], rgb_from_hdx[1], rgb_from_rbd[0]]))
