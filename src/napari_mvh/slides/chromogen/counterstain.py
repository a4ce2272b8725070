"""What an immunostain's counterstain shows: where its lymphoid tissue is, what hides it, its focus and its scale."""

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Mask
from napari_mvh.slides.chromogen.colours import stains_in
from napari_mvh.slides.tissue.morphology import Regions, fills, grown, opened

_FAINTEST = 0.02
_MOST_UNEXPLAINED = 0.12
"""A colour that needs more than this negative amount of a chromogen is none of the slide's stains."""
_HUE_TOLERANCE = 0.3
"""Each unit of haematoxylin allows this much more, because its hue differs between labs and scanners."""
_TOO_DARK = 3.0
"""Folds and blue ink hold more than this many times the usual haematoxylin."""
_BROAD_CELLS = 3
"""Ink counts if it is twice this wide, which is 0.1 mm. A thinner line cannot hide a micrometastasis."""
_LYMPHOID_SHARE, _FAINTEST_LYMPHOID = 0.45, 0.04
_LEAST_DETAIL = 0.035
"""Lymphoid tissue has about 0.15 when it is sharp, and 0.02 with a blur of 4 µm, which hides single cells."""
_FEWEST_BLURRED_TILES = 3
_MOST_BLUE_OVER_RED = 1.15
_LEAST_NUCLEAR_COVER = 0.4
"""Nodes have about 0.5. Stomach, liver and pancreas have 0.35 or less."""
_BLUR_WIDTHS_UM = 0.55 * 2 ** (np.arange(11) / 3)
_LYMPHOCYTE_WIDTH_UM = 1.4
"""The width of the Gaussian filter that responds best to the nuclei of a node."""


def usual_density(densities: Floats, tissue: Mask) -> float:
    """Return the median optical density in green of the tissue that is not fat."""
    green = densities[..., 1][tissue]
    return float(np.median(green[green > _FAINTEST])) if (green > _FAINTEST).any() else 0.0


def find_ink(densities: Floats, tissue: Mask, flat: Mask, findings: Mask) -> tuple[Mask, Mask]:
    """Mark the broad ink, pigment and folds. Also mark those that lie on counterstained tissue, and may hide cells.

    `flat` marks the ink that has a chromogen's colour. All arguments are maps of the tissue map's cells.
    """
    haematoxylin, brown, red = np.moveaxis(stains_in(densities), 2, 0)
    unexplained = -np.minimum(brown, red)
    counterstained = tissue & ~flat & ~findings & (haematoxylin > _FAINTEST_LYMPHOID)
    counterstained &= unexplained < _MOST_UNEXPLAINED + _HUE_TOLERANCE * haematoxylin
    usual = np.quantile(haematoxylin[counterstained], 0.75) if counterstained.any() else np.inf
    # Dark ink unmixes into much haematoxylin, which must not widen the tolerance.
    tolerance = _MOST_UNEXPLAINED + _HUE_TOLERANCE * np.minimum(haematoxylin, 1.5 * usual)
    foreign = flat | (unexplained > tolerance) | (haematoxylin > _TOO_DARK * usual)
    ink = opened(fills(foreign & ~grown(findings, 1), 0.5, 3), _BROAD_CELLS)
    solid = opened(counterstained & ~grown(ink, 1), _BROAD_CELLS)
    patches = Regions(ink)
    on_tissue = patches.where(patches.count(grown(solid, _BROAD_CELLS)) > 0)
    return ink, on_tissue & grown(tissue, 2 * _BROAD_CELLS)


def richest_in_nuclei(densities: Floats, tiles: Mask) -> Mask:
    """Mark those of the `tiles` that are about as rich in nuclei as the richest. `densities` are the tiles' means."""
    haematoxylin = stains_in(densities)[..., 0]
    stained = tiles & (haematoxylin > _FAINTEST_LYMPHOID)
    return (
        stained & (haematoxylin > _LYMPHOID_SHARE * np.quantile(haematoxylin[stained], 0.9))
        if stained.any()
        else stained
    )


def blurred_among(densities: Floats, detail: Floats, tiles: Mask) -> Mask:
    """Mark the groups of `tiles` that are so far out of focus that a stained cell in them would be missed."""
    groups = Regions(tiles & (detail < _LEAST_DETAIL * densities[..., 1]))
    return groups.where(groups.areas >= _FEWEST_BLURRED_TILES)


def is_blue(densities: Floats) -> bool:
    """Return whether some tiles have haematoxylin's colour, allowing for a blush. `densities` are their means."""
    red, _, blue = np.median(densities, axis=0)
    return bool(blue < _MOST_BLUE_OVER_RED * red)


def is_packed_with_nuclei(pictures: list[Floats]) -> bool:
    """Return whether nuclei fill some pictures of optical densities, as they do in a node and in few other organs."""
    reds = [picture[..., 0] for picture in pictures]
    return bool(np.median([red.mean() / max(np.quantile(red, 0.95), _FAINTEST) for red in reds]) > _LEAST_NUCLEAR_COVER)


def nuclear_size(pictures: list[Floats]) -> float:
    """Measure the nuclei in some pictures of lymphoid tissue, as a multiple of their usual size.

    The pictures hold optical densities, at 1 µm a pixel. A difference of Gaussians is strongest at a blob's own scale.
    """
    widths = []
    for picture in pictures:
        blurred = np.stack([cv2.GaussianBlur(picture[..., 0], (0, 0), width) for width in _BLUR_WIDTHS_UM])
        widths.append(_BLUR_WIDTHS_UM[np.abs(np.diff(blurred, axis=0)).mean((1, 2)).argmax()])
    return round(float(np.median(widths)) / _LYMPHOCYTE_WIDTH_UM, 2)
