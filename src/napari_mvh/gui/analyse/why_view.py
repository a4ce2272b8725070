"""The Why? tab, which shows the highest-scoring tiles, and the prediction with a region alone and without it."""

import napari
from qtpy.QtWidgets import QWidget

from napari_mvh.gui.analyse.controller import AnalysisController
from napari_mvh.gui.analyse.disc_view import DiscView
from napari_mvh.gui.analyse.tile_gallery import TileGallery
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, button, row, stack
from napari_mvh.results.wording import percent
from napari_mvh.workflows.analysis import explore
from napari_mvh.workflows.analysis.workbench import Workbench


class WhyView(QWidget):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, controller: AnalysisController) -> None:
        super().__init__()
        self._current = current
        self._controller = controller
        self.tiles_button = button("Show highest-scoring tiles", self._show_tiles)
        self.region_button = button(
            "Test the selected ROI", self._test_region, "Ask the model again with this region alone, and without it."
        )
        self.answer = Text(style="quiet")
        self.gallery = TileGallery(viewer, current)
        self.disc = DiscView()
        stack(self, row(self.tiles_button, self.region_button), self.answer, self.gallery, self.disc).addStretch(1)
        current.analysis_changed.connect(self._clear)
        controller.job.busy_changed.connect(self._enable)
        self._clear()

    def _clear(self) -> None:
        self.answer.say("")
        self.gallery.clear()
        self.disc.present(self._current.analysis)
        self._enable()

    def _enable(self) -> None:
        analysis = self._current.analysis
        self.setEnabled(analysis is not None and analysis.is_scored and not self._controller.job.busy)

    def _show_tiles(self) -> None:
        analysis = self._current.analysis
        assert analysis is not None and analysis.layout is not None
        layout = analysis.layout
        self._controller.ask(Workbench.highest_scoring_tiles, lambda found: self.gallery.present(layout, found))

    def _test_region(self) -> None:
        roi = self._current.selected
        if roi is None or not roi.is_area:
            self.answer.say("First click an ROI under Findings, or draw a region there.")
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
