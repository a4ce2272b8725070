"""The tool bar's buttons for drawing and correcting outlines, and for measuring."""

from collections.abc import Callable
from functools import partial

import napari
import shapely
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_mvh.gui.layers.pen import Nib, Pen
from napari_mvh.gui.layers.roi_layer import RoiLayer
from napari_mvh.gui.reading.keys import Key
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import button, stack
from napari_mvh.regions import editing
from napari_mvh.regions.roi import RULER_CLASS, RULER_COLOUR, Roi
from napari_mvh.results import wording

DRAW = "Draw"
_NAPARIS_MODES = {DRAW: "add_polygon_lasso", "Reshape": "direct"}
_TIPS = {
    DRAW: "Drag around a region.",
    "Brush": "Paint to enlarge an outline or to add one. Zoom in for a finer brush.",
    "Eraser": "Erase part of an outline. Zoom in for a finer eraser.",
    "Split": "Drag a line right across an outline.",
    "Merge": "Drag a line from one outline to another.",
    "Reshape": "Drag an outline's corner points.",
    "Ruler": "Drag from one end to the other.",
}
_BRUSH_SCREEN_PX = 28
_LINE_SCREEN_PX = 3


class OutlineTools(QWidget):
    """At most one tool is active. A second click on its button switches it off."""

    hint = Signal(str)

    def __init__(
        self, viewer: napari.Viewer, current: CurrentSlide, rois: RoiLayer, class_for_new: Callable[[], str]
    ) -> None:
        super().__init__()
        self._current = current
        self._rois = rois
        self._class_for_new = class_for_new
        self._pen = Pen(viewer, current)
        self._nibs = {
            "Brush": Nib(_BRUSH_SCREEN_PX, "lime", self._paint),
            "Eraser": Nib(_BRUSH_SCREEN_PX, "white", self._erase),
            "Split": Nib(_LINE_SCREEN_PX, "red", self._split),
            "Merge": Nib(_LINE_SCREEN_PX, "lime", self._merge),
            "Ruler": Nib(_LINE_SCREEN_PX, "black", self._measure, is_straight=True),
        }
        self.buttons = {
            name: button(name, partial(self._toggle, name), tip, checkable=True) for name, tip in _TIPS.items()
        }
        stack(self, *self.buttons.values())
        self._pen.put_down.connect(self._refresh)
        self._pen.moved.connect(self._show_length)
        current.closing.connect(self.put_down)
        current.opened.connect(self._refresh)
        self._refresh()

    def keys(self) -> list[Key]:
        return [Key("U", "Measure with the ruler", self.buttons["Ruler"].click)]

    def pick_up(self, name: str) -> None:
        frame = self._current.frame
        if frame is None:
            return
        if name in _NAPARIS_MODES:
            self._pen.drop()
            self._rois.use_tool(_NAPARIS_MODES[name]).events.mode.connect(self._refresh)
        else:
            self._leave_naparis_mode()
            self._pen.pick_up(self._nibs[name], frame)
        self.hint.emit(_TIPS[name])
        self._refresh()

    def put_down(self) -> None:
        self._pen.drop()
        self._leave_naparis_mode()
        self._refresh()

    def _leave_naparis_mode(self) -> None:
        if self._rois.layer is not None:
            self._rois.layer.mode = "pan_zoom"

    def _toggle(self, name: str) -> None:
        self.pick_up(name) if self.buttons[name].isChecked() else self.put_down()

    def _refresh(self) -> None:
        self.setEnabled(self._current.frame is not None)
        mode = None if self._rois.layer is None else self._rois.layer.mode
        for name, each in self.buttons.items():
            each.setChecked(self._nibs[name] is self._pen.nib if name in self._nibs else _NAPARIS_MODES[name] == mode)

    def _apply(self, change: editing.Change, otherwise: str) -> None:
        if change.removed or change.added:
            self._current.change(*change)
        self.hint.emit("" if change.removed or change.added else otherwise)

    def _paint(self, stroke: shapely.Geometry, radius_px: float) -> None:
        """Apply a brush stroke. It takes the class of the outline that it starts on, or else the chosen class."""
        start = shapely.Point(shapely.get_coordinates(stroke)[0])
        under = [r for r in self._current.rois if r.is_area and r.state != "rejected" and r.outline.intersects(start)]
        name = min(under, key=lambda roi: roi.outline.area).class_name if under else self._class_for_new()
        like = Roi(stroke, name, colour=self._current.colour_for(name), state="accepted")
        self._apply(editing.painted(self._current.rois, stroke, radius_px, like), "")

    def _erase(self, stroke: shapely.Geometry, radius_px: float) -> None:
        self._apply(editing.erased(self._current.rois, stroke, radius_px), "The eraser touched no outline.")

    def _split(self, stroke: shapely.Geometry, _radius_px: float) -> None:
        self._apply(editing.split(self._current.rois, stroke), "Start and end the line outside the outline.")

    def _merge(self, stroke: shapely.Geometry, radius_px: float) -> None:
        change = editing.merged(self._current.rois, stroke, radius_px)
        self._apply(change, "The line must touch two outlines of one class.")

    def _measure(self, stroke: shapely.Geometry, _radius_px: float) -> None:
        rulers = [Roi(stroke, RULER_CLASS, colour=RULER_COLOUR, state="accepted")] if stroke.length else []
        self._apply(editing.Change((), rulers), _TIPS["Ruler"])
        self._show_length(stroke)

    def _show_length(self, stroke: shapely.Geometry) -> None:
        frame = self._current.frame
        if frame is not None and self._pen.nib is self._nibs["Ruler"] and stroke.length:
            length = wording.roi_size(Roi(stroke), frame.pixel_um)[1]
            self.hint.emit(f"Ruler: {length}" if length else "Enter the slide's pixel size to get lengths.")
