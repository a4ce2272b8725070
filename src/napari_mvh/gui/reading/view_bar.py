"""The tool bar's controls for the magnification and for the visibility of overlays."""

from functools import partial
from typing import Any

import napari
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSlider, QWidget
from superqt.utils import signals_blocked

from napari_mvh.gui.layers.maps import Maps
from napari_mvh.gui.layers.stacking import fit_to_slide
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.frame import PEN_KEY, SLIDE_KEY
from napari_mvh.gui.widgets.basic import button, row, stack

_MAGNIFICATIONS = (2, 5, 10, 20, 40)


class ZoomBar(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = viewer
        self._current = current
        self.fit_button = button("Fit", partial(fit_to_slide, viewer), "Show the whole slide.")
        self.buttons = {power: button(f"{power}×", partial(self._zoom, power)) for power in _MAGNIFICATIONS}
        self.magnification = QLabel()
        self.magnification.setFixedWidth(44)
        self.magnification.setStyleSheet("font-weight: bold;")
        self.magnification.setToolTip("At 40×, one pixel of the screen shows 0.25 µm.")
        stack(self, row(self.fit_button, *self.buttons.values(), self.magnification))
        viewer.scene.camera.events.zoom.connect(self._refresh)
        current.analysis_changed.connect(self._refresh)
        current.turned.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        frame = self._current.frame
        is_calibrated = frame is not None and frame.pixel_um is not None
        for each in self.buttons.values():
            each.setEnabled(is_calibrated)
        power = 0 if frame is None else frame.magnification(self._viewer)
        self.magnification.setText(f"{power:.{0 if power >= 9.95 else 1 if power >= 0.1 else 2}f}×" * is_calibrated)

    def _zoom(self, power: int) -> None:
        if (frame := self._current.frame) is not None and (now := frame.magnification(self._viewer)):
            self._viewer.scene.camera.zoom *= power / now


class OverlayBar(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, maps: Maps) -> None:
        super().__init__()
        self._viewer = viewer
        self._maps = maps
        self._hidden: list[Layer] = []
        self._map_name = QLabel()
        self._map_name.setFixedWidth(72)
        self._map_name.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setRange(0, 100)
        self.opacity.setPageStep(40)
        self.opacity.setFixedWidth(90)
        self.opacity.setToolTip("Set the map's opacity. M shows or hides the map.")
        self.hide_button = button("Hide overlays", self._on_hide, "Show the tissue alone (H).", checkable=True)
        stack(self, row(self._map_name, self.opacity, self.hide_button))
        self.opacity.valueChanged.connect(self._on_slider)
        viewer.layers.events.inserted.connect(self._on_layer)
        current.opened.connect(self._on_open)
        maps.changed.connect(self._follow_map)
        self._follow_map()

    def _follow_map(self) -> None:
        layer = self._maps.layer
        self._map_name.setText("Heatmap" if layer is None or self._maps.is_heatmap else "Map")
        self.opacity.setEnabled(layer is not None)
        with signals_blocked(self.opacity):
            self.opacity.setValue(0 if layer is None else round(100 * layer.opacity))

    def _on_slider(self, percent: int) -> None:
        if self._maps.layer is not None:
            self._maps.layer.opacity = percent / 100

    def _on_open(self) -> None:
        """Show the overlays again. A new slide without overlays would look as if nothing had been found."""
        self.hide_button.setChecked(False)
        self._on_hide()

    def _on_hide(self) -> None:
        for layer in self._hidden:
            layer.visible = True
        self._hidden = []
        for layer in self._viewer.layers:
            self._hide_if_wanted(layer)

    def _on_layer(self, event: Any) -> None:
        self._hide_if_wanted(event.value)

    def _hide_if_wanted(self, layer: Layer) -> None:
        is_overlay = SLIDE_KEY not in layer.metadata and PEN_KEY not in layer.metadata
        if self.hide_button.isChecked() and is_overlay and layer.visible:
            layer.visible = False
            self._hidden.append(layer)
