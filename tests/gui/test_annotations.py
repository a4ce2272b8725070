import json

import numpy as np
import pytest
import shapely
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QMessageBox

from napari_mvh.gui.layers.shapes import shape_outline
from napari_mvh.regions.formats.any_format import read_annotations
from napari_mvh.regions.formats.geojson import write_geojson
from napari_mvh.regions.roi import Roi
from tests.gui.clicks import cells, click, export, settle
from tests.helpers import exported


@pytest.fixture
def opened(panel, clear_slide):
    panel.slides.open(clear_slide)
    return panel


def drop(qtbot, panel, *paths):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    buttons = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    panel.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, data, *buttons))
    qtbot.waitUntil(lambda: not panel.findings.exchange._waiting, timeout=60_000)
    settle(qtbot, panel)


def test_every_real_file_can_be_dropped_and_is_drawn_whole(qtbot, viewer, opened, data):
    files = sorted(path for path in (data / "annotations").rglob("*") if path.is_file())
    drop(qtbot, opened, *files)
    true_area = sum(roi.outline.area for path in files for roi in read_annotations(path))
    layer = viewer.layers["ROIs"]
    drawn = [
        shape_outline(v[:, ::-1].astype(float), "polygon")
        for v, k in zip(layer.data, layer.shape_type, strict=True)
        if k == "polygon"
    ]
    assert layer.nshapes == len(opened.current.rois)
    assert sum(shape.area for shape in drawn) == pytest.approx(true_area, rel=1e-4)
    assert {"ellipse", "path"} < set(layer.shape_type)
    assert "lie outside this slide" in opened.findings.exchange.job.status.text()


def test_a_file_dropped_on_napari_joins_the_review_and_a_broken_one_changes_nothing(
    qtbot, viewer, opened, choose, tmp_path
):
    holed = shapely.box(0, 0, 500, 500) - shapely.box(100, 100, 200, 200) | shapely.box(600, 0, 700, 100)
    write_geojson(tmp_path / "a.geojson", [Roi(holed, "<b>x</b>", colour=(1, 2, 3))])
    viewer.open(tmp_path / "a.geojson", plugin="napari-mvh")
    settle(qtbot, opened)
    before = cells(opened.findings.table)
    assert before[0][0] == "1. <b>x</b>\n✓ accepted · person"
    assert "&lt;b&gt;" in opened.findings.table.model().index(0, 0).data(Qt.ItemDataRole.ToolTipRole)
    good = {"type": "Point", "coordinates": [1, 1]}
    (tmp_path / "b.json").write_text(json.dumps([good, {"type": "Polygon", "coordinates": [[[1]]]}]))
    choose(tmp_path / "b.json")
    click(qtbot, opened.findings.exchange.import_button)
    settle(qtbot, opened)
    assert "b.json: feature 2" in opened.findings.exchange.job.error.text()
    assert (cells(opened.findings.table), viewer.layers["ROIs"].nshapes) == (before, 1)
    export(qtbot, opened, choose, "QuPath", tmp_path / "out.geojson")
    ((outline, properties),) = exported(tmp_path / "out.geojson")
    assert outline.equals(holed)
    assert properties["classification"] == {"name": "<b>x</b>", "color": [1, 2, 3]}


def test_of_thousands_all_are_shown_and_those_in_view_can_be_edited(qtbot, viewer, opened, choose, tmp_path):
    corners = np.mgrid[:100, :50].reshape(2, -1).T * 12
    write_geojson(tmp_path / "a.geojson", [Roi(shapely.box(x, y, x + 9, y + 9), "cell") for x, y in corners])
    drop(qtbot, opened, tmp_path / "a.geojson")
    assert len(viewer.layers["All ROIs"].data) >= 5000 > 10 * viewer.layers["ROIs"].nshapes
    opened.findings.step(-1)
    settle(qtbot, opened)
    layer, last = viewer.layers["ROIs"], opened.current.selected
    layer.remove_selected()
    settle(qtbot, opened)
    export(qtbot, opened, choose, "QuPath", tmp_path / "out.geojson")
    left = [outline for outline, _ in exported(tmp_path / "out.geojson")]
    assert len(left) == 4999
    assert last.outline not in left
    click(qtbot, opened.findings.tools.buttons["Reshape"])
    settle(qtbot, opened)
    assert layer.nshapes > 100


def test_a_name_typed_without_its_suffix_replaces_no_file_unasked(
    qtbot, panel, choose, corner_slide, tmp_path, monkeypatch
):
    panel.slides.open(corner_slide[0])
    (earlier := tmp_path / "rois.geojson").write_text("mine")
    for answer, stays in ((QMessageBox.StandardButton.No, True), (QMessageBox.StandardButton.Yes, False)):
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        export(qtbot, panel, choose, "QuPath", tmp_path / "rois")
        assert (earlier.read_text() == "mine") == stays
