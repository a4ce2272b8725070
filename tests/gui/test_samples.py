import functools
import http.server
import threading

import pytest
from npe2 import PluginManifest
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from napari_mvh.errors import CancelledError
from napari_mvh.gui.plugin.reader import get_reader
from napari_mvh.gui.plugin.samples import SampleDownload
from napari_mvh.results.store.opinion_file import CASE_SUFFIX
from napari_mvh.suffixes import ANNOTATION_SUFFIXES, SLIDE_SUFFIXES
from napari_mvh.workflows import samples
from tests.gui.clicks import click, wait_for


class Handler(http.server.SimpleHTTPRequestHandler):
    cut_short = False

    def copyfile(self, source, target):
        target.write(source.read(5000 if self.cut_short else -1))

    def log_message(self, *_):
        pass


@pytest.fixture
def url(clear_slide):
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=clear_slide.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{clear_slide.name}"
        server.shutdown()


def test_the_phantom_sample_opens_with_its_model_chosen(qtbot, viewer, panel, clear_slide):
    panel.models.names.setCurrentText("lymph-node")
    (layer,) = viewer.open_sample("napari-mvh", "phantom")
    qtbot.waitUntil(lambda: panel.slides.layer is layer)
    assert layer.multiscale
    assert "synthetic" in layer.name
    assert panel.models.names.currentText() == "phantom"
    panel.open(clear_slide)
    assert panel.models.names.currentText() == "lymph-node"


def test_the_lymph_node_is_downloaded_on_request(qtbot, viewer, url, clear_slide, monkeypatch):
    monkeypatch.setattr(samples, "LYMPH_NODE_URL", url)
    offers = []

    def agree():
        dialog = QApplication.activeModalWidget()
        wait_for(qtbot, dialog.job)
        offers.append((dialog.download_button.text(), samples.lymph_node_path().exists()))
        dialog.download_button.click()

    QTimer.singleShot(0, agree)
    (layer,) = viewer.open_sample("napari-mvh", "lymph-node")
    assert offers == [("Download (1 MB)", False)]
    assert samples.lymph_node_path().read_bytes() == clear_slide.read_bytes()
    assert layer.level_shapes[0].tolist() == [1024, 1280]


def test_declining_the_download_opens_nothing(viewer, url, monkeypatch):
    monkeypatch.setattr(samples, "LYMPH_NODE_URL", url)
    QTimer.singleShot(300, lambda: QApplication.activeModalWidget().reject())
    with pytest.raises(CancelledError, match="not downloaded"):
        viewer.open_sample("napari-mvh", "lymph-node")
    assert not samples.lymph_node_path().exists()


def test_a_broken_download_leaves_no_file(qtbot, url, tmp_path, monkeypatch):
    monkeypatch.setattr(Handler, "cut_short", True)
    dialog = SampleDownload(url, tmp_path / "node.tif")
    qtbot.addWidget(dialog)
    dialog.show()
    wait_for(qtbot, dialog.job)
    click(qtbot, dialog.download_button)
    wait_for(qtbot, dialog.job)
    assert "could not be downloaded whole" in dialog.job.error.text()
    assert list(tmp_path.iterdir()) == []


def test_the_manifest_offers_the_reader_every_suffix():
    (reader,) = PluginManifest.from_distribution("napari-mvh").contributions.readers
    assert {pattern.lower() for pattern in reader.filename_patterns} == {
        f"*{suffix}" for suffix in (*SLIDE_SUFFIXES, *ANNOTATION_SUFFIXES, CASE_SUFFIX)
    }


def test_the_reader_takes_slides_and_declines_other_images(qtbot, viewer, data):
    (layer,) = viewer.open(data / "slides/cmu-1-small-region.svs", plugin="napari-mvh")
    assert layer.scale.tolist() == [0.499, 0.499]
    qtbot.waitUntil(lambda: viewer.canvas.overlays.scale_bar.visible)
    assert get_reader(str(data / "slides/fluorescence.qptiff")) is None
