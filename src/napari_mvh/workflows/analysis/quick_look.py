"""The quick look of `--fast`: a network a thirtieth the size of a model's encoder, trained to imitate it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from napari_mvh.arrays import Floats, Integers, Pixels
from napari_mvh.encoders.runtimes.onnx_runner import INPUT_NAME, open_session
from napari_mvh.progress import Progress, Steps
from napari_mvh.slides.focus import blurred_parts
from napari_mvh.slides.tiles import reading_order
from napari_mvh.workflows.extraction.slide_features import SlideFeatures

_STRIP_TILES = 32
_BLURRED_SHARE = 0.15


class QuickLook:
    def __init__(self, network: Path) -> None:
        self._session = open_session(network)

    def suspicion(self, pixels: Pixels) -> Floats:
        """Score each tile from 0 to 1, by how much its most suspicious quarter looks like a finding."""
        return self._session.run(None, {INPUT_NAME: pixels})[0]

    def over(self, tiles: SlideFeatures) -> Steps[Floats]:
        """Score all of a slide's tiles.

        They are read in strips, because reading a single tile takes longer than scoring it. All tiles of a strip that
        is partly unreadable score 1, so that none of them is skipped. So do tiles that are partly blurred.
        """
        grid = tiles.tissue.grid
        side = tiles.recipe.feature_spec.tile_px
        mpp = tiles.recipe.feature_spec.tile_mpp

        def look(strip: Integers) -> Floats:
            column, row = tiles.cells[strip[0]].tolist()
            pixels, gaps = tiles.slide.read_patch(grid.box(column, row, len(strip)), side * len(strip), side)
            if gaps:
                return np.ones(len(strip))
            squares = np.stack(np.hsplit(pixels, len(strip)))
            is_blurred = [blurred_parts(square, mpp).mean() >= _BLURRED_SHARE for square in squares]
            return np.maximum(self.suspicion(squares), is_blurred)

        strips = _strips(tiles.cells, reading_order(tiles.slide, grid, tiles.cells, side))
        suspicions = np.empty(len(tiles.cells))
        done = 0
        pool = ThreadPoolExecutor(torch.get_num_threads(), thread_name_prefix="quick-look")
        try:
            for strip, found in zip(strips, pool.map(look, strips), strict=True):
                suspicions[strip] = found
                done += len(strip)
                yield Progress("Taking a quick look", done, len(suspicions))
        finally:
            pool.shutdown(cancel_futures=True)
        return suspicions


def _strips(cells: Integers, order: Integers) -> list[Integers]:
    """Split the row numbers in `order` into short strips of horizontally adjacent tiles."""
    runs = np.split(order, 1 + np.flatnonzero((np.diff(cells[order], axis=0) != (1, 0)).any(1)))
    return [strip for run in runs for strip in np.array_split(run, -(-len(run) // _STRIP_TILES))]
