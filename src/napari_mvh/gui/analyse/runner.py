"""Starting the panel's work on the open slide. torch is imported only within the tasks, off the window's thread."""

from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_mvh.errors import ModelError, MvhError
from napari_mvh.gui.background.courtesy import preload_torch
from napari_mvh.gui.background.job import Job
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.download_prompt import DownloadPrompt
from napari_mvh.gui.widgets.model_picker import ModelPicker
from napari_mvh.models.card import ModelCard
from napari_mvh.models.catalogue import file_of
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.settings import AnalysisSettings

if TYPE_CHECKING:
    from napari_mvh.models.model import Model
    from napari_mvh.workflows.extraction.slide_features import SlideFeatures

    Question = Callable[[SlideFeatures, Callable[[], Model]], Any]


class Runner(QObject):
    pixel_size_wanted = Signal()

    def __init__(self, current: CurrentSlide, models: ModelPicker, form_values: Callable[[], dict[str, Any]]) -> None:
        super().__init__()
        self.setParent(current)  # type: ignore[arg-type, unused-ignore]
        self._current, self._models, self._form_values = current, models, form_values
        self.job, self.prompt = Job(), DownloadPrompt()
        self.taught: Model | None = None
        """The model that the examples on this slide taught, which no file holds yet."""
        self._tiles: SlideFeatures | None = None
        self.job.failed.connect(self.prompt.after_failure)
        current.opened.connect(self.reset)

    def reset(self) -> None:
        self.job.cancel()
        self.job.clear()
        self.prompt.hide()
        self._tiles = self.taught = None

    def with_settings(self, card: ModelCard, start: Callable[[AnalysisSettings], object]) -> None:
        """Call `start` once the model's encoder is at hand, or the user has agreed to its download."""

        def proceed(encoder_folder: Path | None) -> None:
            allowed = card.identity is not None and self.prompt.allows_remote_code
            start(AnalysisSettings(encoder_folder=encoder_folder, allow_remote_code=allowed, **self._form_values()))

        try:
            proceed(None) if card.identity is None else self.prompt.ensure(card.identity.encoder, proceed)
        except MvhError as error:
            self.job.error.say(str(error))

    def _for_this_slide(self, card: ModelCard | None, start: Callable[[AnalysisSettings], object]) -> None:
        slide, frame = self._current.slide, self._current.frame
        if card is None or slide is None or frame is None:
            return
        if frame.pixel_um is None:
            self.job.error.say("Enter the slide's pixel size first.")
            self.pixel_size_wanted.emit()
            return
        mpp = None if frame.pixel_um == slide.pixel_size else frame.pixel_um[0]
        self.with_settings(card, lambda settings: start(settings.model_copy(update={"mpp": mpp})))

    def analyse(self) -> None:
        self._for_this_slide(self._models.card, self._start_analysis)

    def _start_analysis(self, settings: AnalysisSettings) -> None:
        assert self._current.frame is not None
        slide, model_file, edits = self._current.frame.path, self._models.path, self._current.review.tissue_edits

        def task() -> Steps[Analysis]:
            yield Progress("Loading the model")
            preload_torch()
            from napari_mvh.workflows.analysis.analyse import analyse, load_model

            return (
                yield from analyse(slide, load_model(model_file, settings), settings, provisional=True, edits=edits)
            )

        self._tiles = None
        self.job.start(task, partial(self._current.show, store=True))

    def ask(self, question: "Question", on_answer: Callable[[Any], object]) -> None:
        """`question` gets the slide's features and a loader of the analysis's model. It may return a task."""
        analysis = self._current.analysis
        if (card := self._models.card if analysis is None else analysis.card) is not None:
            self._for_this_slide(card, partial(self._start_asking, card, question, on_answer))

    def _start_asking(
        self, card: ModelCard, question: "Question", on_answer: Callable[[Any], object], settings: AnalysisSettings
    ) -> None:
        current, known, taught = self._current, self._tiles, self.taught
        analysis, edits = current.analysis, current.review.tissue_edits
        assert current.frame is not None
        if known is not None and not _belong_together(known, card, analysis):
            known = None
        slide = current.frame.path

        def model() -> "Model":
            from napari_mvh.workflows.analysis.analyse import load_model

            if taught is not None and taught.card.is_same_model(card):
                return taught
            if (file := file_of(card)) is None:
                raise ModelError(f"The model '{card.name}' is not in the list. Add it, or analyse again.")
            return load_model(file, settings)

        def task() -> Steps[tuple["SlideFeatures", Any]]:
            yield Progress("Loading the features")
            preload_torch()
            from napari_mvh.workflows.analysis.analyse import features_of

            tiles = known or (yield from features_of(slide, card, settings, edits, analysis))
            answer = question(tiles, model)
            return tiles, (yield from answer) if isinstance(answer, Generator) else answer

        def on_done(result: tuple["SlideFeatures", Any]) -> None:
            self._tiles = result[0]
            on_answer(result[1])

        self.job.start(task, on_done)


def _belong_together(tiles: "SlideFeatures", card: ModelCard, analysis: Analysis | None) -> bool:
    """The worklist can replace the open slide's analysis by one of another model, or of other tissue."""
    if tiles.recipe.identity != card.identity:
        return False
    return analysis is None or analysis.tissue is None or np.array_equal(tiles.tissue.tissue, analysis.tissue.tissue)
