"""Adding a layer in two turns of the event loop. napari takes a tenth of a second to add it, and as long to draw it."""

import napari
from napari.layers import Layer
from qtpy.QtCore import QTimer

_SHOW_AFTER_MS = 20


def insert_layer(viewer: napari.Viewer, index: int, layer: Layer) -> None:
    """Added straight in the middle, a layer of another size makes napari's layer list print warnings."""
    layers = viewer.layers
    layers.append(layer)
    if index < len(layers) - 1:
        layers.move(len(layers) - 1, index)


class Entrance:
    """Adds layers hidden, and shows them once the window has had its turn."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._waiting: list[Layer] = []

    @property
    def settled(self) -> bool:
        return not self._waiting

    def insert(self, index: int, layer: Layer) -> None:
        insert_layer(self._viewer, index, layer)
        if layer.visible:  # which it is not while the overlays are hidden
            layer.visible = False
            self._waiting.append(layer)
            QTimer.singleShot(_SHOW_AFTER_MS, lambda: self._show(layer))

    def _show(self, layer: Layer) -> None:
        self._waiting.remove(layer)
        # Showing a layer again would take away a tool that was picked up meanwhile.
        if layer in self._viewer.layers and not layer.visible:
            layer.visible = True
