"""Analysing a cytokeratin stain by its colours, with no encoder and no network. Loads no torch."""

from pathlib import Path

import cv2
import numpy as np
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.features.bag import Layout
from napari_mvh.models.card import ModelCard
from napari_mvh.models.prediction import Prediction
from napari_mvh.progress import Progress, Steps
from napari_mvh.regions.polygons import clean
from napari_mvh.results import scope
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.fine_scores import LEVELS, FineScores
from napari_mvh.results.outlined import Outlined
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.slides.chromogen.colours import glass_colour
from napari_mvh.slides.chromogen.search import Search
from napari_mvh.slides.files.keys import slide_key_of
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.tissue.finder import find_tissue
from napari_mvh.slides.tissue.tissue_map import TissueEdits, TissueMap
from napari_mvh.workflows.analysis.slide_stain import is_he, thumbnail_of

_TILE_UM = 98


def analyse_stain(source: Path, card: ModelCard, settings: AnalysisSettings, edits: TissueEdits) -> Steps[Analysis]:
    with open_slide(source, settings.mpp) as slide:
        grid = TileGrid.covering(slide, _TILE_UM)
        tissue = (yield from find_tissue(slide, grid, remove_ink=settings.remove_ink)).edited(edits)
        thumbnail = thumbnail_of(slide)
        he = is_he(thumbnail)
        search = Search(slide, tissue, glass_colour(thumbnail))
        yield from search.run(closely=not he)
    yield Progress("Scoring the slide")
    found = [Outlined(clean(piece.outline), piece.score) for piece in search.pieces]
    fine = _score_map(found, tissue)
    size = (grid.tile_width, grid.tile_height)
    cells = tissue.tiles(0)
    layout = Layout(cells * size, size, slide.require_pixel_size(), (slide.width, slide.height), slide.bounds_origin)
    side = tissue.cells_per_tile
    scores = fine.scores(0).reshape(grid.rows, side, grid.columns, side).max((1, 3))[cells[:, 1], cells[:, 0]]
    return Analysis(
        source,
        card,
        settings,
        "complete" if len(cells) else "no_tissue",
        layout=layout,
        output=_prediction(scores, card) if len(cells) else None,
        tissue=tissue,
        fine=fine,
        outlined=tuple(found),
        slide_key=slide_key_of(source),
        device="CPU",
        scope=scope.Scope("H&E" if he else "other", None, {scope.ANOTHER_STAIN: "This is H&E."} if he else {}),
    )


def _score_map(findings: list[Outlined], tissue: TissueMap) -> FineScores:
    levels = tissue.tissue.astype(np.uint16)
    for finding in sorted(findings, key=lambda finding: finding.peak_score):
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(finding.area))]
        level = min(LEVELS - 1, round(finding.peak_score * LEVELS))
        cv2.fillPoly(levels, [(ring // tissue.cell_size).astype(np.int32) for ring in rings], level)
    return FineScores(levels[None], tissue.cell_size)


def _prediction(scores: Floats, card: ModelCard) -> Prediction:
    by_class = np.stack([1 - scores, scores], 1)
    strongest = by_class[scores.argmax()].astype(float)
    return Prediction(strongest, *card.rule.decide(strongest), by_class, None, None)
