"""The list of a model's experts, with each one's share of the tiles and its typical tiles."""

from functools import partial

import napari
import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QWidget

from napari_mvh.arrays import Integers
from napari_mvh.gui.analyse.controller import AnalysisController
from napari_mvh.gui.analyse.tile_gallery import TileGallery
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, button, icon, stack
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.experts import experts_of
from napari_mvh.results.wording import percent
from napari_mvh.workflows.analysis.workbench import Workbench

_ABOUT = (
    "The model sends each tile to one of its parts, called experts. Each is shown with typical tiles of this slide."
)


class ExpertsView(QWidget):
    changed = Signal()

    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, controller: AnalysisController) -> None:
        super().__init__()
        self._current = current
        self._controller = controller
        self.gallery = TileGallery(viewer, current)
        self.buttons: dict[int, QPushButton] = {}
        self.isolated: int | None = None
        self._typical: dict[int, Integers] = {}
        self._has_asked = False
        stack(self, Text(_ABOUT, "quiet"), self.gallery)
        self.hide()
        current.analysis_changed.connect(self._forget)

    def present(self, analysis: Analysis | None) -> None:
        self.setVisible(analysis is not None)
        self.gallery.clear()
        self.buttons = {}
        if analysis is None or analysis.layout is None:
            return
        for number, expert in experts_of(analysis).items():
            text = f"{expert.name}: {percent(expert.share)} of the tiles".replace("&", "&&")
            tip = f"This is expert {number}. Click to see only its tiles."
            made = button(text, partial(self._isolate, number), tip, checkable=True)
            made.setIcon(icon(np.full((16, 16, 3), expert.colour, np.uint8)))
            made.setStyleSheet("text-align: left;")
            made.setChecked(number == self.isolated)
            self.buttons[number] = made
            self.gallery.add(f"Expert {number}", made, analysis.layout, self._typical.get(number, np.empty(0, int)))
        if not self._has_asked and analysis.is_scored and analysis.tissue is not None and not self._controller.job.busy:
            self._has_asked = True
            self._controller.ask(Workbench.typical_tiles, partial(self._on_typical, analysis))

    def _on_typical(self, analysis: Analysis, typical: dict[int, Integers]) -> None:
        if analysis is self._current.analysis:
            self._typical = typical
            self.present(None if self.isHidden() else analysis)

    def _isolate(self, expert: int | None) -> None:
        self.isolated = None if expert == self.isolated else expert
        self.changed.emit()

    def _forget(self) -> None:
        self._typical = {}
        self._has_asked = False
        self.isolated = None
