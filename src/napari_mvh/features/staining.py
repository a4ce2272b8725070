"""Whether a slide is stained with H&E, and how strongly, from the colours of its tiles."""

from typing import NamedTuple

import numpy as np

from napari_mvh.arrays import Floats, Mask

FADED_BELOW = 0.45
"""The strength of H&E of which about a third is left. Lymph nodes of five labs lie between 0.7 and 1.5."""
_GLASS_DENSITY = 0.04
_FEWEST_TILES = 4
_MOST_WITHOUT_EOSIN = 0.12
"""Of the tiles. A red chromogen looks like eosin, and then only the tissue that it leaves free gives it away."""


class Staining(NamedTuple):
    is_he: bool
    strength: float
    """The optical density in green of the darkest twentieth of the tiles."""

    @property
    def name(self) -> str:
        return "other" if not self.is_he else "faded H&E" if self.strength < FADED_BELOW else "H&E"


def staining_of(densities: Floats) -> Staining | None:
    """From the mean optical density in R, G and B of each solid tile. None if there are too few to tell."""
    if len(densities) < _FEWEST_TILES:
        return None
    stain = (densities - _GLASS_DENSITY).clip(1e-3)
    return Staining(bool(lacks_eosin(stain).mean() <= _MOST_WITHOUT_EOSIN), float(np.quantile(stain[:, 1], 0.95)))


def lacks_eosin(densities: Floats) -> Mask:
    """H&E absorbs most in green. Haematoxylin alone absorbs about as much in red, and DAB more in blue.

    A dark tile of H&E is mostly nuclei, and so may be bluer than a pale one.
    """
    red, green, blue = densities.T
    least_lead_over_red = np.interp(green, (0.45, 0.9), (0.23, 0.1))
    return (red > (1 - least_lead_over_red) * green) | (blue > 0.95 * green)
