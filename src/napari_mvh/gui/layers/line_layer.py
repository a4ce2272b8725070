"""A few black lines over the slide, such as the largest deposit's diameter."""

from collections.abc import Sequence

import napari
import numpy as np
from napari.layers import Vectors

from napari_mvh.gui.layers.entrance import Entrance
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.frame import FRAME_KEY, is_about

_SCREEN_PX = 2


class LineLayer:
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, name: str) -> None:
        self._viewer = viewer
        self._current = current
        self._name = name
        self._layer: Vectors | None = None
        self._entrance = Entrance(viewer)
        viewer.scene.camera.events.zoom.connect(self._keep_width)
        current.opened.connect(self._on_open)

    @property
    def layer(self) -> Vectors | None:
        return self._layer if self._layer is not None and self._layer in self._viewer.layers else None

    def clear(self) -> None:
        if self.layer is not None and len(self.layer.data):
            self.layer.data = np.empty((0, 2, 2))

    def _on_open(self) -> None:
        self.clear()
        if self.layer is not None and self._current.frame is not None:
            self._current.frame.take_over(self.layer)
        elif self.layer is not None:
            self._viewer.layers.remove(self.layer)

    def show(self, corners: Sequence[tuple[float, float]]) -> None:
        """Draw lines from each (x, y) to the next."""
        if (frame := self._current.frame) is None:
            return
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
            layer.edge_color = "black"
        self._keep_width()

    def _keep_width(self) -> None:
        if (layer := self.layer) is not None:
            width = layer.metadata[FRAME_KEY].slide_px(self._viewer, _SCREEN_PX)
            if not is_about(layer.edge_width, width):
                layer.edge_width = width
