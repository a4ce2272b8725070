"""The panel, the worklist, a batch and the Python call are one way of analysing a slide."""

import shutil

import numpy as np
import pytest
import shapely

import napari_mvh
from napari_mvh.regions.roi import Roi
from napari_mvh.results.store.snapshot import load_snapshot
from napari_mvh.slides.tissue.tissue_map import TissueEdits
from napari_mvh.workflows.worklist.entry import Entry, read_entry
from tests.gui.clicks import click, settle
from tests.helpers import HERE, NESTS, read_json, run_cli
from tests.workflows.faults import contents

CORRECTED_MPP = 0.4


def results_in(folder):
    return {name: content for name, content in contents(folder).items() if name != "review.geojson"}


def assert_same(analysis, expected):
    assert analysis.layout.pixel_um == (CORRECTED_MPP, CORRECTED_MPP)
    assert np.array_equal(analysis.layout.coords, expected.layout.coords)
    assert analysis.probabilities == pytest.approx(expected.probabilities, abs=1e-4)
    areas = [sorted(roi.outline.area for roi in each.rois()) for each in (analysis, expected)]
    assert areas[0] == pytest.approx(areas[1], rel=1e-3)


def test_all_follow_the_reviews_corrections_and_none_replaces_what_it_should_not(qtbot, panel, nests_slide, tmp_path):
    (ward := tmp_path / "ward").mkdir()
    slide, out = shutil.copy(nests_slide[0], ward / "a.tif"), tmp_path / "out"
    batch = ("analyse", *HERE, ward, "--model", "phantom", "--out")
    assert run_cli(*batch, out) == 0
    panel.open(out / "a")
    panel.slides.mpp_box.setValue(CORRECTED_MPP)
    x, y, radius = NESTS[2]
    panel.current.set(tissue_edits=TissueEdits(removed=shapely.Point(x, y).buffer(2 * radius)))
    panel.current.wait_until_saved()
    assert read_entry(Entry("a", slide, out / "a")).reading.status == "outdated"
    for name in ("batch/a", "python"):
        shutil.copytree(out / "a", tmp_path / name)

    # The panel brings the batch's result up to date, so the batch has nothing left to do.
    click(qtbot, panel.analyse_button)
    settle(qtbot, panel)
    expected = panel.analysis
    assert (expected.layout.tile_size, expected.layout.row_at(np.array([x, y]))) == ((80, 80), None)
    assert_same(load_snapshot(out / "a/analysis.npz"), expected)
    written = (out / "a/result.json").stat().st_mtime_ns
    assert run_cli(*batch, out) == 0
    assert (out / "a/result.json").stat().st_mtime_ns == written

    assert run_cli("analyse", *HERE, slide, "--model", "phantom", "--out", tmp_path / "batch", "--mpp", 0.5) == 0
    assert_same(load_snapshot(tmp_path / "batch/a/analysis.npz"), expected)
    assert "so 0.5 was not used" in str(read_json(tmp_path / "batch/a/result.json")["warnings"])
    assert_same(napari_mvh.analyse(slide, "phantom", out=tmp_path / "python"), expected)

    # Learn shows its own result, now and after reopening, and leaves the batch's alone.
    the_batchs = results_in(out / "a")
    boxes = {"tumour": (290, 240, 510, 460), "normal": (60, 640, 500, 1220)}
    panel.current.change([], [Roi(shapely.box(*box), name, state="accepted") for name, box in boxes.items()])
    click(qtbot, panel.teach.learn_button)
    settle(qtbot, panel)
    panel.open(slide)
    assert (panel.analysis.card.name, results_in(out / "a")) == ("taught from examples", the_batchs)

    # The worklist replaces another model's result only when asked, and follows a changed setting.
    panel.form.max_rois.value = 1
    panel.open(ward)
    qtbot.waitUntil(lambda: any(entry.model for entry in panel.worklist.entries.values()), timeout=120_000)
    settle(qtbot, panel)
    assert panel.analysis.card.name == "taught from examples"
    click(qtbot, panel.listing.run_button)
    settle(qtbot, panel)
    assert (panel.analysis.card.name, len(panel.analysis.rois()), results_in(out / "a")) == ("phantom", 1, the_batchs)
    panel.form.max_rois.value = 100
    click(qtbot, panel.listing.run_button)
    settle(qtbot, panel)
    assert_same(panel.analysis, expected)
    assert len(panel.current.review.kept) == 2
