"""The Why? tab, which shows the highest-scoring tiles, and the prediction with a region alone and without it."""

from functools import partial
from typing import Any

import napari
from qtpy.QtWidgets import QWidget

from napari_mvh.gui.analyse.controller import AnalysisController
from napari_mvh.gui.analyse.disc_view import DiscView
from napari_mvh.gui.analyse.tile_gallery import TileGallery
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, button, stack
from napari_mvh.results.telling_tiles import telling_tiles
from napari_mvh.results.wording import percent
from napari_mvh.workflows.analysis import explore
from napari_mvh.workflows.analysis.workbench import Workbench


class WhyView(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, controller: AnalysisController) -> None:
        super().__init__()
        self._current = current
        self._controller = controller
        self.region_button = button(
            "Test the selected finding",
            self._test_region,
            "Ask the model again with this region alone, and without it.",
        )
        self.answer = Text(style="quiet")
        self.gallery = TileGallery(viewer, current, tiles_in_a_row=3)
        self.disc = DiscView()
        stack(self, self.gallery, self.region_button, self.answer, self.disc).addStretch(1)
        self._ranker = CallQueue(self)
        self._has_tiles = False
        current.analysis_changed.connect(self._clear)
        controller.job.busy_changed.connect(self._enable)
        self._clear()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._show_tiles()

    def _clear(self) -> None:
        self.answer.say("")
        self._ranker.drop()
        self.gallery.clear()
        self._has_tiles = False
        self.disc.present(self._current.analysis)
        self._enable()
        if self.isVisible():
            self._show_tiles()

    def _enable(self) -> None:
        analysis = self._current.analysis
        has_a_network = analysis is not None and analysis.is_scored_by_a_network
        self.region_button.setEnabled(has_a_network and not self._controller.job.busy)

    def _show_tiles(self) -> None:
        analysis = self._current.analysis
        if not self._has_tiles and analysis is not None and analysis.is_scored and analysis.layout is not None:
            self._has_tiles = True
            self._ranker.submit(partial(telling_tiles, analysis), partial(self.gallery.present, analysis.layout))

    def _test_region(self) -> None:
        roi = self._current.selected
        if roi is None or not roi.is_area:
            self.answer.say("First click a finding under Findings, or draw a region there.")
            return
        self._controller.ask(Workbench.with_and_without, self._show_answers, region=roi)

    def _show_answers(self, parts: tuple[explore.Part, explore.Part]) -> None:
        def answer(part: explore.Part) -> str:
            figures = [f"{name} {percent(p)}" for name, p in part.probabilities.items()]
            return ", ".join(figures + [f"{name} {value:.3g}" for name, value in part.estimate.items()]) or "no tissue"

        lines = [
            f"{title} ({part.tiles:,} tiles): {answer(part)}"
            for title, part in zip(("This region alone", "The slide without it"), parts, strict=True)
        ]
        self.answer.say("\n".join([*lines, "These figures show what the model relies on. They are not verdicts."]))
