"""A second slide beside the open one, lined up with it: another level, or an immunostain."""

from dataclasses import replace
from functools import partial
from typing import Any

import napari
import numpy as np
import shapely
from qtpy.QtCore import QPoint, QRectF
from qtpy.QtGui import QColor, QPainter, QPixmap, QTransform
from qtpy.QtWidgets import QApplication, QSizePolicy, QWidget

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.layers.line_layer import LineLayer
from napari_mvh.gui.reading.panes import Panes
from napari_mvh.gui.reading.side_controls import SideControls
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.second_slide import SecondSlide
from napari_mvh.gui.widgets.basic import Delayed, pixmap, stack
from napari_mvh.regions.editing import roi_at
from napari_mvh.regions.roi import Roi
from napari_mvh.results.reports.views import View
from napari_mvh.slides.alignment.alignment import Trust

_ZOOM_PER_NOTCH = 1.1
_NOTCH = 120
_TEXT_PX = 13
_CLICK_REACH_PX = 8
_RING_SHARE = 0.9


class SidePane(QWidget):
    """Follows napari's camera. Each picture is read on a thread, and the last one is moved along until it arrives."""

    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = viewer
        self._camera = viewer.scene.camera
        self._current = current
        self.second = SecondSlide(current, self)
        self.panes = Panes(viewer, current, self.second)
        self.controls = SideControls(current, self.second)
        self.pointer = LineLayer(viewer, current, "Same place")
        """The ring on the open slide, around the place of the finding that is selected in this pane."""
        self.view: View | None = None
        self._ring: Roi | None = None
        self._centre = self._camera.center
        self._picture: tuple[QPixmap, View] | None = None
        self._reader = CallQueue(self)
        self._is_reading = False
        self._pressed = self._grabbed = QPoint()
        self._dragged = np.zeros(2)
        """How far the slide has been dragged by hand. The alignment is corrected when the button is released."""
        self._follow_soon = Delayed(self, self._follow)
        stack(self, self.controls).addStretch(1)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._reader.failed.connect(self._on_failure)
        self.controls.turned.connect(self._move_by_hand)
        self.controls.stepped.connect(self._go_to)
        for signal in (self.second.changed, current.turned, current.selection_changed):
            signal.connect(self._follow_soon.restart)
        self._camera.events.zoom.connect(self._follow_soon.restart)
        self._camera.events.center.connect(self._follow_soon.restart)

    @property
    def settled(self) -> bool:
        """Whether the slides are lined up, as far as they can be, and the picture is that of the view."""
        return not (self.second.is_working or self._follow_soon.isActive() or self._is_reading)

    def hide_marks(self, hidden: bool) -> None:
        self.panes.shows_marks = not hidden
        self._follow_soon.start()

    def views(self) -> list[View]:
        """Return what the window shows, from left to right. A pane that is not surely lined up says so."""
        main, side, placement = self.panes.main(), self.panes.side(self.width()), self.panes.placement
        if side is not None and placement is not None and placement.trust != Trust.SURE:
            caution = "Position unsure" if placement.trust == Trust.UNSURE else "Not lined up"
            side = replace(side, caution="Lined up by hand" if placement.is_by_hand else caution)
        return [view for view in (main, side) if view is not None]

    def _follow(self) -> None:
        before, self.view = self.view, self.panes.side(self.width())
        self._make_room(before)
        if self.view is not None:
            self.view = replace(self.view, to_screen=self.view.to_screen + np.outer([*self._dragged, 0], (0, 0, 1)))
        self._centre = self._camera.center
        self._point_on_main()
        self.controls.describe(self.panes.placement, is_pointed_to=self._ring is not None)
        self._read()
        self.update()

    def _make_room(self, before: View | None) -> None:
        """After a flight to a finding on the open slide, zoom out until the whole ring around its place shows."""
        view = self.view
        if view is None or view.pointer is None or before is None or self._current.selected is None:
            return
        is_new = before.pointer is None or before.pointer.key != view.pointer.key
        if is_new and self._camera.center != self._centre:
            across = 2 * shapely.minimum_bounding_radius(view.pointer.outline) * np.hypot(*view.to_screen[:2, 0])
            self._camera.zoom *= min(1, _RING_SHARE * min(view.size) / across)

    def _point_on_main(self) -> None:
        if (ring := self.panes.main_pointer) is not self._ring:
            self._ring = ring
            self.pointer.clear()
            if ring is not None:
                self.pointer.show(list(ring.outline.exterior.coords))
                if self.pointer.layer is not None:
                    self.pointer.layer.edge_color = [np.r_[ring.colour, 255] / 255]

    def _read(self) -> None:
        if self.view is not None and not self._is_reading:
            self._is_reading = True
            ratio = self.devicePixelRatioF()
            read = partial(self.view.picture, ratio, round(_TEXT_PX * ratio))
            self._reader.submit(read, partial(self._on_read, self.view))

    def _on_read(self, view: View, pixels: Pixels) -> None:
        self._picture = pixmap(pixels), view
        self._is_reading = False
        if view is not self.view:
            self._read()
        self.update()

    def _on_failure(self, cause: str) -> None:
        self._is_reading = False
        self.controls.status.say(cause)

    def _go_to(self, roi: Roi) -> None:
        """Select one of this pane's findings, and take both panes there."""
        self.second.select(roi)
        alignment, frame = self.second.alignment, self._current.frame
        if (ring := self.panes.main_pointer) is not None and frame is not None:
            frame.fly_to(self._viewer, ring.outline.bounds)
        elif alignment is not None and frame is not None:
            middle = shapely.get_coordinates(roi.outline.centroid)
            self._camera.center = tuple(frame.to_world(alignment.reversed.place(middle).carry(middle)[0]))

    def _move_by_hand(self, on_screen: Floats) -> None:
        """Move this pane's piece of tissue by a 3 x 3 affine matrix, which counts from the middle of the pane."""
        main, side = self.panes.main(), self.panes.side(self.width())
        if main is not None and side is not None and (alignment := self.second.alignment) is not None:
            from_um = side.to_screen / (*alignment.pixel_um[1], 1) - np.outer([*np.divide(side.size, 2), 0], (0, 0, 1))
            change = np.linalg.inv(on_screen @ from_um) @ from_um
            self.second.correct(self.panes.probes(main), change[:2, :2], change[:2, 2])

    def paintEvent(self, _event: Any) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            if self._picture is not None and self.view is not None and self._picture[1].slide is self.view.slide:
                picture, shown = self._picture
                since = self.view.to_screen @ np.linalg.inv(shown.to_screen)
                painter.setTransform(QTransform(*since[:2].T.ravel().round(6)))
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawPixmap(QRectF(0, 0, *shown.size), picture, QRectF(picture.rect()))

    def resizeEvent(self, _event: Any) -> None:
        self._follow_soon.start()

    def showEvent(self, _event: Any) -> None:
        self.controls.want(True)

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous():  # A window that is only minimised keeps its second slide.
            self.controls.want(False)

    def mousePressEvent(self, event: Any) -> None:
        self._pressed = self._grabbed = event.pos()

    def mouseMoveEvent(self, event: Any) -> None:
        step = event.pos() - self._grabbed
        self._grabbed = event.pos()
        if self.controls.together.isChecked():
            self._camera.center = tuple(self._camera.center[-2:] - np.array([step.y(), step.x()]) / self._camera.zoom)
        else:
            self._dragged += (step.x(), step.y())
            self._follow_soon.start()

    def mouseReleaseEvent(self, event: Any) -> None:
        dragged, self._dragged = self._dragged, np.zeros(2)
        if dragged.any():
            self._move_by_hand(np.c_[np.eye(3)[:, :2], [*dragged, 1]])
        elif (
            self.view is not None and (event.pos() - self._pressed).manhattanLength() < QApplication.startDragDistance()
        ):
            place = np.array([event.pos().x(), event.pos().y()])
            click, beside = self.view.on_slide(np.array([place, place + np.array([_CLICK_REACH_PX, 0])]))
            self.second.select(roi_at(self.view.rois, shapely.Point(click), float(np.linalg.norm(click - beside))))

    def wheelEvent(self, event: Any) -> None:
        self._camera.zoom *= _ZOOM_PER_NOTCH ** (event.angleDelta().y() / _NOTCH)
