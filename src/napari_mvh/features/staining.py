"""Telling from the colours of its tiles whether a slide is stained with H&E, and how strongly."""

from typing import NamedTuple

import numpy as np

from napari_mvh.arrays import Floats, Mask

FADED_BELOW = 0.45
"""H&E counts as faded below this strength, about a third of normal. Lymph nodes of five labs have 0.7 to 1.5."""
_GLASS_DENSITY = 0.04
_FEWEST_TILES = 4
_MOST_WITHOUT_EOSIN = 0.12
"""The share of tiles that may lack eosin. It is low because a red chromogen looks like eosin wherever it stains."""


class Staining(NamedTuple):
    is_he: bool
    strength: float
    """The 95th percentile of the tiles' optical density in green."""

    @property
    def name(self) -> str:
        return "other" if not self.is_he else "faded H&E" if self.strength < FADED_BELOW else "H&E"


def staining_of(densities: Floats) -> Staining | None:
    """Judge the stain from each solid tile's mean optical density in R, G and B. Return None for too few tiles."""
    if len(densities) < _FEWEST_TILES:
        return None
    stain = (densities - _GLASS_DENSITY).clip(1e-3)
    return Staining(bool(lacks_eosin(stain).mean() <= _MOST_WITHOUT_EOSIN), float(np.quantile(stain[:, 1], 0.95)))


def lacks_eosin(densities: Floats) -> Mask:
    """Mark the tiles whose colour is not that of H&E, which absorbs most in green.

    Haematoxylin alone absorbs about as much in red, and DAB more in blue. A dark tile of H&E is mostly nuclei, so it is
    allowed to be bluer than a pale one.
    """
    red, green, blue = densities.T
    least_lead_over_red = np.interp(green, (0.45, 0.9), (0.23, 0.1))
    return (red > (1 - least_lead_over_red) * green) | (blue > 0.95 * green)
