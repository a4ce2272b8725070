"""A few black lines over the slide, such as the largest deposit's diameter."""

from collections.abc import Sequence

import napari
import numpy as np
from napari.layers import Vectors

from napari_mvh.gui.layers.entrance import Entrance
from napari_mvh.gui.state.frame import FRAME_KEY, Frame, is_about

_SCREEN_PX = 2


class LineLayer:
    def __init__(self, viewer: napari.Viewer, name: str) -> None:
        self._viewer = viewer
        self._name = name
        self._layer: Vectors | None = None
        self._entrance = Entrance(viewer)
        viewer.scene.camera.events.zoom.connect(self._keep_width)

    @property
    def layer(self) -> Vectors | None:
        return self._layer if self._layer is not None and self._layer in self._viewer.layers else None

    def remove(self) -> None:
        if self.layer is not None:
            self._viewer.layers.remove(self.layer)

    def show(self, corners: Sequence[tuple[float, float]], frame: Frame) -> None:
        """Draw lines from each (x, y) to the next."""
        points = np.array(corners, float)[:, ::-1]
        lines = np.stack([points[:-1], np.diff(points, axis=0)], axis=1)
        if (layer := self.layer) is None:
            selected = self._viewer.layers.selection.active
            options = {"name": self._name, "vector_style": "line", "edge_color": "black", "opacity": 1}
            self._layer = Vectors(lines, **options, **frame.vector())
            self._layer.metadata[FRAME_KEY] = frame
            self._entrance.insert(len(self._viewer.layers), self._layer)
            self._viewer.layers.selection.active = selected
        else:
            layer.data = lines
        self._keep_width()

    def _keep_width(self) -> None:
        if (layer := self.layer) is not None:
            width = layer.metadata[FRAME_KEY].slide_px(self._viewer, _SCREEN_PX)
            if not is_about(layer.edge_width, width):
                layer.edge_width = width
