"""The Poincaré disc of a hyperbolic model, with the open slide among the training slides."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QWidget

from napari_mvh.gui.reading.legend import swatches
from napari_mvh.gui.widgets.basic import Fold, Text, row, stack
from napari_mvh.regions.roi import Colour
from napari_mvh.results.analysis import Analysis

_SIDE_PX = 190
_NEGATIVE_COLOUR = (150, 150, 150)


def _colour_of(analysis: Analysis, name: str) -> Colour:
    return analysis.colour_of(name) if name in analysis.card.findings else _NEGATIVE_COLOUR


class _Drawing(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedSize(_SIDE_PX, _SIDE_PX)
        self.analysis: Analysis | None = None

    def at(self, place: Any) -> QPointF:
        x, y = _SIDE_PX / 2 + (_SIDE_PX / 2 - 2) * np.array(place) * (1, -1)
        return QPointF(x, y)

    def paintEvent(self, _event: Any) -> None:
        analysis = self.analysis
        if analysis is None or analysis.output is None or analysis.card.disc is None:
            return
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setBrush(QColor("white"))
            painter.drawEllipse(self.rect().adjusted(2, 2, -2, -2))
            painter.setPen(Qt.PenStyle.NoPen)
            for place, label in zip(analysis.card.disc.places, analysis.card.disc.labels, strict=True):
                painter.setBrush(QColor(*_colour_of(analysis, analysis.card.classes[label]), 170))
                painter.drawEllipse(self.at(place), 2.5, 2.5)
            painter.setPen(QPen(QColor("black"), 2))
            painter.setBrush(QColor("red"))
            painter.drawEllipse(self.at(analysis.output.disc_place), 4.5, 4.5)


class DiscView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.drawing = _Drawing()
        self.legend = Text(style="quiet")
        self.legend.setTextFormat(Qt.TextFormat.RichText)
        self.about = Text(style="quiet")
        words = QWidget()
        stack(words, self.legend, self.about).addStretch(1)
        self.fold = Fold("This slide among the training slides", row(self.drawing, words, stretch=1))
        stack(self, self.fold)

    def present(self, analysis: Analysis | None) -> None:
        is_hyperbolic = analysis is not None and getattr(analysis.card.method, "fusion", "none") != "none"
        self.setVisible(analysis is not None and is_hyperbolic and analysis.is_scored)
        if analysis is None or analysis.output is None:
            return
        disc = analysis.card.disc
        is_placed = disc is not None and analysis.output.disc_place is not None
        self.drawing.analysis = analysis if is_placed else None
        self.drawing.setVisible(is_placed)
        self.drawing.update()
        if disc is None or not is_placed:
            self.legend.say("")
            self.about.say("This model did not record its training slides, so this slide cannot be shown among them.")
            return
        classes = [(_colour_of(analysis, name), name) for name in analysis.card.classes]
        self.legend.say(swatches([((255, 0, 0), "this slide"), *classes]))
        self.about.say(
            f"This plot (a Poincaré disc) shows {disc.about}. Slides that look alike to the model lie close together. "
            "It is simplified to two dimensions, so take it as a hint and not as a verdict."
        )
