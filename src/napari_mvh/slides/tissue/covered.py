"""Finding the places where ink or a gap in the scan hides tissue. Ink on the glass or along fat hides none."""

from typing import cast

import cv2
import numpy as np

from napari_mvh.arrays import Mask, Pixels
from napari_mvh.progress import Progress, Steps
from napari_mvh.slides.focus import parts_with_nuclei
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.slide import Slide
from napari_mvh.slides.tissue.cues import Cues
from napari_mvh.slides.tissue.morphology import Regions, channel_range, fills, grown, opened, shrunk

_REACH = 3
"""A patch counts if it is 7 cells wide, which is 0.1 mm. A thinner line cannot hide a micrometastasis."""
_MIN_CONTACT_CELLS = 7
_ENCLOSED = 0.75
_MIN_GAP_CELLS = 11
_RECTANGULAR = 0.93
"""The share of its bounding box that a rectangle fills after compression. An ellipse fills 0.79."""
_TEXTURED_SHARE = 0.6
_OPAQUE = 200
"""A cell that absorbs this much in every channel shows little of what lies under it."""
_DEEP = 100
_UNIT = 48
"""Optical densities are held in bytes, with this value for a density of 1."""
_DENSITIES = (-_UNIT * np.log1p(-np.arange(256) / 257)).clip(0, 255).round().astype(np.uint8)
_MAX_OVER_GREEN = np.array([0.85, 0.95])
"""The highest densities in red and in blue that H&E has, as shares of its density in green."""
_MIN_LEAD_OVER_MEDIAN = 0.2
_MAX_RED_AND_GREEN = _UNIT * np.array([1.2, 2.2])
"""The highest densities that H&E has over 0.1 mm. They are raised for a slide that is dark all over."""
_MIN_TIMES_UPPER_QUARTILE = 1.7
_FRAGMENT_CELLS = 71
"""The colour of the ink alone is that of its palest cell in a square of this width, which is 1 mm."""
_MIN_ADDED = 0.3 * _UNIT
_MIN_GREEN_SHARE, _MIN_GREENER = 0.4, 0.07
_SAMPLED_CELLS = 1 << 15


def find_covered(absorbed: Pixels, cues: Cues, tissue: Mask, ink: Mask, black: Mask) -> tuple[Mask, Mask]:
    """Mark the tissue that shows through ink, and the ink beside solid tissue or within fat, which may hide more.

    A `black` margin counts as ink, since it hides as much whether a pen or the scanner made it. Also return all the
    broad ink and dirt that passes some light.
    """
    lightest, darkest = channel_range(absorbed)
    deep = darkest >= _DEEP
    tinted = tissue & ((lightest >= _OPAQUE) | deep & _unlike_he(absorbed, tissue & cues.marked))
    # Ink that the pen's rules do not recognise is left out of the tissue as dirt.
    broad = opened(fills(ink | black | tinted | deep & ~tissue, 0.5, 3), _REACH)
    if not broad.any():
        return broad, broad
    patches = Regions(broad)
    solid = opened(tissue & cues.marked & ~tinted & ~broad, _REACH)
    outline = broad & ~shrunk(broad, 1)
    touches_solid = patches.count(outline & grown(solid, _REACH + 1)) >= _MIN_CONTACT_CELLS
    is_enclosed = patches.count(outline & grown(tissue & ~tinted & ~broad, _REACH)) > _ENCLOSED * patches.count(outline)
    shows_tissue = patches.count(shrunk(fills(tinted, 0.5, 3), 2 * _REACH + 1)) > 0
    covered = patches.where(touches_solid | is_enclosed | shows_tissue) & grown(tissue, 2 * _REACH + 1)
    dark = broad & ~black
    # Near black, a scanner's own cast can have the colour of H&E.
    return covered | _stain_under(absorbed, dark & ~tissue & (lightest < _OPAQUE)), dark


def _stain_under(absorbed: Pixels, ink: Mask) -> Mask:
    """Mark where H&E adds its colour to the ink around it. That shows a fragment even if it is blurred."""
    inner = shrunk(ink, 1)
    if not inner.any():
        return inner
    densities = cast(Pixels, cv2.LUT(absorbed, _DENSITIES))
    densities[~inner] = 255
    # The pale rim of a stroke is too narrow to be the ink's own colour.
    without_rims = cv2.dilate(densities, np.ones((2 * _REACH - 1,) * 2, np.uint8))
    alone = cv2.erode(without_rims, np.ones((_FRAGMENT_CELLS,) * 2, np.uint8))[inner].astype(np.float32)
    added = densities[inner] - alone
    # Thicker ink adds more of its own hue, whereas H&E absorbs mostly green.
    own_green, added_green = (each[:, 1] / each.sum(1).clip(1) for each in (alone, added))
    is_he = (added[:, ::2] < _MAX_OVER_GREEN * added[:, 1:2]).all(1) & (added[:, 1] > _MIN_ADDED)
    stain = np.zeros_like(ink)
    stain[inner] = is_he & (added_green > np.maximum(_MIN_GREEN_SHARE, own_green + _MIN_GREENER))
    return opened(fills(stain, 0.5, 3), _REACH)


def find_white_gaps(white: Mask, tissue: Mask) -> Mask:
    """Mark the pure white rectangles within tissue, which a scanner has skipped. No lumen or tear is so square."""
    gaps = np.zeros_like(white)
    _, _, boxes, _ = cv2.connectedComponentsWithStats(white.view(np.uint8))
    for left, top, width, height, area in boxes[1:][boxes[1:, 2:4].min(1) >= _MIN_GAP_CELLS].tolist():
        # Along the picture's border, white is padding or lies between two scenes.
        is_inside = 0 < left < white.shape[1] - width and 0 < top < len(white) - height
        if is_inside and area >= _RECTANGULAR * width * height:
            around = tissue[max(0, top - _REACH) : top + height + _REACH, max(0, left - _REACH) : left + width + _REACH]
            sides = np.concatenate([around[0], around[-1], around[:, 0], around[:, -1]])
            gaps[top : top + height, left : left + width] |= sides.mean() > 0.5
    return gaps


def find_tissue_under(ink: Mask, slide: Slide, grid: TileGrid, stage: str) -> Steps[Mask]:
    """Look closely at the ink for the texture of tissue. The overview cannot tell that from the streaks of a pen."""
    side = len(ink) // grid.rows
    inner = shrunk(ink, 1)  # The edge of a stroke has as much contrast as nuclei have.
    textured = np.zeros((grid.rows, side, grid.columns, side), bool)
    places = np.argwhere(inner.reshape(textured.shape).any((1, 3))).tolist()
    tile_um = round(grid.tile_width * slide.require_pixel_size().x_um)
    for done, (row, column) in enumerate(places):
        yield Progress(stage, done, len(places))
        parts = parts_with_nuclei(slide.read(grid.box(column, row), tile_um, tile_um)).view(np.uint8)
        textured[row, :, column] = cv2.resize(parts, (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
    return grown(fills(textured.reshape(ink.shape) & inner, _TEXTURED_SHARE, 2 * _REACH + 3), _REACH + 1) & ink


def _unlike_he(absorbed: Pixels, stained: Mask) -> Mask:
    """Mark the cells that are too dark, blue or green for this slide's H&E. None are marked on another stain."""
    densities = cast(Pixels, cv2.LUT(absorbed, _DENSITIES))
    cells = np.flatnonzero(stained)
    sample = densities.reshape(-1, 3)[cells[:: 1 + len(cells) // _SAMPLED_CELLS]]
    if not len(sample) or ((usual := np.median(sample[:, ::2] / sample[:, 1:2].clip(1), 0)) > _MAX_OVER_GREEN).any():
        return np.zeros_like(stained)
    red, green, blue = cv2.split(densities)
    limits = np.maximum(_MAX_OVER_GREEN, usual + _MIN_LEAD_OVER_MEDIAN)
    most_red, most_blue = (cv2.convertScaleAbs(green, alpha=limit) for limit in limits)
    darkest = np.maximum(_MAX_RED_AND_GREEN, _MIN_TIMES_UPPER_QUARTILE * np.quantile(sample[:, :2], 0.75, axis=0))
    return (red > most_red) | (blue > most_blue) | (red > int(darkest[0])) | (green > int(darkest[1]))
