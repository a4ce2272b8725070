from functools import cache

import pytest
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog, QMessageBox

import napari_mvh
from napari_mvh.encoders.runtimes.triton_guard import keep_triton_from_mesa
from napari_mvh.results.store.window_store import WindowStore
from napari_mvh.slides.files.keys import slide_key_of
from tests.gui.clicks import click, open_panel, settle


@pytest.fixture
def viewer(make_napari_viewer):
    made = make_napari_viewer(show=True)
    made.window.resize(1366, 768)
    keep_triton_from_mesa()  # some tests build an encoder in this process
    return made


@pytest.fixture(autouse=True)
def _no_preloading(monkeypatch):
    """Most tests analyse nothing, and each would pay for a process that imports torch."""
    monkeypatch.setattr("napari_mvh.gui.analyse.controller.PRELOAD_AFTER_MS", 10**7)


@pytest.fixture
def panel(viewer, encoders_at_hand, qtbot):
    from qtpy.QtCore import QThreadPool

    yield open_panel(viewer)
    qtbot.waitUntil(lambda: QThreadPool.globalInstance().activeThreadCount() == 0, timeout=60_000)


@pytest.fixture
def choose(monkeypatch):
    """Answer the next file dialog."""

    def answer(path):
        for name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    return answer


class Asked(list):
    def __init__(self):
        self.give = []


@pytest.fixture(autouse=True)
def answers(monkeypatch):
    """The questions that were asked. Each gets the next of `answers.give`, and one that nobody expects fails."""
    asked = Asked()

    def question(_parent, _title, text, *_):
        asked.append(text)
        return QMessageBox.StandardButton.Yes if asked.give.pop(0) else QMessageBox.StandardButton.No

    monkeypatch.setattr(QMessageBox, "question", question)
    return asked


@cache
def _analysis_of(slide):
    return napari_mvh.analyse(slide, "phantom")


@pytest.fixture
def open_analysed(qtbot, panel, choose):
    """Open a slide that has a result already, which saves starting the model's process."""

    def open_it(slide):
        WindowStore(slide_key_of(slide)).save(_analysis_of(slide))
        choose(slide)
        click(qtbot, panel.slides.open_button)
        settle(qtbot, panel)
        return panel

    return open_it


@pytest.fixture
def analysed(open_analysed, corner_slide):
    return open_analysed(corner_slide[0])


@pytest.fixture
def reviewing(open_analysed, nests_slide):
    return open_analysed(nests_slide[0])


@pytest.fixture(autouse=True)
def _no_browser(monkeypatch):
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda _: True)
