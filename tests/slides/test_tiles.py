import queue
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from benchmarks.reference_reader import read_tiles
from napari_mvh.models.card import read_card
from napari_mvh.models.catalogue import find_model
from napari_mvh.progress import finish
from napari_mvh.slides import slide as slide_module
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.tiles import read_batch, reading_order, supply_tiles
from napari_mvh.slides.tissue.finder import find_tissue
from tests.encoders.loading import cosines, encoder_of
from tests.helpers import write_tiff


@pytest.mark.parametrize(
    "layout", [{"compression": "jpeg", "tile": (32, 32)}, {"compression": "zlib", "tile": (32, 32)}]
)
def test_a_straight_run_decodes_each_chunk_about_once_though_a_row_outgrows_the_cache(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(slide_module, "CACHE_BYTES", 1 << 20)
    pixels = np.random.default_rng(0).integers(0, 256, (320, 16_000, 3), np.uint8)
    with open_slide(write_tiff(tmp_path / "wide.tif", pixels, **layout)) as slide:
        decoded, decode = [], slide._source.decode
        monkeypatch.setattr(slide._source, "decode", lambda *chunk: decoded.append(chunk) or decode(*chunk))
        grid = TileGrid.covering(slide, 20)
        cells = np.argwhere(np.ones((grid.rows, grid.columns)))[:, ::-1]
        cells = cells[reading_order(slide, grid, cells, 40)]
        supplied = np.concatenate([batch.cells for batch in supply_tiles(slide, grid, cells, 40, 8)])
    assert np.array_equal(supplied, cells)
    assert len(Counter(decoded)) == 10 * 500
    assert len(decoded) < 1.03 * 10 * 500


def test_processes_supply_what_threads_do(corner_slide):
    with open_slide(corner_slide[0]) as slide:
        grid = TileGrid.covering(slide, 60)
        cells = np.argwhere(np.ones((grid.rows, grid.columns)))[:, ::-1]
        batches = [[vars(b) for b in supply_tiles(slide, grid, cells, 48, 16, in_processes=p)] for p in (False, True)]
    np.testing.assert_equal(*batches)


@pytest.mark.parametrize(
    ("name", "mpp", "least"),
    [
        ("cmu-1-small-region.svs", None, 0.995),
        ("cmu-1-dicom", None, 0.995),
        ("tcga-jpeg2000-no-mpp.svs", 0.6, 0.995),
        ("tcga-jpeg2000-no-mpp.svs", 0.5, 0.97),  # now its second level serves, which was compressed anew
    ],
)
def test_features_of_real_slides_match_the_reference_readers(data, name, mpp, least):
    feature_spec = read_card(find_model("lymph-node")).feature_spec
    path = data / "slides" / name
    with open_slide(path, mpp) as slide:
        grid = TileGrid.covering(slide, feature_spec.tile_um)
        cells = finish(find_tissue(slide, grid)).tiles(0.2)[::3][:40]
        (batch,) = supply_tiles(slide, grid, cells, feature_spec.tile_px, len(cells))
    size = (grid.tile_width, grid.tile_height)
    expected = read_tiles(min(path.glob("*.dcm")) if path.is_dir() else path, cells * size, size, feature_spec.tile_px)
    encoder = encoder_of(feature_spec)
    assert cosines(encoder.embed(batch.pixels), encoder.embed(expected)).mean() >= least


@pytest.mark.parametrize("shares_memory", [True, False])
def test_batches_that_were_abandoned_in_other_processes_spoil_no_later_ones(corner_slide, shares_memory, monkeypatch):
    if not shares_memory:
        monkeypatch.setattr("napari_mvh.slides.shared_memory._unused", queue.SimpleQueue())
        monkeypatch.delattr("os.memfd_create", raising=False)
    with open_slide(corner_slide[0]) as slide:
        grid = TileGrid.covering(slide, 32)
        cells = np.mgrid[:20, :16].reshape(2, -1).T
        with closing(supply_tiles(slide, grid, cells[::-1], 64, 100, in_processes=True)) as abandoned:
            next(abandoned)
        supplied = [batch.pixels for batch in supply_tiles(slide, grid, cells, 64, 7, in_processes=True)]
        np.testing.assert_array_equal(np.concatenate(supplied), read_batch(slide, grid, cells, 64).pixels)
