"""`--fast`: a quick look at every tile, and the model only where that leaves a doubt.

Which tiles the model gets depends on the slide alone, and not on the cache or on where the user looks.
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
_SUSPICIOUS_FROM = 0.4
"""Under a third of the normal validation tiles reach it, and 99% of those that would get an outline by themselves."""
_SAMPLE_STEP = 4
"""The model sees one tile in this many, across and down, whatever the quick look says."""
_ALWAYS_FOLLOWED = 32
"""This many of the best tiles have their neighbours analysed too, however low they score: the verdict rests on them."""
_MOST_OVERLOOKED = 0.5
_FEWEST_TO_JUDGE = 8


def quick_look_of(card: ModelCard) -> QuickLook | None:
    with suppress(ExportError):  # ONNX Runtime is missing, of which the encoder will say more
        return None if (file := quick_look_file(card)) is None else QuickLook(file)
    return None


def embed_suspicious_tiles(tiles: SlideFeatures, model: Model, look: QuickLook, previews: Previews) -> Steps[list[str]]:
    """Embed some tiles, and mark the others as skipped. Returns notes."""

    def embed(wanted: Mask) -> Steps[None]:
        tiles.skipped &= ~wanted
        steps = tiles.embed(np.flatnonzero(wanted & ~tiles.seen), int((~tiles.skipped).sum()))
        return relayed(steps, previews.preview_if_due)

    columns, rows = (tiles.cells - tiles.cells.min(0)).T
    yield from embed((rows % _SAMPLE_STEP == 0) & ((columns + rows // 2) % _SAMPLE_STEP == 0))
    suspicious = (yield from look.over(tiles)) >= _SUSPICIOUS_FROM
    tiles.skipped = ~tiles.seen
    yield from embed(suspicious)
    if not tiles.embedded.any():  # there is no verdict without a tile
        yield from embed(~tiles.seen)
    while tiles.skipped.any():
        found, leads = _findings_and_leads(tiles, model)
        # A tumour that the quick look is blind to was found by chance, so there may be more of it.
        if found.sum() >= _FEWEST_TO_JUDGE and (~suspicious[found]).mean() > _MOST_OVERLOOKED:
            yield from embed(~tiles.seen)
            return [DISTRUSTED]
        if not (around := _around(tiles, leads) & ~tiles.seen).any():
            break
        yield from embed(around)
    return []


def _findings_and_leads(tiles: SlideFeatures, model: Model) -> tuple[Mask, Mask]:
    """The tiles that score as a finding; and with them the best others, and those that an outline would cross."""
    bag = tiles.bag()
    findings = model.card.task.findings
    scores = model.tile_scores(bag)[:, findings].max(1)
    peaks = np.exp(model.close_reader(bag)(bag.features, np.arange(len(bag))[:, None])[:, findings].max((1, 2, 3)))
    found, leads = np.zeros((2, len(tiles.cells)), bool)
    level = model.card.outline_level(model.card.roi_threshold)
    found[tiles.embedded] = scores >= level
    best = scores >= np.sort(scores)[-_ALWAYS_FOLLOWED:][0]
    leads[tiles.embedded] = best | (peaks >= level)
    return found, leads


def _around(tiles: SlideFeatures, marked: Mask) -> Mask:
    columns, rows = tiles.cells.T
    picture = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    picture[rows, columns] = marked
    return grown(picture, 1)[rows, columns]
