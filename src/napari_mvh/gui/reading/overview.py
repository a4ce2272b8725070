"""A thumbnail of the whole slide that marks the view, the findings and the areas seen at high power."""

from collections import defaultdict
from functools import partial
from typing import Any

import napari
import numpy as np
import shapely
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPainterPath, QPen, QPixmap, QPolygonF, QTransform
from qtpy.QtWidgets import QWidget

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.frame import corners_of
from napari_mvh.gui.widgets.basic import Delayed, pixmap
from napari_mvh.regions.roi import Colour
from napari_mvh.results.store.window_memory import LookedAt
from napari_mvh.slides.reduced import picture_of

_SIDE_PX = 170
_LEAST_SIDE_PX = 8
_LEAST_MARK_PX = 5
_LEAST_MAGNIFICATION_SEEN = 9.5
_CAMERA_REST_MS = 700
_MOST_VIEWS = 5000
_UNCHECKED_COLOUR = (255, 255, 0)
_NOT_LOOKED_AT = QColor(0, 0, 0, 95)


class Overview(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = viewer
        self._current = current
        self._wanted = True
        self._picture: QPixmap | None = None
        self._with_marks: QPixmap | None = None
        self._to_widget = QTransform()
        self.looked_at = LookedAt()
        self._reader = CallQueue(self)
        self._saver = CallQueue(self)
        self._camera_rests = Delayed(self, self._record_view, _CAMERA_REST_MS)
        self.setToolTip("Click to go there. Areas that you have not seen at 10× or more are dimmed.")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        viewer.scene.camera.events.zoom.connect(self._on_camera)
        viewer.scene.camera.events.center.connect(self._on_camera)
        current.opened.connect(self._on_open)
        current.turned.connect(self._place_slide)
        current.rois_changed.connect(self._redraw)

    def want(self, wanted: bool) -> None:
        self._wanted = wanted
        self.setVisible(wanted and self._current.slide is not None and self.parent() is not None)

    def _on_open(self) -> None:
        slide = self._current.slide
        self._reader.drop()
        self._picture = None
        self._camera_rests.stop()
        self.want(self._wanted)
        if slide is not None:
            self.looked_at = LookedAt.recall(self._current.key) if self._current.key else LookedAt()
            self._reader.submit(
                lambda: picture_of(slide, (0, 0, slide.width, slide.height), 2 * _SIDE_PX)[0], self._on_read
            )
        self._place_slide()

    def _place_slide(self) -> None:
        """Fit the slide into the widget, turned as the view is."""
        slide, frame = self._current.slide, self._current.frame
        if slide is not None and frame is not None:
            corners = corners_of((0, 0, slide.width, slide.height)) @ frame.turn.T
            size = np.ptp(corners, axis=0)
            scale = _SIDE_PX / size.max()
            self._to_widget = QTransform(*(scale * frame.turn.T).ravel(), *(-scale * corners.min(0)))
            self.setFixedSize(*(max(_LEAST_SIDE_PX, round(side * scale)) for side in size))
        self._redraw()

    def _on_read(self, pixels: Pixels) -> None:
        self._picture = pixmap(pixels)
        self._redraw()

    def _redraw(self) -> None:
        self._with_marks = None
        self.update()

    def _on_camera(self) -> None:
        self._camera_rests.start()
        self.update()

    def _record_view(self) -> None:
        frame = self._current.frame
        if frame is None or frame.pixel_um is None or frame.magnification(self._viewer) < _LEAST_MAGNIFICATION_SEEN:
            return
        left, top, right, bottom = map(round, frame.in_view(self._viewer))
        boxes, turned = self.looked_at.boxes[-_MOST_VIEWS:], self.looked_at.turned[-_MOST_VIEWS:]
        if np.isclose(frame.turn, 0).any():
            self.looked_at = LookedAt(boxes=(*boxes, (left, top, right, bottom)), turned=turned)
        else:
            self.looked_at = LookedAt(boxes=boxes, turned=(*turned, frame.view_corners(self._viewer).round().tolist()))
        if self._current.key:
            self._saver.submit(partial(self.looked_at.keep, self._current.key))
        self._redraw()

    def _draw_slide(self, painter: QPainter, picture: QPixmap, whole: QRectF) -> None:
        painter.setTransform(self._to_widget)
        painter.drawPixmap(whole, picture, QRectF(picture.rect()))
        painter.fillRect(whole, _NOT_LOOKED_AT)
        seen = QPainterPath()
        seen.setFillRule(Qt.FillRule.WindingFill)
        for left, top, right, bottom in self.looked_at.boxes:
            seen.addRect(left, top, right - left, bottom - top)
        for corners in self.looked_at.turned:
            # A mirrored view runs the other way round, and would cancel the views that it overlaps.
            seen.addPolygon(_polygon(corners if shapely.LinearRing(corners).is_ccw else corners[::-1]))
        painter.setClipPath(seen)
        painter.drawPixmap(whole, picture, QRectF(picture.rect()))
        painter.setClipping(False)
        painter.resetTransform()

    def _draw_marks(self) -> QPixmap:
        """Draw everything except the view's rectangle, which moves far more often and is drawn on top."""
        made = QPixmap(self.size() * self.devicePixelRatioF())
        made.setDevicePixelRatio(self.devicePixelRatioF())
        made.fill(QColor("white" if self._picture is None else "black"))
        with QPainter(made) as painter:
            painter.setRenderHints(QPainter.RenderHint.SmoothPixmapTransform)
            if self._picture is not None and (slide := self._current.slide) is not None:
                self._draw_slide(painter, self._picture, QRectF(0, 0, slide.width, slide.height))
            self._draw_findings(painter)
        return made

    def _draw_findings(self, painter: QPainter) -> None:
        outlines: defaultdict[Colour, list[shapely.Geometry]] = defaultdict(list)
        for roi in self._current.rois:
            if roi.state != "rejected" and roi.is_finding:
                outlines[_UNCHECKED_COLOUR if roi.state == "open" else roi.colour].append(roi.outline)
        for colour in sorted(outlines, key=lambda colour: colour == _UNCHECKED_COLOUR):
            marks = self._marks_around(shapely.bounds(outlines[colour])[:, [(0, 1), (2, 1), (2, 3), (0, 3)]])
            painter.setPen(QColor(*colour))
            # Each mark is two hairlines, because Qt draws those about a hundred times faster than wider lines.
            painter.drawRects([*marks, *(mark.adjusted(1, 1, -1, -1) for mark in marks)])

    def _marks_around(self, corners: Floats) -> list[QRectF]:
        """Return a visible box in the widget around each set of the slide's (x, y). Equal boxes are given once."""
        move = self._to_widget
        points = corners @ [(move.m11(), move.m12()), (move.m21(), move.m22())] + (move.dx(), move.dy())
        sizes = np.ptp(points, axis=1).clip(_LEAST_MARK_PX)
        boxes = np.c_[(points.min(1) + points.max(1) - sizes) / 2, sizes]
        return [QRectF(*box) for box in set(map(tuple, boxes.round().tolist()))]

    def paintEvent(self, _event: Any) -> None:
        if (frame := self._current.frame) is None:
            return
        if self._with_marks is None:
            self._with_marks = self._draw_marks()
        inside = QRectF(self.rect()).adjusted(0, 0, -1, -1)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._with_marks)
            painter.setPen(QPen(QColor("white"), 3))
            painter.drawRect(inside)
            painter.setPen(QPen(QColor("red"), 2))
            (view,) = self._marks_around(frame.view_corners(self._viewer)[None])
            painter.drawRect(view.intersected(inside))

    def mousePressEvent(self, event: Any) -> None:
        if (frame := self._current.frame) is not None:
            place = np.clip([event.pos().x(), event.pos().y()], 0, (self.width(), self.height()))
            point = self._to_widget.inverted()[0].map(QPointF(*place))
            self._viewer.scene.camera.center = tuple(frame.to_world(np.array([point.x(), point.y()])))

    def mouseMoveEvent(self, event: Any) -> None:
        self.mousePressEvent(event)


def _polygon(corners: Any) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in corners])
