"""Showing a slide's label, so that its identity can be checked. The picture stays in memory."""

from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QDialog, QLabel, QToolButton

from napari_mvh.arrays import Pixels
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.widgets.basic import Text, button, pixmap, row, stack
from napari_mvh.slides.label import read_label

_ENLARGED_PX = 520


class LabelView(QToolButton):
    """A small picture of the label. A click enlarges it, in a window that follows the choice of slide."""

    def __init__(self, side_px: int) -> None:
        super().__init__()
        self.pixels: Pixels | None = None
        self._slide: Path | None = None
        self._turns = 0
        """It is kept from slide to slide, since a scanner photographs all its labels the same way up."""
        self._reader = CallQueue(self)
        size = f"min-width: {side_px}px; min-height: {side_px}px;"
        self.setStyleSheet(f"QToolButton {{ {size} padding: 0; margin: 0; font-size: 11px; }}")
        self.setFixedSize(side_px, side_px)
        self.setIconSize(QSize(side_px, side_px))
        self.setToolTip("Enlarge the slide's label. It enters no report or export.")
        self.enlarged = QDialog(self)
        self.enlarged.setWindowTitle("Label")
        self.caption = Text(style="title")
        self.picture = QLabel()
        self.picture.setFixedSize(_ENLARGED_PX, _ENLARGED_PX)
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.turn_button = button("Turn", self._turn, "Turn the label by a quarter, clockwise.")
        stack(self.enlarged, row(self.caption, self.turn_button, stretch=0), self.picture, margin=8)
        self.clicked.connect(self.enlarged.show)
        self._show(None)

    def present(self, name: str, slide: Path | None) -> None:
        """Show a slide's label. The last one goes at once, so that it is never seen under another slide's name."""
        self.caption.say(name)
        if slide != self._slide:
            self._slide = slide
            self._reader.drop()
            self._show(None, "")
            if slide is not None:
                self._reader.submit(partial(read_label, slide), self._show)

    def _turn(self) -> None:
        self._turns += 1
        self._show(self.pixels)

    def _show(self, pixels: Pixels | None, otherwise: str = "No label\nin the file") -> None:
        self.pixels = pixels
        self.setEnabled(pixels is not None or self.enlarged.isVisible())
        if pixels is None:
            self.setIcon(QIcon())
            self.setText(otherwise)
            self.picture.setText(otherwise)
            return
        turned = pixmap(np.rot90(pixels, -self._turns))
        smoothly = (Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation)
        self.setIcon(QIcon(turned))
        self.picture.setPixmap(turned.scaled(self.picture.size(), *smoothly))
