"""Telling pen ink from tissue.

Ink of any colour is flat where tissue is grainy. But blood, colloid and blurred tissue are flat too, so a flat patch
needs a second sign: a sharp edge on the glass, or a colour that the slide's tissue lacks.
"""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask, Pixels
from napari_mvh.slides.tissue.cues import Cues, saturation
from napari_mvh.slides.tissue.morphology import Regions, fills, grown, shrunk

_MIN_PATCH_CELLS = 7
_LARGE_PATCH_CELLS = 60
_MIN_TISSUE_CELLS = 30
_STROKE_ELONGATION = 30
"""A patch about six times as long as it is wide has this ratio of its squared outline to its area."""
_STRONG = 100
_RARE = 0.02
_HUE_BINS = 24
_SAMPLED_CELLS = 1 << 15
_FRINGE_CELLS = 6


@dataclass(frozen=True)
class _Signs:
    """The evidence for or against ink. Each array has one entry for each flat patch."""

    colours: Floats
    sharp_on_glass: Mask
    """The patch has a sharp edge on the glass. Blurred tissue is flat too, but its edge spreads over many cells."""
    near_glass: Mask
    uniform: Mask
    wholly_uniform: Mask
    stroke: Mask
    broad: Mask
    large: Mask
    strong: Mask
    grey: Mask
    like_stain: Mask


def find_ink(absorbed: Pixels, cues: Cues) -> Mask:
    """Mark the cells under pen ink, except where tissue shows through it."""
    tissue = shrunk(cues.coloured & cues.grainy, 2)
    return _with_fringe(_ink_patches(absorbed, cues, tissue), cues)


def _ink_patches(absorbed: Pixels, cues: Cues, tissue: Mask) -> Mask:
    patches = Regions(cues.flat)
    signs = _signs(patches, absorbed, cues, tissue)
    hues = _hue_shares(absorbed, tissue)
    if hues is None:
        is_ink = _is_ink_without_tissue(signs)
    else:
        hue_is_rare = hues[_hue_bins(signs.colours)] < _RARE
        is_ink = _is_ink(signs, rare_hue=hue_is_rare)
    return patches.where(is_ink & (patches.areas >= _MIN_PATCH_CELLS))


def _signs(patches: Regions, absorbed: Pixels, cues: Cues, tissue: Mask) -> _Signs:
    areas = patches.areas
    colours = patches.mean_colours(absorbed)
    outline = cues.flat & ~shrunk(grown(cues.flat, 1), 2)
    outlines = patches.count(outline)
    free_outline = outline & ~grown(tissue, 5)
    glass = shrunk(~(cues.marked | cues.wall), 1)
    sharp_edge = cues.fringe & grown(glass, 2)
    return _Signs(
        colours=colours,
        sharp_on_glass=patches.count(free_outline & grown(sharp_edge, 3)) > 0.3 * outlines,
        near_glass=patches.count(free_outline & grown(glass, 10)) > 0.3 * outlines,
        uniform=patches.count(cues.uniform) > 0.4 * areas,
        wholly_uniform=patches.count(cues.uniform & ~outline) > 0.85 * (areas - outlines),
        stroke=outlines**2 > _STROKE_ELONGATION * areas,
        broad=areas > 1.3 * outlines,
        large=areas >= _LARGE_PATCH_CELLS,
        strong=colours.max(1) > _STRONG,
        grey=saturation(colours) < 0.18,
        like_stain=_like_usual_stains(colours),
    )


def _is_ink(signs: _Signs, rare_hue: Mask) -> Mask:
    """Decide which patches are ink. The closer a patch's colour is to the tissue's, the more evidence is needed."""
    drawn = signs.sharp_on_glass & signs.uniform
    opaque = signs.strong & (signs.large | signs.uniform)
    # A narrow, uneven grey line is more likely an edge or a rim, which is left out anyway.
    black = drawn | signs.broad & (signs.strong & signs.near_glass | opaque & rare_hue)
    unlike_any_stain = signs.near_glass | opaque | signs.large & signs.stroke
    unlike_this_stain = drawn | signs.near_glass & signs.large & signs.stroke & (signs.strong | signs.sharp_on_glass)
    like_this_stain = drawn & (signs.stroke | signs.wholly_uniform & (signs.large | signs.strong))
    kinds = [signs.grey, rare_hue & ~signs.like_stain, rare_hue]
    return np.select(kinds, [black, unlike_any_stain, unlike_this_stain], like_this_stain)


def _is_ink_without_tissue(signs: _Signs) -> Mask:
    """Decide which patches are ink on a slide with no grainy tissue. A compact patch in a stain's colour is kept."""
    black = signs.grey & signs.strong & signs.broad & signs.near_glass
    return black | signs.sharp_on_glass & signs.uniform & (signs.stroke | signs.grey | ~signs.like_stain)


def _like_usual_stains(absorbed: Floats) -> Mask:
    """Mark the colours that haematoxylin, eosin, blood or DAB can have, from greyish blue through red to brown."""
    red, green, blue = absorbed.T
    return np.where(red > blue, red - green < 0.18 * (red - blue), blue - green < 0.6 * (blue - red))


def _hue_shares(absorbed: Pixels, tissue: Mask) -> Floats | None:
    """For each hue bin, return the share of the tissue in or beside it. Return None if there is too little tissue."""
    cells = np.flatnonzero(tissue)
    if len(cells) < _MIN_TISSUE_CELLS:
        return None
    sample = absorbed.reshape(-1, 3)[cells[:: 1 + len(cells) // _SAMPLED_CELLS]]
    shares = np.bincount(_hue_bins(sample), minlength=_HUE_BINS**2).reshape(_HUE_BINS, _HUE_BINS) / len(sample)
    return cast(Floats, cv2.boxFilter(shares, -1, (3, 3), normalize=False).ravel())


def _hue_bins(absorbed: Floats | Pixels) -> Integers:
    """Return each colour's hue bin, from the channels' shares of the optical density, which ignore a stain's depth."""
    density = -np.log1p(-(absorbed + 0.5) / 260)
    red, _, blue = (_HUE_BINS * density / density.sum(1, keepdims=True)).astype(int).T
    return cast(Integers, red * _HUE_BINS + blue)


def _with_fringe(cores: Mask, cues: Cues) -> Mask:
    """Add the edges of strokes, where ink fades into glass and looks like stain."""
    if not cores.any():
        return cores
    darkened = cues.marked | cues.coloured
    ink = shrunk(grown(cores, 3), 2)
    # The fringe ends where tissue begins: at a body of grainy cells.
    fringe = darkened & ~grown(fills(cues.grainy & cues.coloured & ~ink, 0.8, 7), 3)
    for _ in range(_FRINGE_CELLS // 2):
        ink |= grown(ink, 2) & fringe
    return ink & darkened
