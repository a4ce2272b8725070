"""Telling a blurred tile from a sharp one."""

from typing import cast

import cv2

from napari_mvh.arrays import Pixels
from napari_mvh.slides.chunks import resize

BLURRED_BELOW = 1.5
_MEASURED_AT_MPP = 1.0


def sharpness(tile: Pixels, tile_mpp: float) -> float:
    """Return the ratio of a tile's steepness before and after a slight blur. It is near 1 for a blurred tile.

    A ratio does not depend on the strength of the stain. It is measured at one scale, so one threshold fits all tiles.
    """
    green = cast(Pixels, cv2.extractChannel(tile, 1))
    if tile_mpp < 0.9 * _MEASURED_AT_MPP:
        side = max(8, round(len(tile) * tile_mpp / _MEASURED_AT_MPP))
        green = resize(green, side, side)
    before = steepness(green)
    after = steepness(cast(Pixels, cv2.blur(green, (5, 5))))
    return before / after if after else 1.0


def steepness(picture: Pixels) -> float:
    """Measure how much the pixels differ from their neighbours, downwards and across."""
    return cv2.norm(picture[1:], picture[:-1]) + cv2.norm(picture[:, 1:], picture[:, :-1])
