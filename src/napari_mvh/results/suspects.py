"""The most suspicious places that no ROI covers, for checking a slide that looks clear."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.regions.roi import Roi
from napari_mvh.results.analysis import Analysis

MOST_PLACES = 12
"""At five seconds each, a minute."""
_APART_TILES = 2.5


@dataclass(frozen=True)
class Suspect:
    bounds: tuple[float, float, float, float]
    """Of one tile."""
    score: float


def suspects(analysis: Analysis, rois: Sequence[Roi]) -> list[Suspect]:
    """The best tiles that touch none of the `rois`, rejected ones included, and lie apart from each other."""
    layout = analysis.layout
    if layout is None or analysis.output is None:
        return []
    scores = _best_in_each_tile(analysis)
    boxes = np.c_[layout.coords, layout.coords + layout.tile_size]
    areas = [roi.outline for roi in rois if roi.is_area]
    if areas:
        scores[shapely.STRtree(shapely.box(*boxes.T)).query(areas, predicate="intersects")[1]] = -1
    found: list[Suspect] = []
    positions = layout.positions
    while len(found) < MOST_PLACES and scores.max() >= 0:
        row = int(scores.argmax())
        found.append(Suspect(tuple(boxes[row].tolist()), float(scores[row])))
        scores[np.linalg.norm(positions - positions[row], axis=1) < _APART_TILES] = -1
    return found


def _best_in_each_tile(analysis: Analysis) -> Floats:
    """By the map that the ROIs are cut from, so that the scores can be held against the threshold."""
    layout = analysis.layout
    assert layout is not None
    best = np.zeros(len(layout.coords))
    for name in analysis.card.findings:
        if analysis.fine is None:
            best = np.maximum(best, analysis.scores(name))
            continue
        cells, (cell_width, _) = analysis.score_map(name)
        side = round(layout.tile_size[0] / cell_width)
        columns, rows = (layout.coords // layout.tile_size).T
        best = np.maximum(best, cells.reshape(len(cells) // side, side, -1, side)[rows, :, columns].max((1, 2)))
    return best
