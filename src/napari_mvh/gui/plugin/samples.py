"""The sample slides under File > Open Sample."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QApplication, QDialog

from napari_mvh.errors import CancelledError
from napari_mvh.gui.background.job_view import JobView
from napari_mvh.gui.layers.slide_layer import LayerData
from napari_mvh.gui.plugin.reader import read_slide
from napari_mvh.gui.widgets.basic import Text, button, row, stack
from napari_mvh.results.wording import file_size
from napari_mvh.workflows import samples


def phantom() -> list[LayerData]:
    return read_slide(samples.phantom_sample())


def lymph_node() -> list[LayerData]:
    path = samples.lymph_node_path()
    if not path.exists():
        dialog = SampleDownload(samples.LYMPH_NODE_URL, path)
        dialog.exec()
        dialog.deleteLater()
    if not path.exists():  # napari requires a layer, and its own message for none would look like a bug.
        raise CancelledError("The lymph node was not downloaded.")
    return read_slide(path)


class SampleDownload(QDialog):
    def __init__(self, url: str, path: Path) -> None:
        super().__init__(QApplication.activeWindow())
        self.setWindowTitle("Download a real lymph node")
        self.setMinimumWidth(420)
        self.job = JobView()
        download = partial(samples.download_slide, url, path)
        self.download_button = button("Download", lambda: self.job.start(download, lambda _: self.accept()))
        self.download_button.setEnabled(False)
        about = Text(f"{samples.LYMPH_NODE_CREDIT} It is kept for later use.")
        stack(self, about, self.job, row(self.download_button, button("Close", self.reject)), margin=12)
        self.finished.connect(lambda _: self.job.cancel())
        self.job.busy_changed.connect(lambda busy: self.download_button.setEnabled(not busy))
        self.job.start(lambda: samples.download_size(url), self._offer)

    def _offer(self, size_bytes: int | None) -> None:
        self.download_button.setText(f"Download ({file_size(size_bytes)})")
