"""Choosing an encoder from the catalogue, or typing another's name or folder."""

from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QComboBox

from napari_mvh.encoders.adapters.adapter_file import describe_adapter, known_adapters, names_adapter, read_adapter_file
from napari_mvh.encoders.catalogue.entry import TILE_MPP, TILE_PX
from napari_mvh.encoders.catalogue.lookup import find_entry, known_encoders
from napari_mvh.encoders.weights.obtaining import locate, pending_download
from napari_mvh.errors import EncoderError, MvhError
from napari_mvh.gui.widgets.basic import Text, tooltip
from napari_mvh.results.wording import encoder_facts


class EncoderChoice(QComboBox):
    def __init__(self, *, with_adapters: bool = False) -> None:
        super().__init__()
        self._with_adapters = with_adapters
        self.facts = Text(style="quiet")
        """The description of the chosen encoder, which the form places under the box."""
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(8)
        self.setEditable(True)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setToolTip("Choose one, or type a Hugging Face name or a folder.")
        for index, (name, entry) in enumerate(known_encoders().items()):
            self.addItem(name)
            self.setItemData(index, tooltip("\n".join(encoder_facts(entry))), Qt.ItemDataRole.ToolTipRole)
        self.currentTextChanged.connect(self.describe)

    @property
    def name(self) -> str:
        """The chosen encoder's name or, for an adapter in the list, its file."""
        text = self.currentText().strip()
        return self.itemData(self.findText(text)) or text

    def own_tile(self) -> tuple[int, float, str]:
        """Return the encoder's default tile size in pixels, microns per pixel and stain normalisation."""
        with suppress(MvhError):  # `facts` shows what is wrong.
            if names_adapter(self.name):
                base = read_adapter_file(Path(self.name))[0].base
                return base.tile_px, base.tile_mpp, base.stain
        entry = find_entry(locate(self.name))
        return (TILE_PX, TILE_MPP, "none") if entry is None else (entry.tile_px, entry.tile_mpp, "none")

    def offer_adapters(self) -> None:
        for path in known_adapters() if self._with_adapters else ():
            if self.findText(path.name) < 0:
                self.addItem(path.name, str(path))

    def describe(self) -> None:
        if names_adapter(self.name):
            self.facts.say(describe_adapter(Path(self.name)))
            return
        try:
            state = "not downloaded" if pending_download(self.name) else "on this computer"
        except EncoderError:
            self.facts.say("Not a folder or a Hugging Face name, such as owner/model.")
            return
        entry = find_entry(locate(self.name))
        facts = encoder_facts(entry) if entry else ["Not in the catalogue, so its settings come from its own files"]
        self.facts.say(" · ".join([*facts, state]))

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        self.offer_adapters()
        self.describe()

    def showPopup(self) -> None:
        self.offer_adapters()
        super().showPopup()
