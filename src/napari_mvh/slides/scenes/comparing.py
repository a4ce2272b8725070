"""Comparing two images of a file on a few spots of tissue: whether they show the same, and which is sharper."""

from collections.abc import Sequence

import numpy as np

from napari_mvh.slides.focus import steepness
from napari_mvh.slides.readers.source import Box
from napari_mvh.slides.slide import Slide

_SPOT_PX = 256
_LATTICE = 24
_SPOTS = 8
_COARSE_PX = 8
"""A spot is reduced this far, so that blur leaves it alike."""
_ALIKE_FROM = 0.35


def spots_of_tissue(slide: Slide, side_px: int = _SPOT_PX) -> list[Box]:
    """Squares that are spread over the more colourful places of a lattice."""
    side = min(side_px, slide.width, slide.height)
    xs, ys = (
        np.linspace(0, length - side, min(_LATTICE, length // side)).astype(int).tolist()
        for length in (slide.width, slide.height)
    )
    boxes = [Box(x, y, side, side) for y in ys for x in xs]
    chroma = np.array([np.ptp(slide.read(box, 2, 2), axis=2).mean() for box in boxes])
    coloured = np.flatnonzero(chroma >= chroma.max() / 2)
    return [boxes[index] for index in np.unique(coloured[np.linspace(0, len(coloured) - 1, _SPOTS).astype(int)])]


def look_alike(one: Slide, other: Slide, spots: Sequence[Box] = ()) -> bool:
    """Whether two images show the same, at any scale or focus. `one` is the smaller, and `spots` lie on it."""
    scale = other.width / one.width
    spots = spots or spots_of_tissue(one, max(_COARSE_PX, round(_SPOT_PX / scale)))
    first, second = (
        np.ravel(
            [slide.read(Box(*(round(factor * side) for side in spot)), *[_COARSE_PX] * 2)[..., 1] for spot in spots]
        )
        for slide, factor in ((one, 1), (other, scale))
    )
    if not (first.std() and second.std()):
        return bool(first.std() == second.std())
    return bool(np.corrcoef(first, second)[0, 1] > _ALIKE_FROM)


def sharpest(planes: Sequence[Slide], spots: Sequence[Box]) -> int:
    """The plane with the steepest edges. Of equals, as on bare glass, the one nearest the middle."""
    patches = [[plane.read_patch(spot, spot.width, spot.height) for spot in spots] for plane in planes]
    readable = [spot for spot in range(len(spots)) if not any(each[spot].gaps for each in patches)]
    totals = [sum(steepness(each[spot].pixels[..., 1].copy()) for spot in readable) for each in patches]
    return max(range(len(planes)), key=lambda number: (totals[number], -abs(2 * number + 1 - len(planes))))
