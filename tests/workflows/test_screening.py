"""`--fast` against the full model, on a real benign node, and on the same with a real deposit set into it."""

import cv2
import numpy as np
import pytest
import shapely
import tifffile

import napari_mvh
from napari_mvh.cli.app import main
from napari_mvh.progress import finish
from napari_mvh.results import wording
from napari_mvh.results.review import Review
from napari_mvh.results.store.snapshot import load_snapshot
from napari_mvh.workflows.analysis.quick_look import QuickLook
from napari_mvh.workflows.analysis.workbench import Subject, Workbench
from tests.encoders.remembering import remember_features
from tests.helpers import read_json, read_rows, write_tiff

SIDE = 26


@pytest.fixture(scope="module")
def slides(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    pixels = cv2.imread(str(data / "atlas/nodes/benign.tif"), cv2.IMREAD_COLOR_RGB)[6400:, 1000:][
        : 96 * SIDE, : 96 * SIDE
    ]
    write_tiff(folder / "normal.tif", pixels, mpp=0.972, compression="jpeg")
    pixels[900:1412, 900:1412] = tifffile.imread(data / "camelyon16/slides/10694.tif")
    write_tiff(folder / "tumour.tif", pixels, mpp=0.972, compression="jpeg")
    return folder


@pytest.fixture(autouse=True)
def _remembered(monkeypatch):
    remember_features(monkeypatch)


def marked(analysis):
    return shapely.union_all([roi.outline for roi in analysis.rois()])


def test_it_gives_the_full_models_outlines_whatever_is_cached_and_never_replaces_them(slides, tmp_path):
    slide = slides / "tumour.tif"
    fast = napari_mvh.analyse(slide, fast=True, out=tmp_path)
    full = napari_mvh.analyse(slide, out=tmp_path)
    assert (fast.prediction, fast.status, full.tiles_skipped) == ("tumour", "complete", 0)
    assert fast.tiles_total == pytest.approx(full.tiles_total, rel=0.01)  # some of the skipped are featureless
    assert fast.tiles_skipped > full.tiles_analysed / 3
    assert (marked(fast) ^ marked(full)).area < 0.01 * marked(full).area
    assert fast.probabilities == pytest.approx(full.probabilities, abs=0.02)
    assert napari_mvh.analyse(slide, fast=True).key == fast.key
    assert napari_mvh.analyse(slide, fast=True, out=tmp_path).key == full.key


def test_every_output_says_what_was_skipped(slides, tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*f"analyse {slides}/normal.tif --out {tmp_path} --fast --heatmap --workers 0 --cases folders".split()])
    folder = tmp_path / "normal"
    result = read_json(folder / "result.json")
    tiles = result["tiles"]
    assert (result["prediction"], tiles["analysed"]) == ("normal", len(read_rows(folder / "tiles.csv")))
    assert tiles["skipped"] == tiles["total"] - tiles["analysed"] > tiles["total"] / 3
    said = f"skipped {tiles['skipped']} of {tiles['total']} tiles"
    files = (folder / "result.json", folder / "report.html", tmp_path / "cases.csv")
    assert all(said in text for text in (capsys.readouterr().err, *(file.read_text("utf-8") for file in files)))
    assert read_rows(tmp_path / "summary.csv")[0]["tiles_skipped"] == str(tiles["skipped"])
    assert result["areas_mm2"]["skipped"] == pytest.approx(tiles["skipped"] * 0.0933**2, rel=0.1)
    heatmap = tifffile.imread(folder / "heatmap.ome.tif")[0]
    assert np.isnan(heatmap).mean() == pytest.approx(tiles["skipped"] / SIDE**2)
    assert wording.headline(load_snapshot(folder / "analysis.npz")).endswith(", by fast screening")


def test_questions_about_a_fast_result_get_the_tiles_that_they_need(slides):
    analysis, bench = napari_mvh.analyse(slides / "normal.tif", fast=True), Workbench()
    subject = Subject(slides / "normal.tif", analysis.settings, Review(), analysis, slides)
    assert len(finish(bench.add_grad_cam(subject)).grad_cam) == analysis.tiles_analysed
    likeness = finish(bench.like_the_tile_at(subject, analysis.skipped[0] + 5.0, None))
    assert (likeness.layout.coords[likeness.best_rows[0]] == analysis.skipped[0]).all()


def test_a_tumour_that_the_quick_look_is_blind_to_has_the_whole_slide_analysed(slides, monkeypatch):
    monkeypatch.setattr(QuickLook, "suspicion", lambda _, tiles: np.zeros(len(tiles)))
    analysis = napari_mvh.analyse(slides / "tumour.tif", fast=True)
    assert (analysis.prediction, analysis.tiles_skipped) == ("tumour", 0)
    assert "overlooked too much" in analysis.warnings[0]


def test_an_unreadable_tile_is_not_cleared(slides, tmp_path):
    content = bytearray((slides / "normal.tif").read_bytes())
    with tifffile.TiffFile(slides / "normal.tif") as tiff:
        start, length = tiff.pages[0].dataoffsets[55], tiff.pages[0].databytecounts[55]
    content[start : start + length] = bytes(length)
    (tmp_path / "damaged.tif").write_bytes(content)
    analysis = napari_mvh.analyse(tmp_path / "damaged.tif", fast=True)
    assert (analysis.status, analysis.prediction, analysis.tiles_unreadable) == ("partial", None, 9)
    assert wording.headline(analysis).startswith("Incomplete (2% unreadable)")


def test_another_model_sees_every_tile_and_says_so(clear_slide):
    analysis = napari_mvh.analyse(clear_slide, "phantom", fast=True)
    assert (analysis.tiles_skipped, analysis.tiles_analysed) == (0, analysis.tiles_total)
    assert "every tile was analysed" in analysis.warnings[0]
    with pytest.raises(napari_mvh.MvhError, match="either fast or a budget"):
        napari_mvh.analyse(clear_slide, fast=True, budget=0.5)
