"""Fast screening: a quick look scores every tile, and the model analyses only the suspicious ones and a sample.

The choice of tiles depends only on the slide, and not on the cache or on the viewport.
"""

from contextlib import suppress

import numpy as np

from napari_mvh.arrays import Mask
from napari_mvh.encoders.runtimes.onnx_runner import ExportError
from napari_mvh.models.card import ModelCard
from napari_mvh.models.catalogue import quick_look_file
from napari_mvh.models.model import Model
from napari_mvh.progress import Steps, relayed
from napari_mvh.slides.tissue.morphology import grown
from napari_mvh.workflows.analysis.anytime import Previews
from napari_mvh.workflows.analysis.quick_look import QuickLook
from napari_mvh.workflows.extraction.slide_features import SlideFeatures

NO_QUICK_LOOK = "Fast screening needs the shipped 'lymph-node' and ONNX Runtime, so every tile was analysed."
DISTRUSTED = "The quick look overlooked too much of what the model found here, so every tile was analysed."
_SUSPICION_THRESHOLD = 0.4
"""Under a third of the normal validation tiles reach this score, and 99% of those that would get an outline do."""
_SAMPLE_STEP = 4
"""The model analyses every fourth tile in each direction, whatever the quick look says."""
_TOP_TILES = 32
"""The neighbours of this many top tiles are analysed however low those score, since the verdict depends on them."""
_MAX_MISSED_SHARE = 0.5
_MIN_FINDINGS_TO_JUDGE = 8


def quick_look_of(card: ModelCard) -> QuickLook | None:
    with suppress(ExportError):  # ONNX Runtime is missing. The encoder will warn of that.
        return None if (file := quick_look_file(card)) is None else QuickLook(file)
    return None


def embed_suspicious_tiles(tiles: SlideFeatures, model: Model, look: QuickLook, previews: Previews) -> Steps[list[str]]:
    """Embed the tiles that may hold a finding, and mark the others as skipped. Return notes for the user."""

    def embed(wanted: Mask) -> Steps[None]:
        tiles.skipped &= ~wanted
        steps = tiles.embed(np.flatnonzero(wanted & ~tiles.seen), int((~tiles.skipped).sum()))
        return relayed(steps, previews.preview_if_due)

    columns, rows = (tiles.cells - tiles.cells.min(0)).T
    yield from embed((rows % _SAMPLE_STEP == 0) & ((columns + rows // 2) % _SAMPLE_STEP == 0))
    suspicious = (yield from look.over(tiles)) >= _SUSPICION_THRESHOLD
    tiles.skipped = ~tiles.seen
    yield from embed(suspicious)
    if not tiles.embedded.any():  # A verdict needs at least one tile.
        yield from embed(~tiles.seen)
    while tiles.skipped.any():
        found, seeds = _findings_and_seeds(tiles, model)
        # If the quick look missed most of the findings, they were found by chance, and there may be more.
        if found.sum() >= _MIN_FINDINGS_TO_JUDGE and (~suspicious[found]).mean() > _MAX_MISSED_SHARE:
            yield from embed(~tiles.seen)
            return [DISTRUSTED]
        if not (around := _around(tiles, seeds) & ~tiles.seen).any():
            break
        yield from embed(around)
    return []


def _findings_and_seeds(tiles: SlideFeatures, model: Model) -> tuple[Mask, Mask]:
    """Return masks of the tiles that score as a finding, and of the tiles whose neighbours must be analysed."""
    bag = tiles.bag()
    findings = model.card.task.findings
    scores = model.tile_scores(bag)[:, findings].max(1)
    peaks = np.exp(
        model.offset_tile_scorer(bag)(bag.features, np.arange(len(bag))[:, None])[:, findings].max((1, 2, 3))
    )
    found, seeds = np.zeros((2, len(tiles.cells)), bool)
    level = model.card.outline_level(model.card.roi_threshold)
    found[tiles.embedded] = scores >= level
    best = scores >= np.sort(scores)[-_TOP_TILES:][0]
    seeds[tiles.embedded] = best | (peaks >= level)
    return found, seeds


def _around(tiles: SlideFeatures, marked: Mask) -> Mask:
    columns, rows = tiles.cells.T
    picture = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    picture[rows, columns] = marked
    return grown(picture, 1)[rows, columns]
