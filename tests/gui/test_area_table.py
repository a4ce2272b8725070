"""The table of areas, saved from the list."""

import shutil
from pathlib import Path

import pytest
import shapely

from napari_mvh.regions.roi import Roi
from tests.gui.clicks import export, settle
from tests.helpers import read_rows


@pytest.mark.slow
def test_the_table_has_every_slide_and_what_was_just_drawn(qtbot, panel, choose, tmp_path):
    lab = shutil.copytree(Path(__file__).parents[1] / "stored/0.2/signed", tmp_path / "lab")
    panel.open(lab / "results")
    settle(qtbot, panel)
    choose(lab / "slides/H1_A2.tif")  # The folder has moved, so the window asks where the slide is.
    panel.worklist.choose("H1_A2")
    settle(qtbot, panel)
    panel.current.change([], [Roi(shapely.box(100, 100, 300, 200), "necrosis", state="accepted")])
    export(qtbot, panel, choose, "Table of areas", tmp_path / "areas", panel.listing.exchange.menu)
    areas = {(row["slide"], row["class"]): float(row["area_mm2"]) for row in read_rows(tmp_path / "areas.csv")}
    assert areas.pop(("H1_A1", "tumour")) > 0
    assert areas == {("H1_A2", "tumour"): 0, ("H1_A2", "necrosis"): 0.005}
