"""Recording mouse strokes over the slide, for the brush, eraser, split, merge and ruler tools."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import napari
import numpy as np
import shapely
from napari.layers import Shapes
from qtpy.QtCore import QObject, Signal

from napari_mvh.gui.state.frame import FRAME_KEY, OVERLAY_KEY, PEN_KEY, Frame
from napari_mvh.gui.widgets.basic import Delayed

_LEAST_MOVE_SCREEN_PX = 2


@dataclass(frozen=True)
class Nib:
    width_screen_px: float
    colour: str
    on_stroke: Callable[[shapely.Geometry, float], object]
    """Called with the stroke, which is a line or a point, and half the nib's width, both in the slide's pixels."""
    is_straight: bool = False


class Pen(QObject):
    """While a tool is active, the pen has a layer that shows the stroke and keeps the mouse from panning."""

    put_down = Signal()
    moved = Signal(object)

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._layer: Shapes | None = None
        self.nib: Nib | None = None
        # The check runs later, because napari briefly activates every layer that is added.
        self._check_soon = Delayed(self, self._drop_if_another_layer_is_active)
        viewer.layers.selection.events.active.connect(self._check_soon.restart)

    def pick_up(self, nib: Nib, frame: Frame) -> None:
        self.nib = nib
        if self._layer is None or self._layer not in self._viewer.layers:
            layer = Shapes(
                ndim=2,
                name="Pen",
                opacity=0.6,
                metadata={FRAME_KEY: frame, PEN_KEY: True, OVERLAY_KEY: True},
                **frame.vector(),
            )
            layer.mouse_drag_callbacks.append(self._on_press)
            layer.bind_key("Space", _pan_while_held, overwrite=True)
            layer.bind_key("Escape", lambda _: self.drop(), overwrite=True)
            self._layer = layer
            self._viewer.layers.append(layer)
        self._viewer.layers.selection.active = self._layer
        self._layer.visible = True
        self._layer.mouse_pan = False
        self._layer.cursor = "crosshair" if nib.is_straight else "cross"

    def drop(self) -> None:
        layer = self._layer
        self._layer = self.nib = None
        if layer is not None:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
            self.put_down.emit()

    def _drop_if_another_layer_is_active(self) -> None:
        if self._layer is not None and self._viewer.layers.selection.active != self._layer:
            self.drop()

    def _on_press(self, layer: Shapes, event: Any) -> Iterator[None]:
        nib = self.nib
        if nib is None or layer.mouse_pan or event.button != 1:
            return
        frame: Frame = layer.metadata[FRAME_KEY]
        width = frame.slide_px(self._viewer, nib.width_screen_px)
        least = frame.slide_px(self._viewer, _LEAST_MOVE_SCREEN_PX)
        points = [frame.to_slide(np.array(event.position))]
        yield
        while event.type == "mouse_move":
            point = frame.to_slide(np.array(event.position))
            if np.linalg.norm(point - points[-1]) >= least:
                points = [points[0], point] if nib.is_straight else [*points, point]
                layer.data = []
                layer.add_paths([np.array(points)[:, ::-1]], edge_width=width, edge_color=nib.colour)
                self.moved.emit(shapely.LineString(points))
            yield
        layer.data = []
        if nib is self.nib:  # It is not if another slide was opened in the middle of the stroke.
            corners = np.round(points, 2)
            nib.on_stroke(shapely.LineString(corners) if len(corners) > 1 else shapely.Point(corners[0]), width / 2)


def _pan_while_held(layer: Shapes) -> Iterator[None]:
    layer.mouse_pan = True
    yield
    layer.mouse_pan = False
