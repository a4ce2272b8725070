"""Telling an H&E slide from an immunostain by its colours. Which antibody was used cannot be seen. Loads no torch."""

import numpy as np

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.features.staining import lacks_eosin
from napari_mvh.slides.chromogen.colours import glass_colour, optical_densities
from napari_mvh.slides.reduced import picture_of
from napari_mvh.slides.slide import Slide

_THUMBNAIL_PX = 512
_LEAST_DENSITY = 0.1
_LEAST_SATURATION = 0.2
_LEAST_COLOURED_SHARE, _PALE = 0.4, 0.2
_FEWEST_PIXELS = 30
_MOST_RED_OVER_GREEN = 1.4
"""Green and cyan ink absorb more red than this, and haematoxylin less."""
_MOST_WITHOUT_EOSIN = 0.3
_LEAST_COUNTERSTAINED = 0.1
_LEAST_REDDENING = 0.15


def thumbnail_of(slide: Slide) -> Pixels:
    return picture_of(slide, (0, 0, slide.width, slide.height), _THUMBNAIL_PX)[0]


def is_he(thumbnail: Pixels) -> bool | None:
    """Return whether a picture of a slide shows H&E and not an immunostain, or None if it has too little colour."""
    return shows_he(optical_densities(thumbnail, glass_colour(thumbnail)).reshape(-1, 3))


def shows_he(decadic_densities: Floats) -> bool | None:
    """Answer as `is_he` does, from the optical densities of some small areas of the slide, as (areas, 3)."""
    densities = np.log(10) * decadic_densities
    is_tissue = densities.mean(1) > _LEAST_DENSITY
    is_coloured = is_tissue & (np.ptp(densities, axis=1) > _LEAST_SATURATION * densities.max(1))
    stained = densities[is_coloured & (densities[:, 0] < _MOST_RED_OVER_GREEN * densities[:, 1])]
    if len(stained) < _FEWEST_PIXELS:
        return None
    without_eosin = lacks_eosin(stained).mean()
    has_red_chromogen = without_eosin > _LEAST_COUNTERSTAINED and _reddening(stained) > _LEAST_REDDENING
    if without_eosin <= _MOST_WITHOUT_EOSIN and not has_red_chromogen:
        return True
    # H&E that has faded to a pale grey lacks eosin too.
    is_grey = is_coloured[is_tissue].mean() < _LEAST_COLOURED_SHARE
    return None if is_grey and np.median(densities[is_tissue, 1]) < _PALE else False


def _reddening(densities: Floats) -> float:
    """Measure how much redder the dark half of the tissue is than the pale half.

    A red chromogen has eosin's colour. But it lies dark on pale blue, while H&E's dark parts are its blue nuclei.
    """
    red, green, _ = densities.T
    blueness = (red / green)[np.argsort(green)]
    pale, dark = np.array_split(blueness, 2)
    return float(np.median(pale) - np.median(dark))
