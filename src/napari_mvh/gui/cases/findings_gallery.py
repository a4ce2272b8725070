"""A case's findings as pictures, to judge many at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from cachetools import LRUCache
from qtpy.QtCore import QAbstractListModel, QSize, Qt, Signal
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QDialog, QLabel, QListView, QWidget

from napari_mvh.arrays import Pixels
from napari_mvh.gui.analyse.roi_table import STATES
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.reading.keys import Key, bind
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.basic import Text, blank_icon, button, choice, icon, row, stack, tooltip
from napari_mvh.regions.roi import Roi, State
from napari_mvh.results import wording
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases.wording import case_answer
from napari_mvh.results.reports.pictures import outlined_picture
from napari_mvh.results.review import Review
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.reduced import square_around
from napari_mvh.text import counted
from napari_mvh.workflows.worklist.case_files import Finding, findings_of
from napari_mvh.workflows.worklist.entry import Entry, Stored

_SIDE_PX = 160
_CELL = QSize(_SIDE_PX + 16, _SIDE_PX + 68)
_LEAST_FIELD_UM = 150
_SORTS: dict[str, Callable[[Finding], float]] = {
    "Largest first": lambda finding: -finding.diameter_um,
    "Highest score first": lambda finding: -(finding.roi.score or 0),
}


class _Pictures(QAbstractListModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.findings: list[Finding] = []
        self._reader = CallQueue(self)
        self._icons: LRUCache[tuple[object, ...], QIcon] = LRUCache(1000)
        self._blank = blank_icon(_SIDE_PX)
        self._open = lru_cache(maxsize=4)(open_slide)

    def replace(self, findings: list[Finding]) -> None:
        self.beginResetModel()
        self.findings = findings
        self.endResetModel()

    def close_slides(self) -> None:
        self._open.cache_clear()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.findings)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        finding = self.findings[index.row()]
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
        key = (finding.slide, roi.key, roi.shown_as)
        if key not in self._icons:
            self._icons[key] = self._blank
            self._reader.submit(partial(self._read, finding), partial(self._on_read, key))
        return self._icons[key]

    def _read(self, finding: Finding) -> Pixels:
        field = square_around(finding.roi.outline.bounds, _LEAST_FIELD_UM / (finding.pixel_um or (1, 1))[0])
        pixels = outlined_picture(self._open(finding.slide), field, _SIDE_PX, [finding.roi])
        return pixels // 3 if finding.roi.state == "rejected" else pixels

    def _on_read(self, key: tuple[object, ...], pixels: Pixels) -> None:
        self._icons[key] = icon(pixels)
        self.dataChanged.emit(self.index(0), self.index(len(self.findings) - 1), [Qt.ItemDataRole.DecorationRole])


class FindingsGallery(QDialog):
    """Of the open case or, without one, of the open slide."""

    wanted_on_screen = Signal(object)

    def __init__(self, worklist: Worklist, current: CurrentSlide, parent: QWidget) -> None:
        super().__init__(parent)
        self.resize(940, 600)
        self._worklist = worklist
        self._current = current
        self._loader = CallQueue(self)
        self._pictures = _Pictures(self)
        self._before: list[Finding] = []
        """The findings that were judged last, as they were."""
        self.sort = choice()
        self.sort.addItems(_SORTS)
        self.view = QListView()
        self.view.setModel(self._pictures)
        self.view.setViewMode(QListView.ViewMode.IconMode)
        self.view.setResizeMode(QListView.ResizeMode.Adjust)
        self.view.setMovement(QListView.Movement.Static)
        self.view.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.view.setUniformItemSizes(True)
        self.view.setIconSize(QSize(_SIDE_PX, _SIDE_PX))
        self.view.setGridSize(_CELL)
        self.answer = Text()
        self.lacking = Text(style="warning")
        self.accept_button = button("Accept (Y)", partial(self._judge, "accepted"))
        self.reject_button = button("Reject (W)", partial(self._judge, "rejected"))
        self.undo_button = button("Undo", self._undo)
        self.sort.setMinimumWidth(170)
        hint = QLabel("Click, with Ctrl or Shift for several. Ctrl+A takes all.")
        buttons = (self.accept_button, self.reject_button, self.undo_button)
        stack(self, row(self.sort, hint, *buttons, stretch=1), self.view, self.lacking, self.answer, margin=8)
        for each in buttons:
            each.setAutoDefault(False)
            each.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        bind([Key(key, "", each.click) for key, each in zip(("Y", "W", "Ctrl+Z"), buttons, strict=True)], self)
        self.sort.activated.connect(lambda: self._present((self._pictures.findings, None)))
        self.view.doubleClicked.connect(lambda index: self._go_to(self._pictures.findings[index.row()]))
        self._loader.failed.connect(self.lacking.say)
        current.opened.connect(self.hide)
        current.rois_changed.connect(self._follow_open_slide)

    @property
    def findings(self) -> list[Finding]:
        return self._pictures.findings

    def present(self) -> None:
        if self._current.frame is not None:
            self._before = []
            self._pictures.replace([])
            self.show()
            self.activateWindow()
            self.view.setFocus()
            self._worklist.when_settled(self._load)

    def hideEvent(self, _event: Any) -> None:
        self._pictures.close_slides()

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
            at_hand = {frame.path.stem: Stored(self._current.analysis, self._current.review)}
        else:
            entries = self._worklist.entries_of(case)
            at_hand = self._worklist.at_hand
        self.setWindowTitle(f"Findings of {frame.path.name if case is None else case.name}")
        self.answer.say("" if case is None else case_answer(case))
        self.undo_button.setEnabled(bool(self._before))
        self._loader.drop()
        self._loader.submit(partial(findings_of, entries, at_hand), self._present)

    def _present(self, loaded: tuple[list[Finding], list[str] | None]) -> None:
        findings, lacking = loaded
        scrolled = self.view.verticalScrollBar()
        assert scrolled is not None
        place = scrolled.value()
        rank = _SORTS[self.sort.currentText()]
        self._pictures.replace(sorted(findings, key=lambda each: (rank(each), -each.diameter_um, each.entry)))
        self.view.visualRect(self._pictures.index(0))  # which lays the pictures out, so that there is room to scroll
        scrolled.setValue(place)
        if lacking is not None:
            about = f"{counted(len(lacking), 'slide')} without a result may hold more: {', '.join(lacking)}."
            self.lacking.say(about if lacking else "" if findings else "There are no findings.")

    def _judge(self, state: State) -> None:
        if chosen := [self.findings[index.row()] for index in self.view.selectedIndexes()]:
            self._before = chosen
            self._set([replace(finding, roi=replace(finding.roi, state=state)) for finding in chosen])

    def _undo(self) -> None:
        before, self._before = self._before, []
        self._set(before)

    def _set(self, findings: Sequence[Finding]) -> None:
        by_slide: dict[str, list[Roi]] = {}
        for finding in findings:
            by_slide.setdefault(finding.entry, []).append(finding.roi)
        changes = {name: partial(_with_states, rois) for name, rois in by_slide.items()}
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
        for roi in self._current.rois:
            if roi.identity == finding.roi.identity:
                self.wanted_on_screen.emit(roi)


def _with_states(rois: Sequence[Roi], review: Review, _analysis: Analysis | None) -> Review:
    return review.changing(rois, rois)
