"""The first screen's three offers, taken with real clicks."""

import re

import pytest
import shapely
from pypdf import PdfReader
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QTextDocument
from qtpy.QtWidgets import QApplication

from napari_mvh.gui.launch import arrange_for_reading
from napari_mvh.gui.reading.guide import manual_folder, page_html
from napari_mvh.results.store.window_memory import LastPlace
from napari_mvh.workflows.samples import SAMPLE_DEPOSITS
from tests.gui.clicks import LEFT, click, press, settle, type_into


@pytest.fixture
def first(viewer, qtbot):
    panel = arrange_for_reading(viewer)
    qtbot.waitUntil(panel.welcome.isVisible)
    yield panel
    panel.listing.release()


def test_a_folder_is_chosen_or_dropped(qtbot, first, choose, tmp_path):
    for name in ("chosen", "dropped ü"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "copying.svs").write_bytes(b"II*")
    choose(tmp_path / "chosen")
    click(qtbot, first.welcome.folder_button)
    qtbot.waitUntil(lambda: first.worklist.listing is not None)
    assert first.worklist.listing.folder.name == "chosen"
    (files := QMimeData()).setUrls([QUrl.fromLocalFile(str(tmp_path / "dropped ü"))])
    drag = (Qt.DropAction.CopyAction, files, LEFT, Qt.KeyboardModifier.NoModifier)
    for event in (QDragEnterEvent(QPoint(9, 9), *drag), QDropEvent(QPointF(9, 9), *drag)):
        QApplication.sendEvent(first.welcome, event)
    qtbot.waitUntil(lambda: first.worklist.listing.folder.name == "dropped ü")


def test_the_guide_shows_its_pictures_and_follows_its_links(qtbot, first):
    guide = first.welcome.guide
    click(qtbot, first.welcome.guide_button)
    assert guide.pages.toPlainText().startswith("Reading a case")
    pictures = re.findall(r'<img src="(.*?)"', guide.pages.toHtml())
    assert pictures
    for name in pictures:
        assert guide.pages.document().resource(QTextDocument.ResourceType.ImageResource, QUrl(name)).width() > 500
    guide.pages.anchorClicked.emit(QUrl("cases.md#the-stage"))
    assert guide.pages.cursorForPosition(QPoint(30, 10)).block().text() == "The stage"
    click(qtbot, guide.back_button)
    guide.close()
    click(qtbot, first.surroundings.guide_button)
    assert (guide.isVisible(), guide.pages.toPlainText()[:14]) == (True, "Reading a case")


def test_every_link_of_the_manual_works_in_the_guide():
    pages = {path.name: page_html(path) for path in manual_folder().glob("*.md")}
    for name, html in pages.items():
        for target, anchor in re.findall(r'href="(?!http)([^"#]*)#?([^"]*)"', html):
            assert (f'id="{anchor}"' if anchor else "<h1") in pages[target or name], name


@pytest.mark.slow
def test_the_sample_is_signed_offline_and_leaves_the_users_place_and_model(
    qtbot, viewer, first, choose, clear_slide, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no encoders"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    own_place = LastPlace(slide=tmp_path / "on a drive that is away.svs", model="colorectal")
    own_place.keep()
    first.models.names.setCurrentText("colorectal")
    click(qtbot, first.welcome.sample_button)
    qtbot.waitUntil(lambda: first.analysis is not None, timeout=240_000)
    settle(qtbot, first)
    found = [roi.outline for roi in first.current.rois]
    assert len(found) == len(SAMPLE_DEPOSITS)
    for outline, (x, y, radius) in zip(found, SAMPLE_DEPOSITS, strict=True):
        assert outline.hausdorff_distance(shapely.Point(x, y).buffer(radius)) < 80

    for _ in first.worklist.entries:
        press(qtbot, viewer, Qt.Key.Key_N)
        for _ in list(first.current.rois):
            press(qtbot, viewer, Qt.Key.Key_Y)
        press(qtbot, viewer, Qt.Key.Key_Return, Qt.KeyboardModifier.ControlModifier)
        settle(qtbot, first)
    type_into(qtbot, first.case.reviewer.line, "Ada")
    click(qtbot, first.case.sign_button)
    settle(qtbot, first)
    choose(tmp_path / "sample.pdf")
    click(qtbot, first.case.report_button)
    settle(qtbot, first)
    text = PdfReader(tmp_path / "sample.pdf").pages[0].extract_text()
    assert [words for words in ("Synthetic", "Signed report", "pN1mi", "examined: 2") if words not in text] == []

    assert LastPlace.recall() == own_place
    first.open(clear_slide)
    assert first.models.names.currentText() == "colorectal"
    qtbot.waitUntil(lambda: LastPlace.recall().slide == clear_slide)
    assert (LastPlace.recall().folder, LastPlace.recall().model) == (None, "colorectal")
