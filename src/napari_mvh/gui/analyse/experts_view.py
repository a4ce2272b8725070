"""The legend of the expert map: what each expert is sent, in tiles and in words."""

from functools import partial

import napari
import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QWidget

from napari_mvh.arrays import Integers
from napari_mvh.gui.analyse.runner import Runner
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, button, choice, icon, stack
from napari_mvh.gui.widgets.gallery import Gallery
from napari_mvh.regions.roi import palette_colour
from napari_mvh.results.analysis import Analysis
from napari_mvh.workflows.analysis.workbench import Workbench

_ABOUT = "At each step the model sends every tile to one of its parts, the experts. Click one to see only its tiles."


class ExpertsView(QWidget):
    changed = Signal()

    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, runner: Runner) -> None:
        super().__init__()
        self._current = current
        self._runner = runner
        self.block_choice = choice()
        """The maps' view places it."""
        self.gallery = Gallery(viewer, current)
        self.buttons: dict[int, QPushButton] = {}
        self.isolated: int | None = None
        self._typical: list[dict[int, Integers]] = []
        self._has_asked = False
        stack(self, Text(_ABOUT, "quiet"), self.gallery)
        self.hide()
        self.block_choice.activated.connect(lambda: self._isolate(None))
        current.analysis_changed.connect(self._forget)

    def choices(self, analysis: Analysis) -> Integers:
        """Each tile's expert in the chosen block."""
        assert analysis.output is not None and analysis.output.experts is not None
        return analysis.output.experts[self.block_choice.currentIndex()]

    def present(self, analysis: Analysis | None) -> None:
        self.setVisible(analysis is not None)
        self.gallery.clear()
        self.buttons = {}
        if analysis is None or analysis.layout is None:
            return
        choices = self.choices(analysis)
        for expert in np.unique(choices).tolist():
            made = button(_describe(analysis, expert, choices == expert), partial(self._isolate, expert))
            made.setIcon(icon(np.full((12, 12, 3), palette_colour(expert), np.uint8)))
            made.setStyleSheet("text-align: left; font-size: 11px;")
            made.setCheckable(True)
            made.setChecked(expert == self.isolated)
            self.buttons[expert] = made
            rows = self._typical[self.block_choice.currentIndex()][expert] if self._typical else np.empty(0, int)
            self.gallery.add(f"Expert {expert}", made, analysis.layout, rows)
        if not self._has_asked and analysis.is_scored and analysis.tissue is not None and not self._runner.job.busy:
            self._has_asked = True
            self._runner.ask(Workbench.typical_tiles, partial(self._on_typical, analysis))

    def _on_typical(self, analysis: Analysis, typical: list[dict[int, Integers]]) -> None:
        if analysis is self._current.analysis:
            self._typical = typical
            self.present(None if self.isHidden() else analysis)

    def _isolate(self, expert: int | None) -> None:
        self.isolated = None if expert == self.isolated else expert
        self.changed.emit()

    def _forget(self) -> None:
        self._typical = []
        self._has_asked = False
        self.isolated = None
        analysis = self._current.analysis
        experts = None if analysis is None or analysis.output is None else analysis.output.experts
        if experts is not None and len(experts) != self.block_choice.count():
            self.block_choice.clear()
            self.block_choice.addItems([f"Step {number} of {len(experts)}" for number in range(1, len(experts) + 1)])
            self.block_choice.setCurrentIndex(len(experts) - 1)
        self.block_choice.setEnabled(experts is not None)


def _describe(analysis: Analysis, expert: int, is_its: Integers) -> str:
    assert analysis.output is not None
    classes = analysis.output.tile_scores[is_its].argmax(1)
    commonest = int(np.bincount(classes).argmax())
    name = analysis.card.classes[commonest].replace("&", "&&")
    return f"Expert {expert}: {is_its.mean():.0%} of the tiles; {(classes == commonest).mean():.0%} score as {name}"
