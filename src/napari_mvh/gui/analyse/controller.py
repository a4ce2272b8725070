"""Starting the panel's work on the open slide, in the child process that holds the model."""

import gc
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_mvh.encoders.adapters.adapter_file import source_of
from napari_mvh.errors import MvhError
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.background.closing import when_closed
from napari_mvh.gui.background.job_view import JobView
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.asking import agrees
from napari_mvh.gui.widgets.basic import delayed
from napari_mvh.gui.widgets.download_prompt import DownloadPrompt
from napari_mvh.gui.widgets.model_picker import ModelPicker
from napari_mvh.models.card import ModelCard
from napari_mvh.progress import Event, Steps
from napari_mvh.results.analysis import Analysis, Preview
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.workers.messages import Preload
from napari_mvh.workflows.analysis.request import SLOW_TO_IMPORT
from napari_mvh.workflows.analysis.warm_encoders import load_if_small
from napari_mvh.workflows.analysis.workbench import Subject, Workbench
from napari_mvh.workflows.extraction.scale import coarseness

_THAW_AFTER_MS = 2000
PRELOAD_AFTER_MS = 700
"""From opening a slide, so that its picture comes first."""


class AnalysisController(QObject):
    pixel_size_wanted = Signal()

    def __init__(self, current: CurrentSlide, models: ModelPicker, form_values: Callable[[], dict[str, Any]]) -> None:
        super().__init__()
        self.setParent(current)  # type: ignore[arg-type, unused-ignore]
        self._current = current
        self._models = models
        self._form_values = form_values
        self.job = JobView()
        self.prompt = DownloadPrompt()
        self._shown_while_saving = False
        self._coarse_agreed_to = ""
        self._importer = CallQueue(self)
        self.job.failed.connect(self.prompt.after_failure)
        self.job.reported.connect(self._on_event)
        current.opened.connect(self.reset)
        self._preload_soon = delayed(self, self._preload, PRELOAD_AFTER_MS)
        current.opened.connect(self._preload_soon.start)
        self._thaw_soon = delayed(self, gc.unfreeze, _THAW_AFTER_MS)
        self.job.busy_changed.connect(self._spare_the_collector)
        when_closed(self, gc.unfreeze)

    def _spare_the_collector(self, busy: bool) -> None:
        """Going through all of napari's objects takes Python an eighth of a second, just as layers are added."""
        if busy:
            self._thaw_soon.stop()
            gc.freeze()
        else:
            self._thaw_soon.start()

    def _preload(self) -> None:
        """A slide without a result is about to be analysed."""
        if self._current.slide is None or self._current.analysis is not None or self._models.card is None:
            return
        with suppress(MvhError):  # Analyse will say what is wrong with the settings
            job = partial(load_if_small, self._models.path.absolute(), AnalysisSettings(**self._form_values()))
            self.job.preload(Preload(SLOW_TO_IMPORT, pickle.dumps(job)))

    def reset(self) -> None:
        self.job.cancel()
        self.job.clear()
        self.prompt.hide()
        self._coarse_agreed_to = ""

    def with_settings(self, card: ModelCard, start: Callable[[AnalysisSettings], object]) -> None:
        """Call `start` once the model's encoder is at hand, or the user has agreed to its download."""

        def proceed(encoder_folder: Path | None) -> None:
            allowed = card.feature_spec is not None and self.prompt.allows_remote_code
            start(AnalysisSettings(encoder_folder=encoder_folder, allow_remote_code=allowed, **self._form_values()))

        try:
            proceed(None) if card.feature_spec is None else self.prompt.ensure(source_of(card.feature_spec), proceed)
        except MvhError as error:
            self.job.error.say(str(error))

    def analyse(self) -> None:
        self._start(self._models.card, Workbench.analyse, self.show_result, {})

    def ask(self, question: Callable[..., Steps[Any]], on_answer: Callable[[Any], object], **arguments: object) -> None:
        """Run a method of `Workbench` on the open slide, with its analysis's model or else the chosen one."""
        analysis = self._current.analysis
        self._start(self._models.card if analysis is None else analysis.card, question, on_answer, arguments)

    def show_result(self, analysis: Analysis) -> None:
        if not self._shown_while_saving:
            self._current.show(analysis)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Preview):
            self._shown_while_saving = not event.analysis.is_provisional
            self._current.show(event.analysis)

    def _start(
        self,
        card: ModelCard | None,
        method: Callable[..., Steps[Any]],
        on_done: Callable[[Any], object],
        arguments: dict[str, object],
    ) -> None:
        current = self._current
        slide = current.slide
        frame = current.frame
        if card is None or slide is None or frame is None:
            return
        if frame.pixel_um is None:
            self.job.error.say("Enter the slide's pixel size first.")
            self.pixel_size_wanted.emit()
            return
        is_first_look = method is Workbench.analyse or current.analysis is None
        coarse = coarseness(frame.pixel_um[0], card.feature_spec) if is_first_look else ""
        if coarse and coarse != self._coarse_agreed_to:
            reasons = [coarse, "Analysing it would take long, and the result could not be relied on."]
            if not agrees(self.job, "Too coarse for this model", "Analyse it all the same?", reasons):
                return
            self._coarse_agreed_to = coarse
        mpp = None if frame.pixel_um == slide.pixel_size else frame.pixel_um[0]

        def start(settings: AnalysisSettings) -> None:
            current.wait_until_saved()  # the report is made from the review's file
            settings = settings.model_copy(update={"mpp": mpp}).anchored()
            analysis = None if method is Workbench.analyse else current.analysis
            subject = Subject(
                frame.path.absolute(), settings, current.stored_review, analysis, self._models.path.absolute()
            )
            self._shown_while_saving = False
            # napari imports pandas for its first shapes, which would hold up the window just as the ROIs arrive.
            self._importer.submit(partial(import_module, "pandas"), lambda _: None)
            self._preload()
            self.job.start_in_child(partial(method, subject=subject, **arguments), on_done, resident=Workbench)

        self.with_settings(card, start)
