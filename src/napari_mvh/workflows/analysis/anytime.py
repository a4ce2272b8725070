"""Embedding a slide in rounds, so that there is an answer at any time."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_mvh.arrays import Mask
from napari_mvh.models.model import Model
from napari_mvh.progress import Progress, Steps, current_viewport
from napari_mvh.results.analysis import Analysis
from napari_mvh.workflows.analysis.tile_order import FILL_TILES, TileOrder
from napari_mvh.workflows.batch.batches import EMBEDDING_STAGE
from napari_mvh.workflows.extraction.slide_features import SlideFeatures

_PROVISIONAL_TIME_SHARE = 0.04
"""Showing a provisional result costs about as much again, and both together must stay under a tenth of the run."""
_MIN_SECONDS_BETWEEN_PROVISIONAL = 1.5
_FILL_TILES_ON_GPU = 4096


def embed_promising_first(
    tiles: SlideFeatures, model: Model, budget: float, so_far: Callable[[], Analysis] | None
) -> Steps[None]:
    goal = max(1, math.floor(budget * len(tiles.cells)))
    if budget == 1:  # under a budget, what happens to be cached must not change which tiles count
        tiles.take_cached(np.arange(len(tiles.cells)))
    fill_tiles = FILL_TILES if tiles.device.type == "cpu" else _FILL_TILES_ON_GPU
    order = TileOrder(tiles.cells, spread=budget < 1, fill_tiles=fill_tiles)
    observed = np.zeros_like(tiles.seen)
    next_provisional = 0.0
    while (left := goal - int(tiles.seen.sum())) > 0:
        fresh = np.flatnonzero(tiles.embedded & ~observed)
        if len(fresh):
            order.observe(fresh, model.own_evidence(tiles.features[fresh]))
            observed[fresh] = True
        progress = Progress(EMBEDDING_STAGE)
        for progress in tiles.embed(order.next_rows(tiles.seen, _in_view(tiles))[:left], goal):
            yield progress
        start = time.monotonic()
        if so_far and tiles.seen.sum() < goal and start >= next_provisional:
            analysis = so_far()
            wait = (time.monotonic() - start) / _PROVISIONAL_TIME_SHARE
            next_provisional = start + max(wait, _MIN_SECONDS_BETWEEN_PROVISIONAL)
            yield replace(progress, partial=analysis)


def _in_view(tiles: SlideFeatures) -> Mask | None:
    if (viewport := current_viewport()) is None:
        return None
    first, last = np.reshape(viewport, (2, 2)) // (tiles.tissue.grid.tile_width, tiles.tissue.grid.tile_height)
    return np.logical_and(tiles.cells >= first, tiles.cells <= last).all(axis=1)
