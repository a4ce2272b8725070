"""The shipped model on mosaics of real validation tiles."""

import zipfile

import numpy as np
import pytest
import shapely

import napari_mvh
from benchmarks.pcam_cohort import TILE_PX, Tile, layouts, write_slide


@pytest.fixture(scope="module")
def archive(data):
    with zipfile.ZipFile(data / "pcam/valid.zip") as opened:
        yield opened


@pytest.mark.parametrize("lesion_at_rim", [False, True])
def test_a_lesion_at_the_rim_is_found_and_its_absence_too(archive, tmp_path, lesion_at_rim):
    _, tiles = next(layouts(archive.namelist(), "valid", 1, side=20))
    tumour = iter(np.random.default_rng(0).permutation([name for name in archive.namelist() if name.startswith("1/")]))
    rim = tiles[-1]
    if lesion_at_rim:
        tiles = [
            Tile(*t[:2], next(tumour), True) if np.hypot(t.row - rim.row, t.column - rim.column) < 3 else t
            for t in tiles
        ]
    write_slide(tmp_path / "a.svs", tiles, archive, 20)
    analysis = napari_mvh.analyse(tmp_path / "a.svs")
    assert analysis.tiles_analysed == pytest.approx(len(tiles), rel=0.05)
    assert analysis.prediction == ("tumour" if lesion_at_rim else "normal")
    assert "Untested on whole slides" in analysis.card.validation
    if lesion_at_rim:
        assert analysis.rois()[0].outline.distance(shapely.Point(rim.column * TILE_PX, rim.row * TILE_PX)) < TILE_PX
