"""Finds the highest-scoring areas outside all ROIs, so that a reviewer can check a slide that looks negative."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.regions.roi import Roi, centres_on_slide
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.fine_scores import LEVELS

MOST_PLACES = 12
"""At five seconds each, a reviewer can check this many in a minute."""
_APART_TILES = 2.5


@dataclass(frozen=True)
class Suspect:
    bounds: tuple[float, float, float, float]
    """A box of a tile's size, centred on the highest score."""
    score: float


def suspects(analysis: Analysis, rois: Sequence[Roi]) -> list[Suspect]:
    """Find the highest-scoring tiles that lie apart from each other and touch none of `rois`, rejected or not."""
    layout = analysis.layout
    if layout is None or analysis.output is None:
        return []
    scores, peaks = _best_in_each_tile(analysis)
    boxes = np.c_[layout.coords, layout.coords + layout.tile_size]
    areas = [roi.outline for roi in rois if roi.is_area]
    if areas:
        scores[shapely.STRtree(shapely.box(*boxes.T)).query(areas, predicate="intersects")[1]] = -1
    squares = np.tile(peaks, 2) + np.outer((-0.5, 0.5), layout.tile_size).ravel()
    found: list[Suspect] = []
    positions = layout.positions
    while len(found) < MOST_PLACES and scores.max() >= 0:
        row = int(scores.argmax())
        found.append(Suspect(tuple(squares[row].tolist()), float(scores[row])))
        scores[np.linalg.norm(positions - positions[row], axis=1) < _APART_TILES] = -1
    return found


def _best_in_each_tile(analysis: Analysis) -> tuple[Floats, Floats]:
    """Return each tile's highest score and the (x, y) of that score, from the same map that gives the ROIs."""
    layout = analysis.layout
    assert layout is not None and analysis.output is not None
    if analysis.fine is None:
        scores = analysis.output.tile_scores[:, analysis.card.task.findings].max(1)
        return scores, centres_on_slide(layout.coords, layout.tile_size, layout.slide_size)
    levels = analysis.fine.levels
    side = round(layout.tile_size[0] / analysis.fine.cell_size[0])
    columns, rows = (layout.coords // layout.tile_size).T
    by_tile = levels.reshape(len(levels), levels.shape[1] // side, side, -1, side)[:, rows, :, columns]
    cells = by_tile.max(1).reshape(len(rows), -1)
    within = np.stack(np.divmod(cells.argmax(1), side)[::-1], axis=1) + 0.5
    return cells.max(1) / LEVELS, layout.coords + within * analysis.fine.cell_size
