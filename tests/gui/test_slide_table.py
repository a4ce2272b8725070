"""The case's table of blocks, levels and stains, with real clicks."""

import base64
import io
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

import napari_mvh
from napari_mvh.slides import label
from napari_mvh.slides.phantom import draw_phantom
from napari_mvh.workflows.worklist.entry import load
from tests.gui.clicks import LEFT, cells, click, settle
from tests.helpers import write_tiff
from tests.workflows.test_mixed_cases import write_stained


def click_cell(qtbot, panel, row, column):
    panel.tabs.setCurrentIndex(panel.tabs.indexOf(panel.findings) + 1)
    table = panel.case.table.table
    qtbot.mouseClick(table.viewport(), LEFT, pos=table.visualRect(table.model().index(row, column)).center())


def type_in_cell(qtbot, panel, row, column, text):
    click_cell(qtbot, panel, row, column)
    editor = panel.case.table.table.focusWidget()
    qtbot.keyClick(editor, Qt.Key.Key_Delete)
    qtbot.keyClicks(editor, text)
    panel.worklist.regroup()  # Another slide's result arrives meanwhile.
    qtbot.keyClick(editor, Qt.Key.Key_Return)
    QApplication.processEvents()
    settle(qtbot, panel)


def choose_stain(qtbot, panel, row, title):
    click_cell(qtbot, panel, row, 3)
    menu = panel.case.table.stain_menu
    action = next(action for action in menu.actions() if action.text() == title)
    qtbot.mouseClick(menu, LEFT, pos=menu.actionGeometry(action).center())
    settle(qtbot, panel)


def open_case(qtbot, panel, choose, folder, name):
    choose(folder)
    click(qtbot, panel.folder_button)
    settle(qtbot, panel)
    panel.worklist.choose(name)
    settle(qtbot, panel)


@pytest.mark.slow
@pytest.mark.parametrize("opened", ["slides", "results"])
def test_a_corrected_stain_brings_its_model_and_keeps_the_review(qtbot, panel, choose, data, tmp_path, opened):
    write_stained(data, tmp_path / "slides/H1", ["A1_L1_HE", "A1_L2_HE"], ["A1_panCK", "extra"])
    if opened == "results":
        napari_mvh.analyse_many(tmp_path / "slides", tmp_path / "results", cases="folders", workers=0)
    panel.models.names.setCurrentText("lymph-node")
    open_case(qtbot, panel, choose, tmp_path / opened, "H1/A1_panCK")
    worklist, table = panel.worklist, panel.case.table.table

    def models():
        return [entry.model[0] for _, entry in sorted(worklist.entries.items())]

    assert cells(table) == [
        ["A1_L1_HE", "A1?", "1?", "H&E?"],
        ["A1_L2_HE", "A1?", "2?", "H&E?"],
        ["A1_panCK", "A1?", "", "cytokeratin?"],
        ["extra", "", "", "other stain?"],
    ]
    assert (models(), worklist.open_case.stage) == (list("llcl"), None)

    type_in_cell(qtbot, panel, 3, 1, "a1")
    choose_stain(qtbot, panel, 3, "cytokeratin")
    assert (cells(table)[3], models()) == (["extra", "a1", "", "cytokeratin"], list("llcc"))
    assert (worklist.open_case.stage, worklist.open_case.examined_nodes) == ("pN1mi", 1)
    type_in_cell(qtbot, panel, 1, 1, "A2")
    assert worklist.open_case.examined_nodes == 2
    type_in_cell(qtbot, panel, 1, 1, "")
    assert (cells(table)[1][1], worklist.open_case.examined_nodes) == ("A1?", 1)

    accepted = replace(panel.current.rois[0], state="accepted")
    panel.current.change(panel.current.rois[:1], [accepted])
    for title, model in (("other stain", "lymph-node"), ("as proposed", "cytokeratin")):
        choose_stain(qtbot, panel, 2, title)
        assert panel.analysis.card.name == model
        assert [roi.outline for roi in load(worklist.entries["H1/A1_panCK"]).review.kept] == [accepted.outline]


@pytest.mark.slow
def test_a_slide_outside_a_folder_gets_its_model_too(qtbot, panel, data, tmp_path):
    write_stained(data, tmp_path, cytokeratin=["B2 MNF116"])
    panel.models.names.setCurrentText("lymph-node")
    panel.open(tmp_path / "B2 MNF116.tif")
    click(qtbot, panel.analyse_button)
    settle(qtbot, panel)
    assert (panel.analysis.card.name, cells(panel.case.table.table)) == (
        "cytokeratin",
        [["B2 MNF116", "B2?", "", "cytokeratin?"]],
    )
    choose_stain(qtbot, panel, 0, "other stain")
    assert panel.analysis.card.name == "lymph-node"


@pytest.mark.slow
def test_the_label_is_shown_and_never_written(qtbot, panel, choose, data, clear_slide, tmp_path):
    (folder := tmp_path / "slides/H1").mkdir(parents=True)
    shutil.copy(data / "slides/cmu-1-small-region.svs", folder / "a.svs")
    shutil.copy(clear_slide, folder / "b.tif")
    open_case(qtbot, panel, choose, folder.parent, "H1/b")
    view = panel.case.table.label
    click_cell(qtbot, panel, 0, 0)
    qtbot.waitUntil(lambda: view.pixels is not None)
    click(qtbot, view)
    upright = view.picture.pixmap().size()
    click(qtbot, view.turn_button)
    assert (view.caption.text(), view.picture.pixmap().size()) == ("H1/a", upright.transposed())
    truth = np.asarray(Image.fromarray(view.pixels).convert("L").resize((16, 16)), float).ravel()

    panel.worklist.choose("H1/a")
    choose(tmp_path / "report.pdf")
    click(qtbot, panel.case.report_button)
    settle(qtbot, panel)
    pictures = list(pictures_under(tmp_path, *map(Path, map(os.getenv, ("NAPARI_MVH_HOME", "NAPARI_MVH_CACHE")))))
    pictures = [each for each in pictures if each.std()]
    likeness = [np.corrcoef(truth, np.ravel(np.rot90(each, turn)))[0, 1] for each in pictures for turn in range(4)]
    assert (len(pictures) > 3, max(likeness) < 0.9) == (True, True)
    click_cell(qtbot, panel, 1, 0)
    assert view.pixels is None


def pictures_under(*folders):
    """Yield each picture that is a file or lies in a page, small and grey."""
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        found = re.findall(rb"base64,([\w+/=]+)", file.read_bytes()) if file.suffix == ".html" else []
        for content in [*map(base64.b64decode, found), *[file.read_bytes()] * (file.suffix in (".jpg", ".png"))]:
            yield np.asarray(Image.open(io.BytesIO(content)).convert("L").resize((16, 16)), float)


def test_only_the_labels_own_view_can_read_it():
    package = Path(label.__file__).parents[1]
    reads_it = re.compile(r"slides\.label\b|associated_images|read_label\b")
    readers = {file.name for file in package.rglob("*.py") if reads_it.search(file.read_text(encoding="utf-8"))}
    assert readers == {"label.py", "label_view.py"}


@pytest.mark.slow
def test_a_failed_slide_gives_its_reason_when_it_is_opened(qtbot, panel, choose, clear_slide, tmp_path):
    (folder := tmp_path / "slides").mkdir()
    shutil.copy(clear_slide, folder / "sound.tif")
    write_tiff(folder / "no size.tif", draw_phantom(1, 320, 256, [], fill=True).pixels, None)
    napari_mvh.analyse_many(folder, tmp_path / "out", "phantom", workers=0)
    open_case(qtbot, panel, choose, tmp_path / "out", "no size")
    assert panel.job.error.text().startswith("Not analysed. no size.tif: does not state its pixel size")
    panel.worklist.choose("sound")
    settle(qtbot, panel)
    assert panel.job.error.text() == ""
