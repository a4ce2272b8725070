"""Finding the places where ink hides tissue, as opposed to ink that lies on the glass or along a margin of fat."""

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
    return covered, broad & ~black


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
