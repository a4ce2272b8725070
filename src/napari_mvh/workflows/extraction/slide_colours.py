"""Estimating a slide's stain normalisation from tiles that are spread over its tissue."""

import numpy as np

from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.progress import Progress, Steps
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.slide import Slide
from napari_mvh.slides.stain import Recolouring, estimate_recolouring
from napari_mvh.slides.tiles import read_batch
from napari_mvh.slides.tissue.finder import find_tissue

NOT_NORMALISED = "The stain could not be estimated, so the colours were left as they are. Is this an H&E slide?"
_SAMPLED_TILES = 100
_SAMPLED_SIDE = 64
_MIN_TISSUE_SHARE = 0.2


def recolouring_for(slide: Slide, feature_spec: FeatureSpec) -> Steps[Recolouring | None]:
    """Estimate how to normalise a slide's stain.

    It ignores the user's tissue settings and corrections, so that a tile's cached features never depend on them.
    """
    if feature_spec.stain == "none":
        return None
    tissue = yield from find_tissue(slide, TileGrid.covering(slide, feature_spec.tile_um))
    cells = tissue.tiles(_MIN_TISSUE_SHARE)
    samples = []
    chosen = cells[np.linspace(0, len(cells) - 1, min(len(cells), _SAMPLED_TILES)).astype(int)]
    step = max(1, feature_spec.tile_px // _SAMPLED_SIDE)
    for done, cell in enumerate(chosen):
        yield Progress("Estimating the stain", done, len(chosen))
        samples.append(read_batch(slide, tissue.grid, cell[None], feature_spec.tile_px).pixels[0, ::step, ::step])
    return estimate_recolouring(feature_spec.stain, np.stack(samples)) if samples else None
