"""The table of areas, against shapes of known area that are cut into a slide."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

import napari_mvh
from benchmarks.colorectal_slides import write_mosaic
from benchmarks.colorectal_tiles import ColorectalTiles
from napari_mvh.progress import finish
from napari_mvh.regions.roi import Roi
from napari_mvh.results.areas import TissueAreas
from napari_mvh.results.review import Review
from napari_mvh.slides.phantom import draw_phantom
from napari_mvh.workflows.worklist.area_table import write_area_table
from napari_mvh.workflows.worklist.entry import Entry, Stored
from tests.helpers import read_rows, write_tiff

GLASS = (243, 242, 244)


def table_of(folder, slides):
    """`slides` maps each name to its file and what is on screen for it. The rows are keyed by slide and class."""
    entries = [Entry(name, path) for name, (path, _) in slides.items()]
    on_screen = {name: stored for name, (_, stored) in slides.items() if stored}
    finish(write_area_table(entries, on_screen, folder / "areas.csv"))
    return {(row["slide"], row["class"]): row for row in read_rows(folder / "areas.csv")}


def drawn(class_name, *bounds, state="accepted"):
    return Roi(shapely.box(*bounds), class_name, state=state)


def test_outlines_count_once_and_without_glass_holes_or_cracks(tmp_path):
    """Pixels are 1 µm. The section is 1.6 x 1.2 mm, with a crack of 0.1 x 1.2 mm and holes of 0.15 and 0.3 mm."""
    pixels = np.full((1500, 2000, 3), GLASS, np.uint8)
    pixels[150:1350, 200:1800] = np.tile(draw_phantom(1, 400, 400, [(200, 200, 600)], fill=True).pixels, (3, 4, 1))
    pixels[:, 600:700] = pixels[400:550, 900:1050] = pixels[800:1100, 1300:1600] = GLASS
    path = write_tiff(tmp_path / "cut.tif", pixels, mpp=1)
    rois = (
        *(drawn("Tumor", 0, 0, 900, 700), drawn("tumour", 500, 150, 1200, 700), drawn("necrosis", 300, 300, 400, 400)),
        *(drawn("stroma", 1200, 700, 1700, 1200), drawn("=cell", 300, 1000, 306, 1005)),
        *(drawn("tumour", 200, 700, 1200, 1350, state="rejected"), Roi(shapely.Point(300, 900), "Tumor", tail=(9, 9))),
    )
    rows = table_of(tmp_path, {"cut": (path, Stored(None, Review(rois)))})
    tissue = 1.6 * 1.2 - 0.1 * 1.2 - 0.15**2 - 0.3**2
    expected = {"tumour": 0.55 - 0.1 * 0.55 - 0.15**2 - 0.1**2, "stroma": 0.5**2 - 0.3**2}
    assert {name for _, name in rows} == {*expected, "necrosis", "'=cell"}
    for name, area in expected.items():
        row = rows["cut", name]
        assert float(row["tissue_mm2"]) == pytest.approx(tissue, rel=0.03)
        assert float(row["area_mm2"]) == pytest.approx(area, abs=0.02)
        assert float(row["share_of_tissue"]) == pytest.approx(area / tissue, abs=0.01)
    assert [float(rows["cut", name]["area_mm2"]) for name in ("necrosis", "'=cell")] == [0.01, 30e-6]


def test_a_tissue_map_calls_no_crack_fat_and_keeps_real_fat(data, tmp_path):
    tiles = ColorectalTiles.read()
    tumour, fat = (tiles.pixels[tiles.classes == name] for name in ("tumor", "adipose"))
    tumour = tumour[:48].reshape(6, 8, 150, 150, 3).copy()
    tumour[:, 3, :, 75:] = tumour[:, 4, :, :75] = GLASS
    write_mosaic(path := tmp_path / "cracked.tif", np.concatenate([*tumour, fat[:32]]), columns=8)
    rows = table_of(tmp_path, {"cracked": (path, Stored(napari_mvh.analyse(path, "colorectal"), Review()))})
    tile_mm2 = (150 * 0.495e-3) ** 2
    tiles_of = {name: float(row["area_mm2"]) / tile_mm2 for (_, name), row in rows.items()}
    assert sum(tiles_of.values()) - tiles_of["adipose"] == pytest.approx(42, abs=3)
    assert tiles_of["adipose"] == pytest.approx(32, abs=3)


def test_tissue_is_never_larger_than_its_slide_and_the_table_says_what_it_lacks(corner_slide, tmp_path):
    path, nest = corner_slide
    analysis = napari_mvh.analyse(path, "phantom")
    assert 0.97 < TissueAreas.of(analysis).whole_mm2 / (1603 * 1101 * 0.5e-3**2) <= 1 + 1e-9
    (secret := tmp_path / "Jane Doe").mkdir()
    no_scale = write_tiff(secret / "no scale.tif", draw_phantom(1, 512, 512, 0).pixels, mpp=None)
    stopped = replace(analysis, status="partial", pending=analysis.layout.coords)
    slides = {
        "whole": (path, Stored(analysis, Review())),
        "stopped": (path, Stored(stopped, Review())),
        "corrected": (path, Stored(analysis, Review(mpp=1.0))),
        "no scale": (no_scale, Stored(None, Review((drawn("tumour", 0, 0, 99, 99),)))),
        "new": (no_scale, None),
        "gone": (secret / "gone.tif", None),
    }
    rows = {name: row for (name, _), row in table_of(tmp_path, slides).items()}
    assert float(rows["whole"]["area_mm2"]) == pytest.approx(nest.area * 0.5e-3**2, rel=0.25)
    assert [row["status"] for row in rows.values()] == ["complete", "partial", "outdated", *["missing"] * 2, "failed"]
    assert [row["area_mm2"] == row["tissue_mm2"] == "" for row in rows.values()] == [False] * 2 + [True] * 4
    assert "Only 50%" in rows["stopped"]["note"]
    assert "does not state its pixel size" in rows["no scale"]["note"]
    assert "Jane Doe" not in str(rows)
