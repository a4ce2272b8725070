"""Finding the patches of chromogen in a picture with pixels of 1 µm, and scoring how like stained cells they are.

Colour alone cannot decide, because some inks are brown or red. So a patch is also judged by its size, by how far it
stands out from its surroundings, by its texture and by where it lies.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Mask
from napari_mvh.slides.chromogen.colours import chromogen_in, has_chromogen_hue
from napari_mvh.slides.tissue.morphology import Regions, closed, grown, opened

FAINTEST = 0.15
"""The least amount of chromogen that counts as stain."""
PASSED = 0.5
"""The score from which a patch has passed every test for stained cells."""
DOUBTFUL = 0.45
"""The score of a cluster that may be cells, but is too faint or too grey for a finding, or lies on the surface."""
CONTEXT_UM = 50
"""How far around a patch the picture must reach."""

_ALWAYS_STAINED = 0.33
_LEAST_BLUE_OVER_RED = 0.85
"""Dark nuclei and folds unmix into some chromogen too, but they absorb less blue than this."""
_LARGEST_HOLE_UM2 = 400
_SMALLEST_UM2, _LEAST_SCORE = 30, 0.1
_NOTCH_UM = 9
"""A nucleus at the edge of a patch leaves a notch of up to this width, which the outline spans."""

_CELL_UM2, _CELL_WIDTH_UM = 70, 6
"""The least size of a tumour cell. Reticulum cells, which also hold cytokeratin, are smaller or thinner."""
_CLUSTER_UM2 = 400
_LEAST_CONTRAST, _FULL_CONTRAST = 0.2, 0.5
_BACKGROUND_WEIGHT = 1.5
_SHARP_EDGE = 0.3
"""Just outside a sharp edge, at most this share of the chromogen is left. A blush fades more slowly."""
_LEAST_HUE_SHARE, _CLEAR_HUE_SHARE = 0.35, 0.6
_STEEPNESS, _EASILY = 4, 1.5

_EDGE_UM = 3
_TEXTURE_MARGIN_UM = 8
_BROAD_UM = 80
"""A pen leaves no narrower mark, and a smaller cluster may be so densely stained that it is even too."""
_LEAST_TEXTURE, _CLEAR_TEXTURE = 0.055, 0.09
"""Between these, a patch is ink if its edge is soft. A pen's mark lies on the coverslip, and so is out of focus."""
_SOFT_EDGE = 0.7
_SOLID_SHARE_OF_USUAL, _SOLID_DENSITIES = 0.2, (0.012, 0.03)
"""Tissue is solid from this share of the slide's usual density in green, within these limits."""
_OPEN_SPACE_REACH_UM = 20
"""Empty space counts as open if it is twice this wide. A sinus or a small vessel is narrower."""
_SURROUNDINGS_UM = 25
_MOST_OPEN_SHARE, _LEAST_SOLID_SHARE = 0.2, 0.3
_LEAST_NUCLEAR_SHARE, _LEAST_NUCLEAR_DENSITY = 0.05, 0.12
_THICKEST_DYE_UM = 150
_CRUMB_UM2, _CRUMB_REACH_UM = 1500, 12


@dataclass(frozen=True)
class Patch:
    corner: tuple[int, int]
    """The (x, y) in the picture at which `pixels` begins."""
    pixels: Mask
    score: float
    is_ink: bool
    """Whether it is a broad and even tint, such as pen ink, which may hide cells."""


def find_patches(densities: Floats, usual_density: float) -> list[Patch]:
    """`usual_density` is the optical density in green that the slide's tissue has."""
    picture = _Picture(densities, usual_density)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(picture.filled.view(np.uint8), connectivity=4)
    patches = []
    surface_stain = np.zeros(labels.shape, bool)
    for label in np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] >= _SMALLEST_UM2) + 1:
        x, y, width, height, _ = boxes[label].tolist()
        left, top = max(0, x - _SURROUNDINGS_UM), max(0, y - _SURROUNDINGS_UM)
        box = np.s_[top : y + height + _SURROUNDINGS_UM, left : x + width + _SURROUNDINGS_UM]
        signs = _Signs(picture, box, labels[box] == label)
        if signs.hue_share < _LEAST_HUE_SHARE / 2 or ((score := signs.score()) < _LEAST_SCORE and not signs.is_ink):
            continue
        patches.append(Patch((left, top), closed(signs.own, _NOTCH_UM), score, signs.is_ink))
        if signs.is_ink or (score == DOUBTFUL and not signs.is_in_tissue):
            surface_stain[box] |= signs.own
    near = grown(surface_stain, _CRUMB_REACH_UM) if surface_stain.any() else surface_stain
    return [replace(patch, score=min(patch.score, DOUBTFUL)) if _is_crumb(patch, near) else patch for patch in patches]


def _is_crumb(patch: Patch, near_ink: Mask) -> bool:
    """Return whether a patch is small and lies beside ink, from which it has probably broken off."""
    left, top = patch.corner
    beside = near_ink[top:, left:][: patch.pixels.shape[0], : patch.pixels.shape[1]][patch.pixels]
    return len(beside) < _CRUMB_UM2 and bool(beside.any())


class _Picture:
    """The maps that all patches of a picture are judged by."""

    def __init__(self, densities: Floats, usual_density: float) -> None:
        self._solid_from = float(np.clip(_SOLID_SHARE_OF_USUAL * usual_density, *_SOLID_DENSITIES))
        self.densities = cast(Floats, cv2.GaussianBlur(densities, (0, 0), 1))
        red, self._green, blue = cv2.split(self.densities)
        self.amount = chromogen_in(self.densities)
        faint = (self.amount > FAINTEST) & (blue > _LEAST_BLUE_OVER_RED * red)
        strong = closed(self._above_half_peak(faint), 3)
        self.cores = _with_holes_filled(strong)
        # What is left may be a blush around the cells, or paler cells. It is parted from them, to be judged by itself.
        apart = ~grown(self.cores, _EDGE_UM)
        rest = opened(closed(faint, 3) & apart, 2)
        self.stained = strong | rest
        self.filled = self.cores | _with_holes_filled(rest) & apart

    def _above_half_peak(self, faint: Mask) -> Mask:
        """Cut each area of stain at half its height, which is where the edge of a blurred shape lies."""
        count, labels = cv2.connectedComponents(faint.view(np.uint8), connectivity=4)
        owners, amounts = labels[faint].astype(int), self.amount[faint]
        peaks = np.zeros(count, np.float32)
        np.maximum.at(peaks, owners, amounts)
        above = faint.copy()
        above[faint] = amounts > np.minimum(peaks / 2, _ALWAYS_STAINED)[owners]
        return above

    @cached_property
    def solid(self) -> Mask:
        """The tissue that is not strongly stained. Fat is not solid, since its walls are too thin to darken an area."""
        unstained = (~grown(self.cores, _EDGE_UM)).astype(np.float32)
        excess = (self._green.clip(0, 3 * self._solid_from) - self._solid_from) * unstained
        return (cv2.blur(excess, (15, 15)) > 0) & ~self.cores

    @cached_property
    def open_space(self) -> Mask:
        """The glass and the fat, with any crumbs of ink on them."""
        patches = Regions(self.cores)
        occupied = opened(self.solid, _EDGE_UM) | patches.where(patches.areas >= _CLUSTER_UM2)
        return opened(~occupied, _OPEN_SPACE_REACH_UM)


def _with_holes_filled(stained: Mask) -> Mask:
    """Fill the holes that nuclei leave, since cytokeratin is in the cytoplasm."""
    holes = Regions(~stained, diagonal=False)
    return stained | holes.where(holes.areas < _LARGEST_HOLE_UM2)


class _Signs:
    """The evidence that one patch is made of stained cells. `own` marks the patch within the picture's `box`."""

    def __init__(self, picture: _Picture, box: tuple[slice, slice], own: Mask) -> None:
        self._picture = picture
        self._box = box
        self.own = own
        self._stained = own & picture.stained[box]
        self._amounts = picture.amount[box][self._stained]
        self.hue_share = _mean(has_chromogen_hue(picture.densities[box][self._stained]))

    def score(self) -> float:
        if self._is_flat:
            return 0.0
        strength, peak = np.quantile(self._amounts, (0.75, 0.95)).tolist()
        background = self._background
        contrast = max(0, strength - _BACKGROUND_WEIGHT * background)
        # The area is taken at half the peak, so that it does not grow with the strength of the stain. A faint cell
        # must be larger than a dark one, because plasma cells take up some stain.
        area = int(self.own.sum() - (self._amounts < peak / 2).sum())
        size = area / _CELL_UM2 * min(1, contrast / _FULL_CONTRAST)
        margins = (contrast / _LEAST_CONTRAST, self._width / _CELL_WIDTH_UM, self.hue_share / _LEAST_HUE_SHARE)
        # Among patches that pass every test with ease, the largest comes first.
        evidence = size if min(margins) > _EASILY else min(size, min(margins) ** _STEEPNESS)
        score = evidence**2 / (1 + evidence**2)
        is_sharp = background < _SHARP_EDGE * strength
        is_cluster = area >= _CLUSTER_UM2 and is_sharp and self._width >= _CELL_WIDTH_UM
        if score < DOUBTFUL and not is_cluster:
            return score
        if self.is_in_tissue or (is_cluster and self._shows_nuclei()):
            return max(score, DOUBTFUL)
        return DOUBTFUL if is_cluster else DOUBTFUL * min(self._solid_share, 0.5)

    @property
    def is_ink(self) -> bool:
        """Whether the patch is as even as ink, and too dark for a blush."""
        return self._is_flat and float(np.median(self._amounts)) > _ALWAYS_STAINED

    @cached_property
    def _is_flat(self) -> bool:
        """Whether the stain is as even as ink. Nuclei, membranes and gaps make the stain of cells uneven."""
        if self._width < _BROAD_UM:
            return False
        # This difference cancels the nuclei that show through a transparent ink.
        stain = self._picture.densities[self._box] @ np.array([-1.7, 1, 1], np.float32)
        detail = cv2.GaussianBlur(stain, (0, 0), 1.5) - cv2.GaussianBlur(stain, (0, 0), 5)
        inner = self._depths > _TEXTURE_MARGIN_UM
        texture = detail[inner].std() / max(stain[inner].mean(), FAINTEST)
        return bool(texture < _LEAST_TEXTURE or (texture < _CLEAR_TEXTURE and self._has_soft_edge()))

    def _has_soft_edge(self) -> bool:
        """Return whether the stain rises across the edge by much less than its height further in."""
        amounts = self._picture.amount[self._box]
        just_inside, further_in = (np.abs(self._depths - depth) <= 1 for depth in (_EDGE_UM, 4 * _EDGE_UM))
        if not just_inside.any():
            return False
        return bool(amounts[just_inside].mean() - self._background < _SOFT_EDGE * amounts[further_in].mean())

    @cached_property
    def is_in_tissue(self) -> bool:
        """Whether tissue surrounds the patch, or it is too thick to be marking dye or the stain of a dried edge."""
        if self._width > _THICKEST_DYE_UM:
            touches_tissue = self._solid_share > _LEAST_SOLID_SHARE / 2 or not self._ring(_SURROUNDINGS_UM).any()
            if touches_tissue and self.hue_share > _CLEAR_HUE_SHARE:
                return True
        open_share = _mean(self._picture.open_space[self._box][self._ring(_SURROUNDINGS_UM / 2)])
        return open_share < _MOST_OPEN_SHARE and self._solid_share > _LEAST_SOLID_SHARE

    @cached_property
    def _solid_share(self) -> float:
        return _mean(self._picture.solid[self._box][self._ring(_SURROUNDINGS_UM)])

    def _shows_nuclei(self) -> bool:
        inner = self._depths > _EDGE_UM
        red, _, blue = self._picture.densities[self._box][inner].T
        return _mean((red > _LEAST_NUCLEAR_DENSITY) & (blue < red)) > _LEAST_NUCLEAR_SHARE

    @cached_property
    def _background(self) -> float:
        """The usual amount of chromogen in the tissue just outside the patch."""
        amounts = self._picture.amount[self._box][self._ring(2 * _EDGE_UM) & self._picture.solid[self._box]]
        return max(0.0, float(np.median(amounts))) if len(amounts) else 0.0

    def _ring(self, reach_um: float) -> Mask:
        """Mark the pixels around the patch, beyond the blur of its edge and without other stained cells."""
        return (self._distances > _EDGE_UM) & (self._distances <= reach_um) & ~self._picture.cores[self._box]

    @cached_property
    def _distances(self) -> Floats:
        return _distances_within(~self.own)

    @cached_property
    def _depths(self) -> Floats:
        return _distances_within(self.own)

    @cached_property
    def _width(self) -> float:
        """The diameter of the largest disc that fits in the patch. It is finite even if the patch fills the picture."""
        return min(2 * float(self._depths.max()), max(self.own.shape))


def _distances_within(mask: Mask) -> Floats:
    return cast(Floats, cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5))


def _mean(marked: Mask) -> float:
    return float(marked.mean()) if marked.size else 0.0
