"""A thumbnail of the whole slide that marks the view, the findings and the areas seen at high power."""

from functools import partial
from typing import Any

import napari
import numpy as np
import shapely
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPainterPath, QPen, QPixmap
from qtpy.QtWidgets import QWidget

from napari_mvh.arrays import Pixels
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.frame import magnification
from napari_mvh.gui.widgets.basic import Delayed, pixmap
from napari_mvh.results.store.window_memory import LookedAt
from napari_mvh.slides.reduced import picture_of

_SIDE_PX = 170
_LEAST_SIDE_PX = 8
_LEAST_MARK_PX = 5
_LEAST_MAGNIFICATION_SEEN = 9.5
_CAMERA_REST_MS = 700
_MOST_VIEWS = 5000
_NOT_LOOKED_AT = QColor(0, 0, 0, 95)


class Overview(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = viewer
        self._current = current
        self._wanted = True
        self._picture: QPixmap | None = None
        self._with_marks: QPixmap | None = None
        self._scale = 1.0
        self.looked_at = LookedAt()
        self._reader = CallQueue(self)
        self._saver = CallQueue(self)
        self._camera_rests = Delayed(self, self._record_view, _CAMERA_REST_MS)
        self.setToolTip("Click to go there. Areas that you have not seen at 10× or more are dimmed.")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        viewer.scene.camera.events.zoom.connect(self._on_camera)
        viewer.scene.camera.events.center.connect(self._on_camera)
        current.opened.connect(self._on_open)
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
            self._scale = _SIDE_PX / max(slide.width, slide.height)
            self.setFixedSize(*(max(_LEAST_SIDE_PX, round(side * self._scale)) for side in (slide.width, slide.height)))
            self._reader.submit(
                lambda: picture_of(slide, (0, 0, slide.width, slide.height), 2 * _SIDE_PX)[0], self._on_read
            )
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
        if frame is None or frame.pixel_um is None or magnification(self._viewer) < _LEAST_MAGNIFICATION_SEEN:
            return
        left, top, right, bottom = map(round, frame.in_view(self._viewer))
        self.looked_at = LookedAt(boxes=(*self.looked_at.boxes[-_MOST_VIEWS:], (left, top, right, bottom)))
        if self._current.key:
            self._saver.submit(partial(self.looked_at.keep, self._current.key))
        self._redraw()

    def _rectangle(self, bounds: Any, least_px: float = 0) -> QRectF:
        left, top, right, bottom = (side * self._scale for side in bounds)
        width, height = max(least_px, right - left), max(least_px, bottom - top)
        return QRectF((left + right - width) / 2, (top + bottom - height) / 2, width, height)

    def _draw_marks(self) -> QPixmap:
        """Draw everything except the view's rectangle, which moves far more often and is drawn on top."""
        made = QPixmap(self.size() * self.devicePixelRatioF())
        made.setDevicePixelRatio(self.devicePixelRatioF())
        made.fill(QColor("white"))
        with QPainter(made) as painter:
            painter.setRenderHints(QPainter.RenderHint.SmoothPixmapTransform)
            if self._picture is not None:
                painter.drawPixmap(self.rect(), self._picture)
                painter.fillRect(self.rect(), _NOT_LOOKED_AT)
                seen = QPainterPath()
                seen.setFillRule(Qt.FillRule.WindingFill)
                for box in self.looked_at.boxes:
                    seen.addRect(self._rectangle(box, 1))
                painter.setClipPath(seen)
                painter.drawPixmap(self.rect(), self._picture)
                painter.setClipping(False)
            rois = [roi for roi in self._current.rois if roi.state != "rejected" and roi.is_finding]
            for roi, bounds in zip(rois, shapely.bounds([roi.outline for roi in rois]).tolist(), strict=True):
                # Each mark is two hairlines, because Qt draws those about a hundred times faster than wider lines.
                painter.setPen(QColor("yellow") if roi.state == "open" else QColor(*roi.colour))
                mark = self._rectangle(bounds, _LEAST_MARK_PX)
                painter.drawRect(mark)
                painter.drawRect(mark.adjusted(1, 1, -1, -1))
        return made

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
            painter.drawRect(self._rectangle(frame.in_view(self._viewer), _LEAST_MARK_PX).intersected(inside))

    def mousePressEvent(self, event: Any) -> None:
        if (frame := self._current.frame) is not None:
            place = np.clip([event.pos().x(), event.pos().y()], 0, (self.width(), self.height()))
            self._viewer.scene.camera.center = tuple(frame.to_world(place / self._scale))

    def mouseMoveEvent(self, event: Any) -> None:
        self.mousePressEvent(event)
