"""Comparing each cell of a slide's overview with the glass: how dark, how coloured and how textured it is."""

from dataclasses import dataclass, fields, replace
from typing import cast

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Mask, Pixels
from napari_mvh.slides.tissue.glass import Background
from napari_mvh.slides.tissue.morphology import channel_range, fills

_BAND_CELLS = 1 << 18
_BAND_OVERLAP = 4
"""Bands overlap by this many cells, which is as far as any cue looks from its cell."""
_LEVELS = np.arange(256)
_MIN_DARKENING = 7
_MIN_MARK = 20
_MIN_WALL = 4
_CLEAR_SHARE = 0.958
"""Dry glass passes about 93% of the light that mounted glass does."""
_PLAIN_CHROMA = 14
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def _limit(least: float, per_level: float) -> Pixels:
    """Make a table of thresholds that rise with a cell's darkening."""
    return np.maximum(least, per_level * _LEVELS).round().astype(np.uint8)


_MIN_CHROMA = np.where(_LEVELS < 220, _limit(4, 0.12), 16).astype(np.uint8)
"""Grey dirt has a cast of up to a tenth of its darkening. Near black, little light is left to show a colour."""
_MAX_GRAIN = _limit(1, 0.016)
_MAX_SLOPE = _limit(5, 0.2)
_MAX_UNIFORM_SLOPE = _limit(4, 0.025)


@dataclass(frozen=True)
class Cues:
    """Masks over the overview's cells, one for each sign that tells tissue from glass, ink and dirt."""

    marked: Mask
    """The cell is clearly darker than the glass, in any colour."""
    coloured: Mask
    """The cell is darker than the glass, and is not grey."""
    grainy: Mask
    """The cells around it differ from their neighbours, as they do with nuclei and fibres."""
    flat: Mask
    """The cell is marked, and is neither grainy nor on an edge."""
    uniform: Mask
    """The cell is almost exactly as dark as its neighbours. Even blurred tissue varies more."""
    fringe: Mask
    """The cell lies beside a much darker one, and may hold a sliver of the same object."""
    wall: Mask
    """The cell lies on a thin line or a spot that is darker than both its sides, such as the wall of a fat cell."""
    clear: Mask
    """There is a gap nearby that is as bright as the clearest glass."""


def saturation(absorbed: Floats) -> Floats:
    """Measure how far each colour is from grey. Dirt has about 0.1, and a stain of any density has 0.2 or more."""
    chroma = np.ptp(absorbed, axis=1)
    transmitted = 255 - absorbed.min(1)
    return cast(Floats, chroma / np.minimum(absorbed.max(1), 3 * transmitted).clip(1))


def read_cues(cells: Pixels, glass: Background) -> tuple[Cues, Pixels]:
    """Compare every cell with the glass under it, in bands that fit the processor's cache.

    Also return the share of the glass's light that each cell absorbs, by channel and out of 255.
    """
    whole = {field.name: np.empty(cells.shape[:2], bool) for field in fields(Cues)}
    absorbed = np.empty_like(cells)
    band_rows = max(8 * _BAND_OVERLAP, _BAND_CELLS // cells.shape[1])
    for top in range(0, len(cells), band_rows):
        above = min(top, _BAND_OVERLAP)
        with_overlap = slice(top - above, top + band_rows + _BAND_OVERLAP)
        band, band_absorbed = _cues_of_band(cells[with_overlap], replace(glass, colours=glass.colours[with_overlap]))
        absorbed[top : top + band_rows] = band_absorbed[above : above + band_rows]
        for name, mask in whole.items():
            mask[top : top + band_rows] = getattr(band, name)[above : above + band_rows]
    return Cues(**whole), absorbed


def _cues_of_band(cells: Pixels, glass: Background) -> tuple[Cues, Pixels]:
    absorbed = 255 - cast(Pixels, cv2.divide(cells, glass.colours, scale=255))
    neutral, darkening = channel_range(absorbed)
    chroma = darkening - neutral
    marked = darkening >= _MIN_MARK
    # The rainbow fringes of thinning mountant cancel out within a few cells, and a faint stain does not.
    neutral_nearby, darkening_nearby = channel_range(cast(Pixels, cv2.blur(absorbed, (7, 7))))
    steady = (chroma >= _PLAIN_CHROMA) | (darkening_nearby - neutral_nearby >= _MIN_CHROMA[0])

    darkest_nearby = cv2.dilate(darkening, _NEIGHBOURS)
    palest_nearby = cv2.erode(darkening, _NEIGHBOURS)
    slope = darkest_nearby - palest_nearby
    # A median follows edges and slopes, so that a stroke's outline and its streaks leave little grain.
    grey = cv2.cvtColor(absorbed, cv2.COLOR_RGB2GRAY)
    stands_out = cv2.absdiff(grey, cv2.medianBlur(grey, 3)) > cv2.LUT(darkening, _MAX_GRAIN)
    grainy = fills(stands_out & (palest_nearby >= darkest_nearby // 8), 0.25, 5)

    green = cv2.extractChannel(cells, 1)
    gaps = cv2.morphologyEx(green, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    cues = Cues(
        marked=marked,
        coloured=(darkening >= _MIN_DARKENING) & (chroma >= cv2.LUT(darkening, _MIN_CHROMA)) & steady,
        grainy=grainy,
        flat=marked & ~grainy & (slope <= cv2.LUT(darkening, _MAX_SLOPE)),
        uniform=slope <= cv2.LUT(darkening, _MAX_UNIFORM_SLOPE),
        fringe=(darkening < darkest_nearby // 3) & (darkest_nearby >= _MIN_MARK),
        wall=gaps - green >= max(_MIN_WALL, round(5 * glass.noise)),
        clear=gaps >= int(_CLEAR_SHARE * glass.clearest_green),
    )
    return cues, absorbed
