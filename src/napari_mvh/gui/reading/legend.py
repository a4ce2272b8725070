"""The legend of the map on screen."""

import html
from collections.abc import Iterable

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel

from napari_mvh.gui.layers.maps import Maps
from napari_mvh.regions.roi import Colour
from napari_mvh.results.reports.pictures import Ramp, ramp_colours

_STEPS = 12
_WIDEST_PX = 480
_TISSUE_PINK = (232, 190, 220)


class Legend(QLabel):
    """A label that lies over the slide while a map is visible."""

    resized = Signal()

    def __init__(self, maps: Maps) -> None:
        super().__init__()
        self._maps = maps
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: rgba(30, 30, 36, 220); color: white; font-size: 12px; padding: 4px;")
        maps.changed.connect(self.refresh)

    def refresh(self) -> None:
        layer = self._maps.layer
        self.setText(self._maps.legend)
        self.setWordWrap(False)
        self.adjustSize()
        if self.width() > _WIDEST_PX:
            self.setWordWrap(True)
            self.resize(_WIDEST_PX, self.heightForWidth(_WIDEST_PX))
        self.setVisible(layer is not None and layer.opacity > 0 and self.parent() is not None)
        self.resized.emit()


def ramp_legend(title: str, ramp: Ramp, low: str, high: str, after: str = "") -> str:
    """Return the HTML legend of a colour ramp, with the colours as they look over pale tissue."""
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
