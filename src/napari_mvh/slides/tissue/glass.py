"""Estimating the colour of a slide's bare glass, which varies from place to place."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Mask, Pixels
from napari_mvh.slides.tissue.morphology import Regions, channel_range, grown, shrunk

_USUAL_GLASS = 244
_MAX_RIPPLE, _MAX_SLOPE = 2, 14
"""Grey levels by which glass may differ from the mean of its neighbours, and across them."""
_DARKEST_GLASS = 140
_MAX_TINT = 60
_FALSE_TINT = 85
"""Glass has a tint of about 110 when YCbCr is taken for RGB, or the reverse."""
_HARDLY_ANY = 0.01
_SAME_TINT = 6
_MIN_PANE_CELLS = 400
_WIDE_PANE_CELLS = 5000
_STRAND_CELLS = 32
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Background:
    colours: Pixels
    """For each cell, the colour that it would have with nothing on the glass."""
    clearest_green: float
    """The green level of the brightest glass. Glass with no mountant on it is darker than this."""
    noise: float
    """The mean difference in grey levels between a bare cell and its neighbours."""
    false_colour: tuple[int, ...] | None = None
    """The strong colour that fills the background in place of bare glass, if there is one."""


def estimate_background(cells: Pixels, unscanned: Mask, cells_per_tile: int) -> Background:
    """Measure the colour of the glass where it is bare, and interpolate it under the tissue."""
    # Glass changes slowly, so every second cell is enough if a tile has an even number of them.
    step = 2 - cells_per_tile % 2
    sample = np.ascontiguousarray(cells[::step, ::step])
    bare, noise = _bare_glass(sample, unscanned[::step, ::step], step**2)
    false_colour = _false_colour(sample, unscanned[::step, ::step]) if bare.mean() < _HARDLY_ANY else None
    if not bare.any():
        return Background(np.full_like(cells, _USUAL_GLASS), _USUAL_GLASS, 0, false_colour)
    # Averaging tile by tile gives the same glass to tissue that is moved by whole tiles.
    colours = _tile_means(cast(Pixels, cv2.copyTo(sample, bare.view(np.uint8))), cells_per_tile // step)
    weights = _tile_means(bare.view(np.uint8), cells_per_tile // step)
    by_tile = _spread(colours, weights).round().astype(np.uint8)
    clearest_green = float(np.percentile(by_tile[..., 1][weights > 0], 95))

    # A blurred strand of tissue is as featureless as glass. Closing removes it, but keeps slopes and steps.
    reach = max(1, _STRAND_CELLS // 2 // cells_per_tile)
    padded = cv2.copyMakeBorder(by_tile, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    lifted = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((2 * reach + 1,) * 2, np.uint8))
    # Beside a step, as where the mountant ends, take the darker glass, which would otherwise look stained.
    darker = cv2.erode(lifted[reach:-reach, reach:-reach], _NEIGHBOURS)
    by_cell = cv2.resize(darker, None, fx=cells_per_tile, fy=cells_per_tile, interpolation=cv2.INTER_LINEAR)
    return Background(cast(Pixels, by_cell[: cells.shape[0], : cells.shape[1]]), clearest_green, noise, false_colour)


def _false_colour(cells: Pixels, unscanned: Mask) -> tuple[int, ...] | None:
    """Return the colour of a bright, strongly coloured and featureless area along the slide's border."""
    darkest, brightest = channel_range(cells)
    even = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, _NEIGHBOURS) <= _SAME_TINT
    margin = _margin(unscanned)
    vivid = margin & even & (brightest - darkest > _FALSE_TINT) & (brightest >= _DARKEST_GLASS)
    if np.count_nonzero(vivid) <= 0.2 * np.count_nonzero(margin):
        return None
    return tuple(np.median(cells[vivid], axis=0).astype(int).tolist())


def _bare_glass(cells: Pixels, unscanned: Mask, cells_per_sample: int) -> tuple[Mask, float]:
    """Mark the bare glass, and return its noise. Glass is pale and featureless, but may darken slowly in a vignette."""
    darkest, brightest = channel_range(cells)
    tint = brightest - darkest
    ripple = cv2.absdiff(darkest, cv2.blur(darkest, (3, 3), borderType=cv2.BORDER_REPLICATE))
    slope = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    pale = (darkest >= _DARKEST_GLASS) & (tint <= _MAX_TINT) & ~unscanned
    even = shrunk(pale & (ripple <= _MAX_RIPPLE) & (slope <= _MAX_SLOPE), 1)

    # Pale ink, colloid and blurred tissue are featureless too. A tint is the glass's own if it surrounds the section.
    like_glass = tint <= _SAME_TINT
    deepest_tint = _SAME_TINT
    margin = _margin(unscanned)
    if np.count_nonzero(margin & even) > 0.3 * np.count_nonzero(margin):
        colour = np.median(cells[margin & even], axis=0)
        lowest, highest = channel_range(cast(Pixels, cv2.transform(cells, np.diag(colour.min() / colour))))
        like_glass |= highest - lowest <= _SAME_TINT
        deepest_tint += int(tint[margin & even].max())
    panes = Regions(even)
    is_glass = panes.count(like_glass) > 0.05 * panes.areas
    # Small areas, such as the insides of fat cells, count as glass only if there is nothing wider.
    wide = panes.areas >= min(_MIN_PANE_CELLS / cells_per_sample, (panes.areas * is_glass).max() / 4)
    bare = panes.where(is_glass & wide) & (tint <= deepest_tint)
    # Yellowed mountant ends at the coverslip and does not reach the margin, so it is recognised by its size.
    very_wide = panes.areas > max(_WIDE_PANE_CELLS / cells_per_sample, panes.areas.sum() / 3)
    bare |= panes.where(~is_glass & very_wide)
    return bare, cv2.mean(ripple, bare.view(np.uint8))[0]


def _margin(unscanned: Mask) -> Mask:
    """Mark a strip of cells along the border of the scanned area."""
    outside = np.pad(unscanned, 1, constant_values=True)
    return (grown(outside, 3) & ~outside)[1:-1, 1:-1]


def _spread(colours: Floats, weights: Floats) -> Floats:
    """Divide the colours by their weights, and give the tiles that have no glass the colour of the glass nearby."""
    glass = colours.sum((0, 1), dtype=np.float64) / weights.sum(dtype=np.float64)
    for width in (49, 9, 3, 1):
        # What is nearby outweighs the estimate from farther off.
        near_colours, near_weights = (cv2.blur(values, (width, width)) for values in (colours, weights))
        glass = (near_colours + 0.02 * glass.astype(np.float32)) / (near_weights[..., None] + 0.02)
    return cast(Floats, glass)


def _tile_means(values: Pixels, cells_per_tile: int) -> Floats:
    rows, columns = (-(-side // cells_per_tile) for side in values.shape[:2])
    means = np.empty((rows, columns, *values.shape[2:]), np.float32)
    # Work in bands, since floats take four times the memory.
    for top in range(0, rows, 32):
        band = values[top * cells_per_tile : (top + 32) * cells_per_tile]
        below, right = (-side % cells_per_tile for side in band.shape[:2])
        whole = cv2.copyMakeBorder(band, 0, below, 0, right, cv2.BORDER_CONSTANT).astype(np.float32)
        means[top : top + 32] = cv2.resize(whole, (columns, len(whole) // cells_per_tile), interpolation=cv2.INTER_AREA)
    return means
