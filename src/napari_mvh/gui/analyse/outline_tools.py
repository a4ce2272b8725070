"""The tool bar's buttons for drawing and correcting outlines, and for measuring, pointing and counting."""

from collections.abc import Callable
from functools import partial

import napari
import numpy as np
import shapely
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from napari_mvh.arrays import Floats
from napari_mvh.errors import MvhError
from napari_mvh.gui.layers.count_layer import MARK_SCREEN_PX
from napari_mvh.gui.layers.pen import Nib, Pen
from napari_mvh.gui.layers.roi_layer import RoiLayer
from napari_mvh.gui.reading.keys import Key
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import button, stack
from napari_mvh.models.size_rules import MOST_ISOLATED_CELLS
from napari_mvh.regions import editing
from napari_mvh.regions.polygons import to_path
from napari_mvh.regions.roi import ARROW_CLASS, ARROW_COLOUR, RULER_CLASS, RULER_COLOUR, Roi
from napari_mvh.regions.wand import PICTURE_PX, Wand, warm_up
from napari_mvh.results import wording
from napari_mvh.results.nodes import where_it_lies
from napari_mvh.slides.reduced import picture_of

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
    "Ruler": "Drag from one end to the other.",
    "Arrow": "Drag towards what the arrow should point at.",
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
        self._wand: Wand | None = None
        self._nibs = {
            "Wand": Nib("line", "lime", self._apply_wand, self._preview_wand, self._start_wand),
            "Brush": Nib("brush", "lime", self._paint),
            "Eraser": Nib("brush", "white", self._erase),
            "Split": Nib("line", "red", self._split),
            "Merge": Nib("line", "lime", self._merge),
            "Ruler": Nib("straight", "black", self._measure, self._show_length),
            "Arrow": Nib("straight", "blue", self._point, _preview_arrow),
            "Count": Nib("click", "lime", self._count),
        }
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

    def _apply(self, change: editing.Change, otherwise: str = "") -> None:
        if change.removed or change.added:
            self._current.change(*change)
        self.hint.emit("" if change.removed or change.added else otherwise)

    def _add_area(self, area: shapely.Geometry) -> None:
        name = self._class_for_new()
        new = Roi(area, name, colour=self._current.colour_for(name), state="accepted")
        self._apply(editing.painted(self._current.rois, new))

    def _start_wand(self, click: Floats) -> None:
        slide, frame = self._current.slide, self._current.frame
        self._wand = None
        if slide is None or frame is None or not ((click >= 0) & (click < (slide.width, slide.height))).all():
            return
        view = np.reshape(frame.in_view(self._viewer), (2, 2)).clip(0, (slide.width, slide.height))
        try:
            pixels, box = picture_of(slide, tuple(view.ravel()), PICTURE_PX)
        except MvhError as error:
            self._current.problem_reported.emit(str(error))
            return
        mpp = None if frame.pixel_um is None else frame.pixel_um[0]
        self._wand = Wand(pixels, (box.x, box.y), box.width / pixels.shape[1], mpp, click)

    def _preview_wand(self, stroke: Floats) -> Floats:
        return stroke if self._wand is None else to_path(self._wand.outline(stroke))

    def _apply_wand(self, stroke: shapely.Geometry, _radius_px: float) -> None:
        wand, self._wand = self._wand, None
        if wand is not None:
            self._add_area(wand.outline(shapely.get_coordinates(stroke)))

    def _paint(self, stroke: shapely.Geometry, radius_px: float) -> None:
        self._add_area(stroke.buffer(radius_px, 4))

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
        self._show_length(shapely.get_coordinates(stroke))

    def _show_length(self, ends: Floats) -> Floats:
        if (frame := self._current.frame) is not None and len(ends) > 1:
            length = wording.roi_size(Roi(shapely.LineString(ends)), frame.pixel_um)[1]
            self.hint.emit(f"Ruler: {length}" if length else "Enter the slide's pixel size to get lengths.")
        return ends

    def _point(self, stroke: shapely.Geometry, _radius_px: float) -> None:
        arrows = [_arrow(shapely.get_coordinates(stroke))] if stroke.length else []
        self._apply(editing.Change((), arrows), _TIPS["Arrow"])

    def _count(self, click: shapely.Geometry, _radius_px: float) -> None:
        """Mark a cell, or remove a mark. Each node has its own count, since AJCC's limit of cells is for one node."""
        if (frame := self._current.frame) is not None:
            reach_px = frame.slide_px(self._viewer, MARK_SCREEN_PX / 2 + 1)
            self._current.change(*editing.counted(self._current.rois, click, reach_px, self._place_of))
            self.hint.emit(f"More than {MOST_ISOLATED_CELLS} cells in one section of a node are a micrometastasis.")

    def _place_of(self, mark: shapely.Geometry) -> str:
        return where_it_lies(mark, None if self._current.analysis is None else self._current.analysis.nodes)

    def _show_count(self) -> None:
        """Show the count that was last changed or selected."""
        counts = [roi for roi in self._current.rois if roi.is_count and roi.state != "rejected"]
        shown = [roi for roi in counts if roi is self._current.selected] or counts[:1] * (len(counts) == 1)
        self.count.setText("".join(f"{roi.cells} cell{'s' * (roi.cells > 1)}" for roi in shown))


def _arrow(ends: Floats) -> Roi:
    return Roi(shapely.Point(), ARROW_CLASS, colour=ARROW_COLOUR, state="accepted").as_arrow(*ends)


def _preview_arrow(ends: Floats) -> Floats:
    return shapely.get_coordinates(_arrow(ends).drawn)
