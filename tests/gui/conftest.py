import pytest
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog

from napari_mvh.encoders.runtimes.triton_guard import keep_triton_from_mesa
from tests.gui.clicks import open_and_analyse, open_panel


@pytest.fixture
def viewer(make_napari_viewer):
    made = make_napari_viewer(show=True)
    made.window.resize(1366, 768)
    keep_triton_from_mesa()  # some tests build an encoder in this process
    return made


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


@pytest.fixture
def analysed(qtbot, panel, choose, corner_slide):
    open_and_analyse(qtbot, panel, choose, corner_slide[0])
    return panel


@pytest.fixture(autouse=True)
def _no_browser(monkeypatch):
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda _: True)
