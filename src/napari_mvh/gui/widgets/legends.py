"""A line for each map on screen, saying what its colours mean."""

import html
from collections.abc import Iterable

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

from napari_mvh.gui.widgets.basic import Text, stack
from napari_mvh.regions.roi import Colour
from napari_mvh.results.reports.pictures import Ramp, ramp_colours

_STEPS = 12
_TISSUE_PINK = (232, 190, 220)


class Legends(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._lines = stack(self)
        self._lines.setSpacing(0)
        self.labels: dict[str, QLabel] = {}

    def put(self, kind: str, markup: str) -> None:
        if kind not in self.labels:
            self.labels[kind] = Text(style="quiet")
            self.labels[kind].setTextFormat(Qt.TextFormat.RichText)
            self._lines.addWidget(self.labels[kind])
        self.labels[kind].setText(markup)
        self.labels[kind].setVisible(bool(markup))


def ramp_legend(title: str, ramp: Ramp, low: str, high: str, after: str = "") -> str:
    """A legend for a ramp, with the colours as they look over pale tissue."""
    blocks = ""
    for *colour, opacity in ramp_colours(ramp, np.linspace(0, 1, _STEPS)):
        red, green, blue = (opacity * 255 * np.array(colour) + (1 - opacity) * np.array(_TISSUE_PINK)).round()
        blocks += f'<span style="background: rgb({red:.0f}, {green:.0f}, {blue:.0f})">&nbsp;&nbsp;</span>'
    return f"{html.escape(title)}: {low}&nbsp;{blocks}&nbsp;{high} &nbsp;{after}"


def swatches(entries: Iterable[tuple[Colour, str]]) -> str:
    return " &nbsp;".join(
        f'<span style="color: rgb{colour}">■</span>&nbsp;{html.escape(text).replace(" ", "&nbsp;")}'
        for colour, text in entries
    )
