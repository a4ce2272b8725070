"""A folder's slides, analysed in the background and listed with the most suspicious first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QTableWidget, QTableWidgetItem, QWidget

from napari_mvh.gui.analyse.runner import Runner
from napari_mvh.gui.background.job import Job
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Text, as_list, button, stack, tooltip
from napari_mvh.gui.widgets.model_picker import ModelPicker
from napari_mvh.progress import Progress
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.results.wording import percent
from napari_mvh.workflows.analysis.worklist import LISTING_STAGE, Begun, Entry, list_folder, work_through

_COLUMNS = ("Slide and result", "Probability", "Review")
_ROW_PX = 38


class WorklistView(QWidget):
    listed = Signal()
    chosen = Signal(object)
    analysed = Signal(object)

    def __init__(self, current: CurrentSlide, runner: Runner, models: ModelPicker) -> None:
        super().__init__()
        self._current = current
        self._runner = runner
        self._models = models
        self.entries: list[Entry] = []
        self._chosen_name = ""
        self._in_hand: Path | None = None
        self.table = QTableWidget(0, len(_COLUMNS))
        self.job = Job()
        self.table.setHorizontalHeaderLabels(_COLUMNS)
        as_list(self.table, _ROW_PX, (76, 92))
        self.reason = Text("Open a folder to have its slides analysed and listed here.", "quiet")
        self.run_button = button(
            "Analyse all with the chosen model",
            lambda: self._analyse(replace_others=True),
            "Reviews are kept, and so are results that are up to date",
        )
        self.skipped = Text(style="warning")
        stack(self, self.table, self.reason, self.skipped, self.job, self.run_button).setStretch(0, 1)
        self.table.cellClicked.connect(lambda place, _: self._choose(self.entries[place]))
        self.job.progressed.connect(self._on_progress)
        self.job.busy_changed.connect(self._enable)
        self.job.busy_changed.connect(lambda _: self._take_in_hand(None))
        runner.job.cancel_button.clicked.connect(self._cancel_if_on_the_open_slide)
        self.job.failed.connect(runner.prompt.after_failure)
        current.review_changed.connect(self._follow_current_slide)
        current.analysis_changed.connect(self._follow_current_slide)
        self._enable()

    def open(self, folder: Path) -> None:
        self.skipped.say("")
        self.job.start(lambda: list_folder(folder), self._on_listed)

    def step(self, by: int) -> None:
        names = [entry.name for entry in self.entries]
        if names:
            place = names.index(self._chosen_name) + by if self._chosen_name in names else min(by, 0)
            self._choose(self.entries[place % len(names)])

    def _enable(self) -> None:
        self.run_button.setVisible(not self.job.busy and any(entry.results is None for entry in self.entries))

    def _on_listed(self, entries: list[Entry]) -> None:
        self.entries = entries
        self._chosen_name = ""
        self._fill()
        self._enable()
        self.listed.emit()
        if any(entry.results is None for entry in entries):
            self._analyse(replace_others=False)

    def _analyse(self, *, replace_others: bool) -> None:
        if self._models.card is not None:
            self._runner.with_settings(self._models.card, partial(self._start, replace_others=replace_others))

    def _start(self, settings: AnalysisSettings, *, replace_others: bool) -> None:
        self._current.wait_until_saved()
        job = partial(work_through, list(self.entries), self._models.path, settings, replace_others=replace_others)
        self.job.start_in_child(job, lambda _: None)

    def _on_progress(self, progress: Progress) -> None:
        done = progress.partial
        if progress.stage == LISTING_STAGE:
            self.skipped.say(progress.note)
        if isinstance(done, Begun):
            self._take_in_hand(done.slide)
        if isinstance(done, Entry):
            self.entries = [done if entry.name == done.name else entry for entry in self.entries]
            self._fill()
            self.analysed.emit(done)

    def _take_in_hand(self, slide: Path | None) -> None:
        self._in_hand = slide
        self._fill()

    def _cancel_if_on_the_open_slide(self) -> None:
        if self._current.frame is not None and self._in_hand == self._current.frame.path:
            self.job.cancel()

    def _choose(self, entry: Entry) -> None:
        self._chosen_name = entry.name
        self._fill()
        self.chosen.emit(entry)

    def _follow_current_slide(self) -> None:
        current = self._current
        for place, entry in enumerate(self.entries):
            if current.frame is not None and entry.slide == current.frame.path:
                if current.analysis is not None and not current.analysis.is_provisional:
                    entry = entry.with_result(current.analysis, current.review)
                self.entries[place] = replace(entry, review_state=current.review.state)
                self._chosen_name = entry.name
                self._fill()
                return

    def _fill(self) -> None:
        self.entries.sort(key=lambda entry: entry.rank)
        self.table.setRowCount(len(self.entries))
        self.table.clearSelection()
        models = sorted({entry.model for entry in self.entries} - {""})
        caution = " Probabilities of different models cannot be compared." if len(models) > 1 else ""
        self.reason.say(f"Results of {' and '.join(models)}.{caution}" if models else "")
        for place, entry in enumerate(self.entries):
            for column, text in enumerate(_cells(entry, self._while_without_result(entry))):
                item = self.table.item(place, column)
                if item is None or item.text() != text:
                    item = QTableWidgetItem(text)
                    self.table.setItem(place, column, item)
                    item.setToolTip(tooltip("\n".join([entry.name, entry.model, entry.error, *entry.warnings])))
            if entry.name == self._chosen_name:
                self.table.selectRow(place)
                self.reason.say(entry.error or self.reason.text())

    def _while_without_result(self, entry: Entry) -> str:
        return "being analysed" if entry.slide == self._in_hand else "waiting" if self.job.busy else "not analysed"


def _cells(entry: Entry, without_result: str) -> Iterator[str]:
    failure = entry.error and "Failed: " + entry.error.removeprefix(f"{entry.slide}: ")
    yield f"{entry.name}\n{'⚠ ' * bool(entry.warnings)}{failure or entry.verdict or without_result}"
    yield "" if entry.probability is None else percent(entry.probability)
    yield entry.review_state
