"""The gallery, which shows a case's findings as pictures so that many can be judged at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtWidgets import QDialog, QLabel, QListView, QWidget

from napari_mvh.arrays import Pixels
from napari_mvh.gui.analyse.roi_table import STATES
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.background.icon_cache import IconCache
from napari_mvh.gui.reading.keys import Key, bind
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.basic import Text, button, choice, row, stack, tooltip
from napari_mvh.gui.widgets.tables import RowsModel
from napari_mvh.regions.roi import Roi, State
from napari_mvh.results import wording
from napari_mvh.results.cases.wording import case_answer
from napari_mvh.results.reports.pictures import outlined_picture
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.reduced import square_around
from napari_mvh.text import counted
from napari_mvh.workflows.worklist.case_files import Finding, findings_of
from napari_mvh.workflows.worklist.entry import Entry, Stored, replacing_rois

_SIDE_PX = 160
_CELL = QSize(_SIDE_PX + 16, _SIDE_PX + 68)
_LEAST_FIELD_UM = 150
_SORTS: dict[str, Callable[[Finding], float]] = {
    "Largest first": lambda finding: -finding.diameter_um,
    "Highest score first": lambda finding: -(finding.roi.score or 0),
}


class _Pictures(RowsModel):
    rows: list[Finding]

    def __init__(self, view: QListView) -> None:
        super().__init__(view, ["Finding"])
        self._icons = IconCache(view, _SIDE_PX)
        self.open_slide = lru_cache(maxsize=4)(open_slide)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        finding = self.rows[index.row()]
        roi = finding.roi
        if role == Qt.ItemDataRole.DisplayRole:
            facts = [wording.roi_size(roi, finding.pixel_um)[1], "" if roi.score is None else wording.score(roi.score)]
            about = " · ".join(filter(None, facts))
            return f"{finding.entry.rpartition('/')[2]}\n{about}\n{roi.class_name}: {STATES[roi.state]}"
        if role == Qt.ItemDataRole.SizeHintRole:
            return _CELL - QSize(6, 4)
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(f"{finding.entry}\n{roi.comment}\nDouble-click to see it on its slide.")
        if role != Qt.ItemDataRole.DecorationRole:
            return None
        return self._icons.get((finding.slide, roi.key, roi.shown_as), partial(self._read, finding))

    def _read(self, finding: Finding) -> Pixels:
        field = square_around(finding.roi.outline.bounds, _LEAST_FIELD_UM / (finding.pixel_um or (1, 1))[0])
        pixels = outlined_picture(self.open_slide(finding.slide), field, _SIDE_PX, [finding.roi])
        return pixels // 3 if finding.roi.state == "rejected" else pixels


class FindingsGallery(QDialog):
    """Shows the findings of the open case or, if there is none, of the open slide."""

    wanted_on_screen = Signal(object)

    def __init__(self, worklist: Worklist, current: CurrentSlide, parent: QWidget) -> None:
        super().__init__(parent)
        self.resize(940, 600)
        self._worklist = worklist
        self._current = current
        self._loader = CallQueue(self)
        self._before_last_decision: list[Finding] = []
        """The findings that were last accepted or rejected, in their earlier state, for Undo."""
        self.sort = choice(*_SORTS)
        self.view = QListView()
        self._pictures = _Pictures(self.view)
        self.view.setModel(self._pictures)
        self.view.setViewMode(QListView.ViewMode.IconMode)
        self.view.setResizeMode(QListView.ResizeMode.Adjust)
        self.view.setMovement(QListView.Movement.Static)
        self.view.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.view.setUniformItemSizes(True)
        self.view.setGridSize(_CELL)
        self.answer = Text()
        self.lacking = Text(style="warning")
        self.accept_button = button("Accept (Y)", partial(self._judge, "accepted"))
        self.reject_button = button("Reject (W)", partial(self._judge, "rejected"))
        self.undo_button = button("Undo", self._undo)
        self.sort.setMinimumWidth(170)
        hint = QLabel("Hold Ctrl or Shift to select several. Ctrl+A selects all.")
        buttons = (self.accept_button, self.reject_button, self.undo_button)
        stack(self, row(self.sort, hint, *buttons, stretch=1), self.view, self.lacking, self.answer, margin=8)
        for each in buttons:
            each.setAutoDefault(False)
            each.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        bind([Key(key, "", each.click) for key, each in zip(("Y", "W", "Ctrl+Z"), buttons, strict=True)], self)
        self.sort.activated.connect(lambda: self._show_sorted(self.findings))
        self.view.doubleClicked.connect(lambda index: self._go_to(self.findings[index.row()]))
        self._loader.failed.connect(self.lacking.say)
        current.opened.connect(self.hide)
        current.rois_changed.connect(self._follow_open_slide)

    @property
    def findings(self) -> list[Finding]:
        return self._pictures.rows

    def present(self) -> None:
        if self._current.frame is not None:
            self._before_last_decision = []
            self._pictures.replace([])
            self.show()
            self.activateWindow()
            self.view.setFocus()
            self._worklist.when_settled(self._load)

    def hideEvent(self, _event: Any) -> None:
        self._pictures.open_slide.cache_clear()

    def _follow_open_slide(self) -> None:
        if self.isVisible():
            self._worklist.when_settled(self._load)

    def _load(self) -> None:
        case = self._worklist.open_case
        frame = self._current.frame
        if frame is None:
            return
        if case is None:
            entries = [Entry(frame.path.stem, frame.path)]
            on_screen = {frame.path.stem: Stored(self._current.analysis, self._current.review)}
        else:
            entries = self._worklist.entries_of(case)
            on_screen = self._worklist.on_screen
        self.setWindowTitle(f"Findings of {frame.path.name if case is None else case.name}")
        self.answer.say("" if case is None else case_answer(case))
        self.undo_button.setEnabled(bool(self._before_last_decision))
        self._loader.drop()
        self._loader.submit(partial(findings_of, entries, on_screen), self._on_loaded)

    def _on_loaded(self, loaded: tuple[list[Finding], list[str]]) -> None:
        findings, lacking = loaded
        self._show_sorted(findings)
        about = f"There may be more findings on {counted(len(lacking), 'slide')} with no result: {', '.join(lacking)}."
        self.lacking.say(about if lacking else "" if findings else "There are no findings.")

    def _show_sorted(self, findings: list[Finding]) -> None:
        scrolled = self.view.verticalScrollBar()
        assert scrolled is not None
        place = scrolled.value()
        rank = _SORTS[self.sort.currentText()]
        self._pictures.replace(sorted(findings, key=lambda each: (rank(each), -each.diameter_um, each.entry)))
        self.view.visualRect(self._pictures.index(0, 0))  # This lays out the pictures, so that there is room to scroll.
        scrolled.setValue(place)

    def _judge(self, state: State) -> None:
        if chosen := [self.findings[index.row()] for index in self.view.selectedIndexes()]:
            self._before_last_decision = chosen
            self._set([replace(finding, roi=replace(finding.roi, state=state)) for finding in chosen])

    def _undo(self) -> None:
        before, self._before_last_decision = self._before_last_decision, []
        self._set(before)

    def _set(self, findings: Sequence[Finding]) -> None:
        by_slide: dict[str, list[Roi]] = {}
        for finding in findings:
            by_slide.setdefault(finding.entry, []).append(finding.roi)
        changes = {name: replacing_rois(rois, rois) for name, rois in by_slide.items()}
        if self._worklist.open_case is None:
            for change in changes.values():
                self._current.apply(change)
        else:
            self._worklist.edit(changes)
        self._worklist.when_settled(self._load)

    def _go_to(self, finding: Finding) -> None:
        self.hide()
        if self._worklist.open_case is not None and finding.entry != self._worklist.open_name:
            self._worklist.choose(finding.entry)
        if (roi := self._current.find(finding.roi.identity)) is not None:
            self.wanted_on_screen.emit(roi)
