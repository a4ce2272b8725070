"""Comparing two images of a file on a few spots of tissue: whether they show the same, and which is sharper."""

import math
from collections.abc import Sequence

import numpy as np

from napari_mvh.slides.focus import steepness
from napari_mvh.slides.readers.source import Box
from napari_mvh.slides.slide import Slide

_SPOT_PX = 256
_LATTICE = 24
_SPOTS = 8
_COARSE_PX = 8
"""A spot is reduced to this size before comparing, so that a blurred spot still matches a sharp one."""
_MIN_CORRELATION = 0.35


def spots_of_tissue(slide: Slide, side_px: int = _SPOT_PX, within: tuple[int, int] | None = None) -> list[Box]:
    """Choose a few squares that are spread over the more colourful parts of the slide, or of its top-left part."""
    width, height = within or (slide.width, slide.height)
    side = min(side_px, width, height)

    def starts(length: int) -> list[int]:
        return np.linspace(0, length - side, min(_LATTICE, length // side)).astype(int).tolist()

    boxes = [Box(x, y, side, side) for y in starts(height) for x in starts(width)]
    chroma = np.array([np.ptp(slide.read(box, 2, 2), axis=2).mean() for box in boxes])
    coloured = np.flatnonzero(chroma >= chroma.max() / 2)
    return [boxes[index] for index in np.unique(coloured[np.linspace(0, len(coloured) - 1, _SPOTS).astype(int)])]


def look_alike(one: Slide, other: Slide, spots: Sequence[Box] = (), scale: float | None = None) -> bool:
    """Tell whether two images show the same, at any scale or focus. `one` is the smaller, and `spots` lie on it."""
    scale = scale or other.width / one.width
    unpadded = (min(one.width, math.ceil(other.width / scale)), min(one.height, math.ceil(other.height / scale)))
    spots = spots or spots_of_tissue(one, max(_COARSE_PX, round(_SPOT_PX / scale)), unpadded)
    first = np.ravel([one.read(spot, _COARSE_PX, _COARSE_PX)[..., 1] for spot in spots])
    second = np.ravel([other.read(spot.scaled(scale), _COARSE_PX, _COARSE_PX)[..., 1] for spot in spots])
    if not (first.std() and second.std()):
        return bool(first.std() == second.std())
    return bool(np.corrcoef(first, second)[0, 1] > _MIN_CORRELATION)


def sharpest(planes: Sequence[Slide], spots: Sequence[Box]) -> int:
    """Return the index of the plane with the steepest edges. In a tie, as on bare glass, prefer the middle one."""
    patches = [[plane.read_patch(spot, spot.width, spot.height) for spot in spots] for plane in planes]
    readable = [spot for spot in range(len(spots)) if not any(each[spot].gaps for each in patches)]
    totals = [sum(steepness(each[spot].pixels[..., 1].copy()) for spot in readable) for each in patches]
    return max(range(len(planes)), key=lambda number: (totals[number], -abs(2 * number + 1 - len(planes))))
