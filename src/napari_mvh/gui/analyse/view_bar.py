"""Magnifications, hiding the overlays, and what lies under the pointer."""

from functools import partial
from typing import Any

import napari
import numpy as np
from napari.layers import Layer
from qtpy.QtWidgets import QLabel, QSizePolicy, QWidget

from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.frame import SLIDE_KEY
from napari_mvh.gui.widgets.basic import Text, button, row, stack
from napari_mvh.results.wording import score

_MAGNIFICATIONS = (2, 5, 10, 20, 40)
_MICRONS_AT_1X = 10
"""For each pixel of the screen: scanners call 0.25 µm 40x."""


class ViewBar(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = viewer
        self._current = current
        self._hidden: list[Layer] = []
        self.zoom_buttons = {power: button(f"{power}×", partial(self._zoom, power)) for power in _MAGNIFICATIONS}
        self.hide_button = button("Hide overlays (H)", self._on_hide)
        self.hide_button.setCheckable(True)
        self.hover: QLabel = Text(" ", "quiet")
        self.hover.setWordWrap(False)  # a line that changed height would make the panel jump as the pointer moves
        self.hover.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        stack(self, self.hover, row(*self.zoom_buttons.values(), self.hide_button))
        self._pointer = viewer.cursor
        viewer.cursor.events.position.connect(self._on_pointer)
        viewer.layers.events.inserted.connect(self._on_layer)
        current.opened.connect(self._on_open)
        current.analysis_changed.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        for each in self.zoom_buttons.values():
            each.setEnabled(self._current.frame is not None and self._current.frame.pixel_um is not None)

    def _on_open(self) -> None:
        """Show the overlays again. A new slide without overlays would look as if nothing had been found."""
        self.hide_button.setChecked(False)
        self._on_hide()
        self.hover.setText(" ")

    def _zoom(self, power: int) -> None:
        self._viewer.scene.camera.zoom = power / _MICRONS_AT_1X

    def _on_hide(self) -> None:
        if self.hide_button.isChecked():
            self._hidden = [layer for layer in self._viewer.layers if layer.visible and SLIDE_KEY not in layer.metadata]
        for layer in self._hidden:
            layer.visible = not self.hide_button.isChecked()
        if not self.hide_button.isChecked():
            self._hidden = []

    def _on_layer(self, event: Any) -> None:
        if self.hide_button.isChecked() and SLIDE_KEY not in event.value.metadata:
            event.value.visible = False
            self._hidden.append(event.value)

    def _on_pointer(self) -> None:
        analysis = self._current.analysis
        frame = self._current.frame
        if analysis is None or analysis.layout is None or analysis.output is None or frame is None:
            return
        row = analysis.layout.row_at(frame.to_slide(np.array(self._pointer.position)))
        if row is None:
            self.hover.setText("No analysed tile here")
            return
        parts = [f"{name} {score(analysis.scores(name)[row])}" for name in analysis.card.findings]
        if analysis.output.experts is not None:
            parts.append("expert " + ", then ".join(map(str, analysis.output.experts[:, row])))
        flags = {"unfamiliar": analysis.unfamiliar, "blurred": analysis.blurred}
        parts += [name for name, flagged in flags.items() if flagged is not None and flagged[row]]
        self.hover.setText("This tile: " + "  ·  ".join(parts))
