"""Asking before an encoder is downloaded."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_mvh.encoders.weights import pending_download
from napari_mvh.gui.widgets import Text, button, row, stack
from napari_mvh.results.wording import file_size


class DownloadPrompt(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.question = Text(style="warning")
        self.download_button = button("Download", lambda: self._go_on(None))
        self.folder_button = button("Use a folder…", self._choose_folder)
        self.decline_button = button("Not now", self.hide)
        stack(self, self.question, row(self.download_button, self.folder_button, self.decline_button))
        self.hide()
        self._folders: dict[str, Path] = {}
        self._encoder = ""
        self._proceed: Callable[[Path | None], object] = lambda _: None

    def ensure(self, encoder: str, proceed: Callable[[Path | None], object]) -> None:
        """Call `proceed`, with the folder if the user gave one, once the encoder is at hand or may be fetched."""
        self._encoder, self._proceed = encoder, proceed
        download = pending_download(encoder)
        if download is None or encoder in self._folders:
            self._go_on(self._folders.get(encoder))
            return
        self.question.say(
            f"This needs the image encoder {download.hub_name} ({file_size(download.size_bytes)}), "
            "downloaded once from Hugging Face. No slide leaves this computer."
        )
        self.show()

    def forget_folder(self) -> None:
        """After a failure, so that a wrong folder can be chosen anew."""
        self._folders.pop(self._encoder, None)

    def _choose_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Folder with config.json and model.safetensors"):
            self._folders[self._encoder] = Path(folder)
            self._go_on(Path(folder))

    def _go_on(self, folder: Path | None) -> None:
        self.hide()
        self._proceed(folder)
