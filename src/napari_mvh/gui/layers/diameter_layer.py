"""The largest deposit's diameter, as a line on it."""

import napari
import numpy as np
from napari.layers import Vectors

from napari_mvh.gui.layers.entrance import Entrance
from napari_mvh.gui.state.frame import FRAME_KEY, Frame
from napari_mvh.regions.extent import Span

NAME = "Largest deposit"
_SCREEN_PX = 2


class DiameterLayer:
    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._layer: Vectors | None = None
        self._entrance = Entrance(viewer)
        viewer.scene.camera.events.zoom.connect(self._keep_width)

    @property
    def layer(self) -> Vectors | None:
        return self._layer if self._layer is not None and self._layer in self._viewer.layers else None

    def show(self, span: Span | None, frame: Frame | None) -> None:
        layer = self.layer
        if span is None or frame is None or not span.length_um:
            if layer is not None:
                self._viewer.layers.remove(layer)
            return
        start, end = np.array([span.start, span.end])[:, ::-1]
        line = np.array([[start, end - start]])
        if layer is None:
            selected = self._viewer.layers.selection.active
            self._layer = Vectors(line, name=NAME, vector_style="line", edge_color="black", opacity=1, **frame.vector())
            self._layer.metadata[FRAME_KEY] = frame
            self._entrance.insert(len(self._viewer.layers), self._layer)
            self._viewer.layers.selection.active = selected
        else:
            layer.data = line
        self._keep_width()

    def _keep_width(self) -> None:
        """napari's lines grow with the zoom, and would hide the cells at a high one."""
        if (layer := self.layer) is not None:
            width = _SCREEN_PX / self._viewer.scene.camera.zoom / layer.scale[1]
            if not 0.7 < layer.edge_width / width < 1.4:
                layer.edge_width = width
