"""The tool bar's buttons for drawing and correcting outlines, and for measuring, pointing and counting."""

from collections.abc import Callable
from functools import partial

import napari
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from napari_mvh.gui.analyse.strokes import ARROW_TIP, RULER_TIP, Strokes
from napari_mvh.gui.layers.pen import Pen
from napari_mvh.gui.layers.roi_layer import RoiLayer
from napari_mvh.gui.reading.keys import Key
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import button, stack
from napari_mvh.regions.wand import warm_up
from napari_mvh.results import wording

DRAW = "Draw"
_NAPARIS_MODES = {DRAW: "add_polygon_lasso", "Reshape": "direct"}
_TIPS = {
    "Wand": "Click a structure to outline it. Drag across it to take in more, or zoom in to take in less.",
    DRAW: "Drag around a region.",
    "Brush": "Paint to enlarge an outline of the chosen class, or to add one.",
    "Eraser": "Erase part of an outline.",
    "Split": "Drag a line right across an outline.",
    "Merge": "Drag a line from one outline to another.",
    "Reshape": "Drag an outline's corner points.",
    "Ruler": RULER_TIP,
    "Arrow": ARROW_TIP,
    "Count": "Click each tumour cell. Click a mark to remove it, and drag to move the slide.",
}
_USE_A_CLASS = ("Wand", DRAW, "Brush")
_LEAST_BRUSH_SCREEN_PX, _BRUSH_SCREEN_PX, _MOST_BRUSH_SCREEN_PX = 8, 28, 160
_BRUSH_STEP = 1.25
_WIDTH_PX = 68


class OutlineTools(QWidget):
    """At most one tool is active. A second click on its button switches it off."""

    hint = Signal(str)

    def __init__(
        self, viewer: napari.Viewer, current: CurrentSlide, rois: RoiLayer, class_for_new: Callable[[], str]
    ) -> None:
        super().__init__()
        self._viewer = viewer
        self._current = current
        self._rois = rois
        self._class_for_new = class_for_new
        self._pen = Pen(viewer, current, _BRUSH_SCREEN_PX)
        strokes = Strokes(viewer, current, class_for_new)
        strokes.hint.connect(self.hint)
        self._nibs = strokes.nibs
        self.buttons = {
            name: button(name, partial(self._toggle, name), tip, checkable=True) for name, tip in _TIPS.items()
        }
        self.brush_size = QSlider(Qt.Orientation.Horizontal)
        self.brush_size.setRange(_LEAST_BRUSH_SCREEN_PX, _MOST_BRUSH_SCREEN_PX)
        self.brush_size.setValue(_BRUSH_SCREEN_PX)
        self.brush_size.setToolTip("The size of the brush and the eraser. The keys [ and ] change it too.")
        self._size_text = QLabel()
        self.count = QLabel()
        self.count.setStyleSheet("font-weight: bold;")
        for label in (self._size_text, self.count):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        tools = list(self.buttons.values())
        after_eraser = list(self.buttons).index("Eraser") + 1
        stack(self, *tools[:after_eraser], self.brush_size, self._size_text, *tools[after_eraser:], self.count)
        self.setFixedWidth(_WIDTH_PX)
        self.brush_size.valueChanged.connect(self._on_size)
        viewer.scene.camera.events.zoom.connect(self._show_size)
        self._pen.put_down.connect(self._refresh)
        self._pen.pressed.connect(current.overlays_wanted)
        current.closing.connect(self.put_down)
        current.opened.connect(self._refresh)
        current.selection_changed.connect(self._show_count)
        self._refresh()

    def keys(self) -> list[Key]:
        return [
            Key("O", "Outline with the wand", self.buttons["Wand"].click),
            Key("[", "Make the brush smaller", partial(self._scale_brush, 1 / _BRUSH_STEP)),
            Key("]", "Make the brush larger", partial(self._scale_brush, _BRUSH_STEP)),
            Key("U", "Measure with the ruler", self.buttons["Ruler"].click),
            Key("J", "Draw an arrow", self.buttons["Arrow"].click),
            Key("K", "Count cells", self.buttons["Count"].click),
        ]

    def pick_up(self, name: str) -> None:
        frame = self._current.frame
        if frame is None:
            return
        self._current.overlays_wanted.emit()
        if name == "Wand":
            warm_up()
        if name in _NAPARIS_MODES:
            self._pen.drop()
            self._rois.use_tool(_NAPARIS_MODES[name]).events.mode.connect(self._refresh)
        else:
            self._rois.prepare()
            self._leave_naparis_mode()
            self._pen.pick_up(self._nibs[name], frame)
        self.hint.emit(_TIPS[name] + f" The class is {self._class_for_new() or 'not set'}." * (name in _USE_A_CLASS))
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
        self._show_size()

    def _scale_brush(self, factor: float) -> None:
        self.brush_size.setValue(round(self.brush_size.value() * factor))

    def _on_size(self, screen_px: int) -> None:
        self._pen.resize_brush(screen_px)
        self._show_size()

    def _show_size(self) -> None:
        frame, size = self._current.frame, "Size"
        if frame is not None and frame.pixel_um is not None:
            size = wording.length(frame.slide_px(self._viewer, self.brush_size.value()) * frame.pixel_um[0])
        self._size_text.setText(size)

    def _show_count(self) -> None:
        """Show the count that was last changed or selected."""
        counts = [roi for roi in self._current.rois if roi.is_count and roi.state != "rejected"]
        shown = [roi for roi in counts if roi is self._current.selected] or counts[:1] * (len(counts) == 1)
        self.count.setText("".join(f"{roi.cells} cell{'s' * (roi.cells > 1)}" for roi in shown))
