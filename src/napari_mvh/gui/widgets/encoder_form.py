"""The part of the Train and Adapt panels that says how tiles become features."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QLabel, QWidget

from napari_mvh.encoders.adapters.adapter_file import base_encoder
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.gui.widgets.basic import SettingsForm, choice, row, stack
from napari_mvh.gui.widgets.download_prompt import DownloadPrompt
from napari_mvh.gui.widgets.encoder_choice import EncoderChoice
from napari_mvh.results.settings import EmbeddingSettings

_STAINS = {"none": "as scanned", "macenko": "normalise (Macenko)", "reinhard": "normalise (Reinhard)"}


class EncoderForm(QWidget):
    def __init__(self, *, with_adapters: bool) -> None:
        super().__init__()
        self.choice = EncoderChoice(with_adapters=with_adapters)
        self.stain = choice()
        for name, text in _STAINS.items():
            self.stain.addItem(text, name)
        self.tiling = SettingsForm("Tiles", EncoderSettings, ("tile_px", "tile_mpp"))
        self.tiling.addWidget(row(QLabel("Stain"), self.stain, stretch=1))
        self.prompt = DownloadPrompt()
        """The download prompt, which the panel places under its start button."""
        stack(self, row(QLabel("Encoder"), self.choice, stretch=1), self.choice.facts, self.tiling)
        self.choice.currentTextChanged.connect(self._on_choice)
        self._on_choice()

    def when_ready(self, mpp: float | None, start: Callable[[EncoderSettings, EmbeddingSettings], object]) -> None:
        """Call `start` once the encoder is on this computer, or the user has agreed to its download."""
        encoder = EncoderSettings(encoder=self.choice.name, stain=self.stain.currentData(), **self.tiling.values())

        def proceed(folder: Path | None) -> None:
            allowed = self.prompt.allows_remote_code
            start(encoder, EmbeddingSettings(encoder_folder=folder, mpp=mpp, allow_remote_code=allowed))

        self.prompt.ensure(base_encoder(encoder.encoder), proceed)

    def _on_choice(self) -> None:
        self.prompt.hide()  # Its question was about another encoder.
        self.tiling.fields["tile_px"].value, self.tiling.fields["tile_mpp"].value, stain = self.choice.own_tile()
        self.stain.setCurrentIndex(self.stain.findData(stain))
