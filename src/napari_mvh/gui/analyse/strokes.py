"""What a click or a stroke of each outline tool does to the open slide's review."""

from collections.abc import Callable

import napari
import numpy as np
import shapely
from qtpy.QtCore import QObject, Signal

from napari_mvh.arrays import Floats
from napari_mvh.errors import MvhError
from napari_mvh.gui.layers.count_layer import MARK_SCREEN_PX
from napari_mvh.gui.layers.pen import Nib
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.models.size_rules import MOST_ISOLATED_CELLS
from napari_mvh.regions import editing
from napari_mvh.regions.polygons import to_path
from napari_mvh.regions.roi import ARROW_CLASS, ARROW_COLOUR, RULER_CLASS, RULER_COLOUR, Roi
from napari_mvh.regions.wand import PICTURE_PX, Wand
from napari_mvh.results import wording
from napari_mvh.results.nodes import where_it_lies
from napari_mvh.slides.reduced import picture_of

RULER_TIP = "Drag from one end to the other."
ARROW_TIP = "Drag towards what the arrow should point at."


class Strokes(QObject):
    """Holds the pen's nib for each tool, by the tool's name."""

    hint = Signal(str)

    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, class_for_new: Callable[[], str]) -> None:
        super().__init__(current)
        self._viewer = viewer
        self._current = current
        self._class_for_new = class_for_new
        self._wand: Wand | None = None
        self.nibs = {
            "Wand": Nib("line", "lime", self._apply_wand, self._preview_wand, self._start_wand),
            "Brush": Nib("brush", "lime", self._paint),
            "Eraser": Nib("brush", "white", self._erase),
            "Split": Nib("line", "red", self._split),
            "Merge": Nib("line", "lime", self._merge),
            "Ruler": Nib("straight", "black", self._measure, self._show_length),
            "Arrow": Nib("straight", "blue", self._point, _preview_arrow),
            "Count": Nib("click", "lime", self._count),
        }

    def _apply(self, change: editing.Change, otherwise: str = "") -> None:
        if change.removed or change.added:
            self._current.change(*change)
        self.hint.emit("" if change.removed or change.added else otherwise)

    def _add_area(self, area: shapely.Geometry) -> None:
        name = self._class_for_new()
        new = Roi(area, name, colour=self._current.colour_for(name), state="accepted")
        self._apply(editing.painted(self._current.rois, new))

    def _is_on_slide(self, point: Floats) -> bool:
        slide = self._current.slide
        return slide is not None and bool(((point >= 0) & (point < (slide.width, slide.height))).all())

    def _start_wand(self, click: Floats) -> None:
        slide, frame = self._current.slide, self._current.frame
        self._wand = None
        if slide is None or frame is None or not self._is_on_slide(click):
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
        self._apply(editing.Change((), rulers), RULER_TIP)
        self._show_length(shapely.get_coordinates(stroke))

    def _show_length(self, ends: Floats) -> Floats:
        if (frame := self._current.frame) is not None and len(ends) > 1:
            length = wording.roi_size(Roi(shapely.LineString(ends)), frame.pixel_um)[1]
            self.hint.emit(f"Ruler: {length}" if length else "Enter the slide's pixel size to get lengths.")
        return ends

    def _point(self, stroke: shapely.Geometry, _radius_px: float) -> None:
        arrows = [_arrow(shapely.get_coordinates(stroke))] if stroke.length else []
        self._apply(editing.Change((), arrows), ARROW_TIP)

    def _count(self, click: shapely.Geometry, _radius_px: float) -> None:
        """Mark a cell, or remove a mark. Each node has its own count, since AJCC's limit of cells is for one node."""
        if (frame := self._current.frame) is not None and self._is_on_slide(shapely.get_coordinates(click)):
            reach_px = frame.slide_px(self._viewer, MARK_SCREEN_PX / 2 + 1)
            self._current.change(*editing.counted(self._current.rois, click, reach_px, self._place_of))
            self.hint.emit(f"More than {MOST_ISOLATED_CELLS} cells in one section of a node are a micrometastasis.")

    def _place_of(self, mark: shapely.Geometry) -> str:
        return where_it_lies(mark, None if self._current.analysis is None else self._current.analysis.nodes)


def _arrow(ends: Floats) -> Roi:
    return Roi(shapely.Point(), ARROW_CLASS, colour=ARROW_COLOUR, state="accepted").as_arrow(*ends)


def _preview_arrow(ends: Floats) -> Floats:
    return shapely.get_coordinates(_arrow(ends).drawn)
