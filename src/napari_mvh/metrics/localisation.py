"""Measures how well lesions are located: the ground truth of each tile, and the FROC score of CAMELYON16."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import measure

from napari_mvh.arrays import Floats, Integers, Mask

FALSE_POSITIVE_RATES = (0.25, 0.5, 1, 2, 4, 8)
_MASK_UM = 7.776
"""CAMELYON16 evaluates on level 5 of a slide that has 0.243 µm a pixel."""
_GROWTH_UM = 37.5
_MIN_LESION_UM = 275


def tile_truth(truth: shapely.Geometry, coords: Integers, tile_size: tuple[int, int]) -> tuple[Mask, int]:
    """Return which tiles have their centre in `truth`, and how many tiles of the grid inside it were not analysed."""
    half = np.array(tile_size) / 2
    shapely.prepare(truth)
    inside = shapely.intersects_xy(truth, coords + half)
    offset = coords[0] % tile_size if len(coords) else np.zeros(2, int)
    on_grid: set[tuple[int, int]] = set()
    for part in shapely.get_parts(truth) if not truth.is_empty else []:
        first, last = ((np.reshape(part.bounds, (2, 2)) - offset) // tile_size).astype(int)
        cells = np.mgrid[max(first[0], 0) : last[0] + 1, max(first[1], 0) : last[1] + 1].reshape(2, -1).T
        centres = cells * tile_size + offset + half
        annotated = cells[shapely.intersects_xy(truth, centres)]
        on_grid.update(map(tuple, annotated.tolist()))
    if not on_grid or not len(coords):
        return inside, len(on_grid)
    # Tiles are matched by distance, because another tool's tiles may overlap or lie on several grids.
    distances = KDTree((coords - offset) / tile_size).query(list(on_grid), p=np.inf)[0]
    return inside, int((distances > 0.5).sum())


@dataclass(frozen=True)
class SlideHits:
    """The scores of one slide's detections, divided into those that hit a lesion and the false positives."""

    lesion_scores: list[float]
    """The score of each lesion's best detection, or −inf for a lesion that was missed."""
    false_scores: list[float]


def match_detections(truth_um: shapely.Geometry, points_um: Floats, scores: Floats) -> SlideHits:
    """Match a slide's detections to its annotated lesions, by CAMELYON16's rules.

    Lesions are the annotations grown by 37.5 µm. Those under 275 µm long are neither targets nor false positives.
    """
    if truth_um.is_empty:
        return SlideHits([], scores.tolist())
    lesions, corner = _lesion_map(truth_um)
    places = np.floor(points_um.reshape(-1, 2) / _MASK_UM).astype(int) - corner
    on_map = ((places >= 0) & (places < lesions.shape[::-1])).all(1)
    hit = np.zeros(len(places), int)
    hit[on_map] = lesions[places[on_map, 1], places[on_map, 0]]
    targets = [r.label for r in measure.regionprops(lesions) if r.axis_major_length * _MASK_UM >= _MIN_LESION_UM]
    lesion_scores = [float(scores[hit == label].max(initial=-np.inf)) for label in targets]
    return SlideHits(lesion_scores, false_scores=scores[hit == 0].tolist())


def _lesion_map(truth_um: shapely.Geometry) -> tuple[Integers, Integers]:
    """Return a label image of the grown lesions, and the (column, row) of its top-left cell on the slide."""
    margin = round(_GROWTH_UM / _MASK_UM) + 2
    first, last = np.floor(np.reshape(truth_um.bounds, (2, 2)) / _MASK_UM).astype(int)
    corner = first - margin
    mask = np.zeros((last + margin + 1 - corner)[::-1], bool)
    # scikit-image's `polygon` tries every vertex for every pixel, and would take minutes for a macrometastasis.
    for part in shapely.get_parts(shapely.transform(truth_um, lambda points: points / _MASK_UM - corner - 0.5)):
        shapely.prepare(part)
        left, top, right, bottom = np.ceil(part.bounds).astype(int)
        rows, columns = np.ogrid[top : bottom + 1, left : right + 1]
        mask[top : bottom + 1, left : right + 1] |= shapely.intersects_xy(part, columns, rows)
    reach = np.hypot(*np.mgrid[-margin : margin + 1, -margin : margin + 1]) < _GROWTH_UM / _MASK_UM
    grown = ndimage.binary_fill_holes(ndimage.binary_dilation(mask, reach))
    return measure.label(grown, connectivity=2), corner


class Detections:
    """The detections on several slides, sorted once so that FROC is quick to compute for each resample."""

    def __init__(self, slides: Sequence[SlideHits]) -> None:
        self._slides = len(slides)
        lesions, self._lesion_slides = _best_first([slide.lesion_scores for slide in slides])
        false, self._false_slides = _best_first([slide.false_scores for slide in slides])
        thresholds = np.unique(np.r_[lesions[np.isfinite(lesions)], false, np.inf])[::-1]
        self._lesions_above = np.searchsorted(-lesions, -thresholds, "right")
        self._false_above = np.searchsorted(-false, -thresholds, "right")

    def curve(self, counts: Floats | None = None) -> tuple[Floats, Floats] | None:
        """Return the false positives per slide and the sensitivity, from the strictest threshold down.

        `counts` says how often each slide counts. Returns None if there are no lesions.
        """
        counts = np.ones(self._slides) if counts is None else counts
        found, false = (np.r_[0, counts[slides].cumsum()] for slides in (self._lesion_slides, self._false_slides))
        return (false[self._false_above] / counts.sum(), found[self._lesions_above] / found[-1]) if found[-1] else None

    def froc(self, counts: Floats | None = None) -> float | None:
        curve = self.curve(counts)
        return None if curve is None else float(np.interp(FALSE_POSITIVE_RATES, *curve).mean())


def _best_first(scores: Sequence[Sequence[float]]) -> tuple[Floats, Integers]:
    """Sort the scores of all slides from the highest down, and return them with the index of each one's slide."""
    joined = np.array([score for slide in scores for score in slide], float)
    order = np.argsort(-joined)
    return joined[order], np.repeat(np.arange(len(scores)), [len(slide) for slide in scores])[order]


def froc(slides: Sequence[SlideHits]) -> float | None:
    """Return the mean sensitivity at six rates of false positives, which are counted on all slides."""
    return Detections(slides).froc()
