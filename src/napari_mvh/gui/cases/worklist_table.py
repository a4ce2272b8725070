"""The table of cases and their slides."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from qtpy.QtCore import QItemSelection, QItemSelectionModel, Qt
from qtpy.QtGui import QColor, QFont
from qtpy.QtWidgets import QApplication, QTableView

from napari_mvh.gui.cases.thumbnails import Thumbnails
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.basic import tooltip
from napari_mvh.gui.widgets.tables import RowsModel, style_as_list
from napari_mvh.results.cases import wording as case_wording
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.wording import millimetres, percent
from napari_mvh.text import counted
from napari_mvh.workflows.worklist.entry import Entry

_COLUMNS = ("Case or slide", "Model", "Review")
_ROW_PX = 36
_THUMBNAIL_PX = 32
_CASE_TINT = QColor(128, 128, 160, 70)


class Row(NamedTuple):
    case: Case
    slide: str = ""
    """The slide's name, or "" in a case's heading row."""

    @property
    def key(self) -> tuple[str, str]:
        return "" if self.slide else self.case.name, self.slide


class _Rows(RowsModel):
    rows: list[Row]

    def __init__(self, worklist: Worklist, without_result: Callable[[Entry], str], thumbnails: Thumbnails) -> None:
        super().__init__(worklist, _COLUMNS)
        self._worklist = worklist
        self._without_result = without_result
        self._thumbnails = thumbnails
        self._bold = QFont()
        self._bold.setBold(True)
        self._cells: dict[int, tuple[str, str, str]] = {}

    def update(self, rows: list[Row]) -> bool:
        """Take new rows, and return whether their order has changed. Only then is the table reset."""
        has_changed = [row.key for row in rows] != [row.key for row in self.rows]
        self._cells.clear()
        if has_changed:
            self.replace(rows)
        self.rows = rows
        return has_changed

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        row = self.rows[index.row()]
        entry = self._worklist.entries.get(row.slide)
        if role == Qt.ItemDataRole.DisplayRole:
            if index.row() not in self._cells:
                self._cells[index.row()] = self._slide_cells(row, entry) if row.slide else _case_cells(row.case)
            return self._cells[index.row()][index.column()]
        if role == Qt.ItemDataRole.DecorationRole and entry is not None and not index.column():
            return self._thumbnails.of(entry)
        if role == Qt.ItemDataRole.ToolTipRole:
            about = row.case.warnings if entry is None else [entry.model, entry.error, *entry.warnings]
            return tooltip("\n".join([self.data(self.index(index.row(), 0)), *about]))
        if row.slide or role not in (Qt.ItemDataRole.FontRole, Qt.ItemDataRole.BackgroundRole):
            return None
        return self._bold if role == Qt.ItemDataRole.FontRole else _CASE_TINT

    def _slide_cells(self, row: Row, entry: Entry | None) -> tuple[str, str, str]:
        if entry is None:
            return f"{row.slide}\nnot in this folder", "", ""
        reading = entry.as_read
        said = (row.case.record.conclusion if is_single_slide(row.case) else "") or reading.conclusion
        failure = entry.error and "Failed: " + entry.error.removeprefix(f"{entry.slide}: ")
        placed = next((slide for slide in row.case.slides if slide.name == entry.name), reading)
        reading = placed if placed.has_wrong_model else reading
        verdict = failure or ("" if placed.has_wrong_model else entry.verdict) or self._without_result(entry)
        state = "signed off" if is_single_slide(row.case) and row.case.is_signed_off else entry.review_state
        if reading.deposits is not None and reading.deposits.largest is not None:
            size = millimetres(reading.deposits.largest.length_mm, reading.deposits.rules.limits_mm)
            state, verdict = (f"{state}\n{size}", verdict) if said else (state, f"{verdict}, {size}")
        name = entry.name.removeprefix(f"{row.case.name}/")
        answer = f"{said} · model: {verdict}" if said else verdict
        probability = "" if entry.probability is None or placed.has_wrong_model else percent(entry.probability)
        return f"{name}\n{'⚠ ' * bool(entry.warnings)}{answer}", probability, state


def is_single_slide(case: Case) -> bool:
    """Return whether a case is just one ungrouped slide, which needs no heading row."""
    return [slide.name for slide in case.slides] == [case.name]


def _case_cells(case: Case) -> tuple[str, str, str]:
    slides = counted(len(case.slides), "slide")
    answer = case_wording.stage_answer(case) if case.stage else "" if case.status == "complete" else "not complete"
    parts = [case.record.conclusion, "" if case.record.conclusion == case.confirmed_stage else answer]
    reviewed = sum(slide.is_reviewed for slide in case.slides)
    state = "signed off" if case.is_signed_off else f"{reviewed} of {len(case.slides)}\nreviewed"
    state = "amended since\nsign-off" if case.amendments else state
    return f"{case.name}, {slides}\n{' · '.join(filter(None, parts))}".strip(), case.model_stage or "", state


class WorklistTable(QTableView):
    def __init__(self, worklist: Worklist, without_result: Callable[[Entry], str]) -> None:
        super().__init__()
        self._worklist = worklist
        self.thumbnails = Thumbnails(self, _THUMBNAIL_PX)
        self._rows = _Rows(worklist, without_result, self.thumbnails)
        self._cursor = ""
        self.setModel(self._rows)
        style_as_list(self, _ROW_PX, (62, 82))
        self.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        self.clicked.connect(self._on_click)
        if (bar := self.verticalScrollBar()) is not None:
            bar.valueChanged.connect(self.thumbnails.drop_pending)

    @property
    def rows(self) -> list[Row]:
        return self._rows.rows

    @property
    def selected_rows(self) -> list[Row]:
        selection = self.selectionModel()
        return [] if selection is None else [self.rows[index.row()] for index in selection.selectedRows()]

    def present(self, rows: Sequence[Row]) -> None:
        selected = {row.key for row in self.selected_rows}
        is_reordered = self._rows.update(list(rows))
        cursor = self._worklist.cursor
        has_moved = cursor != self._cursor
        self._cursor = cursor
        if (is_reordered or has_moved) and (selection := self.selectionModel()) is not None:
            wanted = {("", cursor)} if has_moved else selected
            places = [self._rows.index(place, 0) for place, row in enumerate(rows) if row.key in wanted]
            chosen = QItemSelection()
            for place in places:
                chosen.select(place, place)
            flags = QItemSelectionModel.SelectionFlag
            selection.select(chosen, flags.ClearAndSelect | flags.Rows)
            if has_moved and places:
                self.scrollTo(places[0])
        self.thumbnails.repaint()

    def _on_click(self, index: Any) -> None:
        """Open the slide on a plain click. A click on a case's heading only selects it, for moving or renaming."""
        if QApplication.keyboardModifiers() == Qt.KeyboardModifier.NoModifier:
            self._worklist.choose(self.rows[index.row()].slide)

    def mouseDoubleClickEvent(self, event: Any) -> None:
        place = self.indexAt(event.pos()).row()
        if 0 <= place < len(self.rows) - 1 and not self.rows[place].slide:
            self._worklist.choose(self.rows[place + 1].slide)
