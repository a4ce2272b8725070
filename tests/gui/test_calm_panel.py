import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QLabel

from napari_mvh import MvhError
from tests.gui.clicks import canvas_of, click, click_row, press, settle, type_into
from tests.helpers import exported


def test_nothing_that_a_reviewer_types_moves_the_tabs(qtbot, reviewing):
    def place():
        qtbot.wait(50)
        return reviewing.tabs.mapTo(reviewing, QPoint(0, 0))

    at_first = place()
    type_into(qtbot, reviewing.findings.conclusion.conclusion.line, "metastatic carcinoma, " * 6)
    assert reviewing.verdict.headline.text().startswith("Reviewer: metastatic")
    for index in range(reviewing.tabs.count()):
        reviewing.tabs.setCurrentIndex(index)
        assert place() == at_first
    assert not reviewing.models.about.isVisible()
    click(qtbot, reviewing.models.fold.button)
    assert reviewing.models.about.isVisible()
    assert reviewing.analysis.card.validation in reviewing.models.about.text()


@pytest.mark.parametrize("name", ["Dr Lucy Wyatt", "Wyn Cox"])
def test_a_name_that_misses_its_box_changes_no_finding(qtbot, viewer, reviewing, name):
    click_row(qtbot, reviewing.findings.table, 0)
    press(qtbot, viewer, Qt.Key.Key_Y)
    before = [(roi.state, roi.class_name) for roi in reviewing.current.rois]
    assert ("accepted", "tumour") in before
    qtbot.wait(700)
    qtbot.keyClicks(canvas_of(viewer), name)
    assert [(roi.state, roi.class_name) for roi in reviewing.current.rois] == before
    assert "typing outside a text box" in reviewing.pointer.text()


def test_a_stray_letter_takes_back_nothing_from_before_another_shortcut(qtbot, viewer, reviewing):
    click_row(qtbot, reviewing.findings.table, 0)
    press(qtbot, viewer, Qt.Key.Key_W)
    press(qtbot, viewer, Qt.Key.Key_Up, Qt.KeyboardModifier.ControlModifier)
    qtbot.keyClicks(canvas_of(viewer), "x")
    assert "rejected" in {roi.state for roi in reviewing.current.rois}


def test_keys_judge_only_findings_that_are_listed_on_screen(qtbot, viewer, reviewing):
    click_row(qtbot, reviewing.findings.table, 0)
    reviewing.tabs.setCurrentWidget(reviewing.listing)
    press(qtbot, viewer, Qt.Key.Key_W)
    assert {roi.state for roi in reviewing.current.rois} == {"open"}
    press(qtbot, viewer, Qt.Key.Key_N)
    press(qtbot, viewer, Qt.Key.Key_W)
    assert {roi.state for roi in reviewing.current.rois} == {"open", "rejected"}


def test_the_ticked_map_is_the_one_on_screen(qtbot, viewer, analysed):
    maps = analysed.maps
    assert maps.no_map.isChecked()
    click(qtbot, analysed.overlays.hide_button)
    click(qtbot, maps.switches["Heatmap"])
    settle(qtbot, analysed)
    layer = viewer.layers["Heatmap: tumour"]
    assert (layer.visible, layer.opacity > 0) == (True, True)
    press(qtbot, viewer, Qt.Key.Key_M)
    assert (layer.opacity, maps.no_map.isChecked()) == (0, True)
    press(qtbot, viewer, Qt.Key.Key_M)
    assert maps.switches["Heatmap"].isChecked()
    click(qtbot, maps.no_map)
    assert layer.opacity == 0


def test_naparis_hints_go_with_its_controls(qtbot, viewer, analysed):
    def status_texts():
        bar = analysed.window().statusBar()
        return [each.text() for each in bar.findChildren(QLabel) if each.isVisible()]

    viewer.help = "use <2> for transform"
    assert viewer.help in status_texts()
    click(qtbot, analysed.surroundings.layers_button)
    assert viewer.help not in status_texts()
    assert analysed.pointer.isVisible()


def test_saving_a_layer_adds_the_suffix_and_replaces_no_file_unasked(viewer, analysed, tmp_path):
    from napari_mvh.gui.plugin.writer import write_rois

    data, state, _ = viewer.layers["ROIs"].as_layer_data_tuple()
    assert write_rois(str(tmp_path / "H27.1"), data, state) == [str(tmp_path / "H27.1.geojson")]
    assert len(exported(tmp_path / "H27.1.geojson")) == len(analysed.current.rois)
    with pytest.raises(MvhError, match="exists already"):
        write_rois(str(tmp_path / "H27.1"), data, state)
