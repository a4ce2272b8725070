"""A second slide beside the open one, at the same magnification: another level, or an immunostain."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QPointF, QRectF
from qtpy.QtGui import QColor, QPainter, QPixmap
from qtpy.QtWidgets import QCheckBox, QFileDialog, QSizePolicy, QWidget

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.errors import MvhError
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, button, choice, pixmap, row
from napari_mvh.results.store.review_store import ReviewStore
from napari_mvh.slides.files.keys import slide_key_of
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.readers.source import Box
from napari_mvh.slides.reduced import picture_of
from napari_mvh.slides.slide import Slide

_ZOOM_PER_NOTCH = 1.1
_NOTCH = 120
_MARGIN_PX = 8


class SidePane(QWidget):
    """Follows napari's camera at an offset, which the user sets by dragging with Move together off."""

    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self._camera = viewer.scene.camera
        self._current = current
        self.slide: Slide | None = None
        self._offset = np.zeros(2)
        """The offset from the camera's centre to this pane's centre, as (x, y) in napari's world coordinates."""
        self._grabbed = QPointF()
        self._picture: tuple[QPixmap, Box] | None = None
        self._reader = CallQueue(self)
        self._is_reading = self._has_moved = False
        self.slides = choice()
        self.other_button = button("Other…", self._choose)
        self.together = QCheckBox("Move together")
        self.together.setChecked(True)
        self.together.setToolTip("To align the two slides, untick this box, drag this slide, and tick it again.")
        self.error = Text(style="error")
        self.error.setParent(self)
        self._controls = row(self.slides, self.other_button, self.together, stretch=0)
        self._controls.setParent(self)
        self._controls.setFixedWidth(400)
        self._controls.move(_MARGIN_PX, _MARGIN_PX)
        self.error.setGeometry(_MARGIN_PX, 44, 400, 80)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.slides.activated.connect(lambda: self.open(Path(self.slides.currentData())))
        self._reader.failed.connect(self._on_failure)
        self._camera.events.zoom.connect(self._follow)
        self._camera.events.center.connect(self._follow)

    def offer(self, slides: Mapping[str, Path]) -> None:
        """List the case's other slides. A slide of another case must not stay beside this one."""
        shown = None if self.slide is None else self.slide.path
        self.slides.clear()
        for name, path in slides.items():
            self.slides.addItem(name, str(path))
        self.slide = self._picture = None
        self.error.say("" if slides else "Click Other… to choose a slide.")
        if slides and not self.isHidden():
            self.open(shown if shown is not None and shown in slides.values() else next(iter(slides.values())))
        self.update()

    def open(self, path: Path) -> None:
        self._reader.drop()
        self.slide = self._picture = None
        self._is_reading = False
        if self.slides.findData(str(path)) < 0:
            self.slides.addItem(path.name, str(path))
        self.slides.setCurrentIndex(self.slides.findData(str(path)))
        try:
            self.slide = open_slide(path, ReviewStore(slide_key_of(path)).read().mpp)
        except MvhError as error:
            self.error.say(str(error))
        first, frame = self._current.slide, self._current.frame
        if self.slide is not None and first is not None and frame is not None:
            is_comparable = self.slide.pixel_size is not None and frame.pixel_um is not None
            self.error.say("" if is_comparable else "A pixel size is unknown, so the two may differ in magnification.")
            middles = np.array([self.slide.width, self.slide.height]) / 2, np.array([first.width, first.height]) / 2
            self._offset = middles[0] * self._pixel_size - middles[1] * frame.scale[::-1]
        self._follow()

    @property
    def _pixel_size(self) -> Floats:
        frame = self._current.frame
        if self.slide is not None and self.slide.pixel_size is not None and frame and frame.pixel_um is not None:
            return np.array(self.slide.pixel_size)
        return np.ones(2) if frame is None else frame.scale[::-1]

    @property
    def in_view(self) -> Floats:
        """The top-left and bottom-right corner, in this slide's pixels."""
        centre = np.array(self._camera.center[:0:-1]) + self._offset
        reach = np.array([self.width(), self.height()]) / 2 / self._camera.zoom
        return np.array([centre - reach, centre + reach]) / self._pixel_size

    def _follow(self) -> None:
        self.update()
        self._has_moved = True
        slide = self.slide
        if slide is None or self._is_reading or not self.isVisible():
            return
        self._has_moved = False
        view = self.in_view
        corners = view.clip(0, (slide.width, slide.height))
        size = np.ptp(corners, axis=0)
        if size.all():
            self._is_reading = True
            # Downsampling is by whole factors, so asking for twice the screen's pixels gives at least as many.
            pixels = round(2 * size.max() * self.width() / np.ptp(view[:, 0])) + 1
            self._reader.submit(partial(picture_of, slide, tuple(corners.ravel()), pixels), self._on_read)

    def _on_read(self, found: tuple[Pixels, Box]) -> None:
        self._picture = pixmap(found[0]), found[1]
        self._is_reading = False
        self._follow() if self._has_moved else self.update()

    def _on_failure(self, cause: str) -> None:
        self._is_reading = False
        self.error.say(cause)

    def _choose(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "A slide to show beside this one")
        if name:
            self.open(Path(name))

    def paintEvent(self, _event: Any) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            if self._picture is not None:
                picture, box = self._picture
                view = self.in_view
                scale = np.array([self.width(), self.height()]) / np.ptp(view, axis=0)
                target = QRectF(*((box[:2] - view[0]) * scale), *(box[2:] * scale))
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawPixmap(target, picture, QRectF(picture.rect()))

    def resizeEvent(self, _event: Any) -> None:
        self._follow()

    def mousePressEvent(self, event: Any) -> None:
        self._grabbed = event.pos()

    def mouseMoveEvent(self, event: Any) -> None:
        step = self._grabbed - event.pos()
        self._grabbed = event.pos()
        shift = np.array([step.x(), step.y()]) / self._camera.zoom
        if self.together.isChecked():
            self._camera.center = tuple(self._camera.center[-2:] + shift[::-1])
        else:
            self._offset += shift
            self._follow()

    def wheelEvent(self, event: Any) -> None:
        self._camera.zoom *= _ZOOM_PER_NOTCH ** (event.angleDelta().y() / _NOTCH)
