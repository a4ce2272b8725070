"""The start screen, which replaces napari's own and says how to open slides."""

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

_TEXT = (
    "<h2>Click <i>Open folder…</i> for a case's slides, or drop the folder on the panel.</h2>"
    "<h3>They are analysed in the background. Click one in the list to read it.<br>F1 lists the keys.</h3>"
)


class Welcome(QLabel):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(_TEXT)
        self._viewer = viewer
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setWordWrap(True)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: black; color: #b0b0b0;")
        self.hide()
        viewer.layers.events.inserted.connect(self._dismiss)

    def greet(self) -> None:
        self.setVisible(not self._viewer.layers)

    def _dismiss(self) -> None:
        self.hide()
