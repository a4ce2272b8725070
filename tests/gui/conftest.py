import pytest
from qtpy.QtWidgets import QFileDialog


@pytest.fixture
def viewer(make_napari_viewer):
    made = make_napari_viewer(show=True)
    made.window.resize(1366, 768)
    return made


@pytest.fixture
def panel(viewer, encoders_at_hand, qtbot):
    from qtpy.QtCore import QThreadPool

    _, made = viewer.window.add_plugin_dock_widget("napari-mvh", "Analyse a slide")
    made.models.names.setCurrentText("phantom")
    yield made
    qtbot.waitUntil(lambda: QThreadPool.globalInstance().activeThreadCount() == 0, timeout=60_000)


@pytest.fixture
def choose(monkeypatch):
    """Answer the next file dialog."""

    def answer(path):
        for name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    return answer
