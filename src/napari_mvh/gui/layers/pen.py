"""Recording mouse strokes over the slide, for all tools but napari's own."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import napari
import numpy as np
import shapely
from napari.layers import Shapes
from qtpy.QtCore import QObject, Signal

from napari_mvh.arrays import Floats
from napari_mvh.gui.layers.redrawing import redrawn_once
from napari_mvh.gui.state.frame import FRAME_KEY, OVERLAY_KEY, PEN_KEY, Frame
from napari_mvh.gui.widgets.basic import Delayed

_LEAST_MOVE_SCREEN_PX = 2
_CLICK_SLACK_SCREEN_PX = 4
_LINE_SCREEN_PX = 3
_CURSORS = {"line": "cross", "brush": "circle", "straight": "crosshair", "click": "cross"}


@dataclass(frozen=True)
class Nib:
    kind: Literal["line", "brush", "straight", "click"]
    """What a drag does: it draws a thin line, a wide one or a straight one, or it pans and only a click counts."""
    colour: str
    on_stroke: Callable[[shapely.Geometry, float], object]
    """Called with the stroke, which is a line or a point, and half the nib's width, both in the slide's pixels."""
    preview: Callable[[Floats], Floats] = np.asarray
    """Called with the (x, y) of a drag so far. It returns the line to show."""
    on_press: Callable[[Floats], object] = lambda _: None


class Pen(QObject):
    """While a tool is active, the pen has a layer that shows the stroke and keeps the mouse from panning."""

    put_down = Signal()
    pressed = Signal()

    def __init__(self, viewer: napari.Viewer, parent: QObject, brush_screen_px: int) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._layer: Shapes | None = None
        self._brush_screen_px = brush_screen_px
        self.nib: Nib | None = None
        # The check runs later, because napari briefly activates every layer that is added.
        self._check_soon = Delayed(self, self._drop_if_another_layer_is_active)
        viewer.layers.selection.events.active.connect(self._check_soon.restart)
        viewer.scene.camera.events.zoom.connect(self._size_cursor)

    def pick_up(self, nib: Nib, frame: Frame) -> None:
        self.nib = nib
        if self._layer is None or self._layer not in self._viewer.layers:
            metadata = {FRAME_KEY: frame, PEN_KEY: True, OVERLAY_KEY: True}
            layer = Shapes(ndim=2, name="Pen", opacity=0.6, metadata=metadata, **frame.vector())
            layer.mouse_drag_callbacks.append(self._on_press)
            layer.bind_key("Space", _pan_while_held, overwrite=True)
            layer.bind_key("Escape", lambda _: self.drop(), overwrite=True)
            self._layer = layer
            self._viewer.layers.append(layer)
        self._viewer.layers.selection.active = self._layer
        self._layer.visible = True
        self._layer.mouse_pan = nib.kind == "click"
        self._size_cursor()
        self._layer.cursor = _CURSORS[nib.kind]

    def resize_brush(self, screen_px: int) -> None:
        self._brush_screen_px = screen_px
        self._size_cursor()

    def drop(self) -> None:
        layer = self._layer
        self._layer = self.nib = None
        if layer is not None:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
            self.put_down.emit()

    def _size_cursor(self) -> None:
        """Keep the circle as wide as the brush. napari takes its size in world units, and rounds down on the screen."""
        if self._layer is not None:
            self._layer.cursor_size = (self._brush_screen_px + 0.5) / self._viewer.scene.camera.zoom

    def _drop_if_another_layer_is_active(self) -> None:
        if self._layer is not None and self._viewer.layers.selection.active != self._layer:
            self.drop()

    def _on_press(self, layer: Shapes, event: Any) -> Iterator[None]:
        nib = self.nib
        if nib is None or (layer.mouse_pan and nib.kind != "click") or event.button != 1:
            return
        self.pressed.emit()
        frame: Frame = layer.metadata[FRAME_KEY]
        width = frame.slide_px(self._viewer, self._brush_screen_px if nib.kind == "brush" else _LINE_SCREEN_PX)
        least = frame.slide_px(self._viewer, _LEAST_MOVE_SCREEN_PX)
        points = [frame.to_slide(np.array(event.position))]
        if nib.kind == "click":
            if not (yield from is_click(event)):
                return
        else:
            event.handled = True  # The canvas would otherwise draw the whole scene, to find what could be dragged.
            nib.on_press(points[0])
            yield
        while event.type == "mouse_move" and nib is self.nib:
            point = frame.to_slide(np.array(event.position))
            if np.linalg.norm(point - points[-1]) >= least:
                points = [points[0], point] if nib.kind == "straight" else [*points, point]
                path = nib.preview(np.array(points))[:, ::-1]
                with redrawn_once(layer):
                    _clear(layer)
                    layer.add_paths([path], edge_width=width, edge_color=nib.colour)
            yield
        _clear(layer)
        if nib is self.nib:  # It is not if another slide was opened in the middle of the stroke.
            corners = np.round(points, 2)
            nib.on_stroke(shapely.LineString(corners) if len(corners) > 1 else shapely.Point(corners[0]), width / 2)


def is_click(event: Any) -> Generator[None, None, bool]:
    """Wait within a mouse callback until the button is released, and return whether the pointer stayed in its place."""
    pressed_at = np.array(event.pos)
    has_stayed = True
    yield
    while event.type == "mouse_move":
        has_stayed &= bool(np.abs(event.pos - pressed_at).max() <= _CLICK_SLACK_SCREEN_PX)
        yield
    return has_stayed


def _clear(layer: Shapes) -> None:
    if layer.nshapes:
        layer.data = []


def _pan_while_held(layer: Shapes) -> Iterator[None]:
    did_pan, layer.mouse_pan = layer.mouse_pan, True
    yield
    layer.mouse_pan = did_pan
