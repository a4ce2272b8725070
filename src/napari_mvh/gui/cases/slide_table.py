"""The case's table, where each slide's block, level and stain are seen and corrected."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from qtpy.QtCore import QModelIndex, QObject, Qt
from qtpy.QtGui import QColor, QFont
from qtpy.QtWidgets import QMenu, QSizePolicy, QTableView, QWidget

from napari_mvh.cohorts.sections import NO_PROPOSAL
from napari_mvh.cohorts.stains import Stain
from napari_mvh.gui.cases.label_view import LabelView
from napari_mvh.gui.cases.ordering import naturally
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.gui.widgets.basic import Line, row, stack, tooltip
from napari_mvh.gui.widgets.tables import RowsModel, style_as_list
from napari_mvh.results.cases.grouping import joined_slides
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.text import tidy

_TITLES = ("Slide", "Block", "Level", "Stain")
_NAME, _BLOCK, _LEVEL, _STAIN = range(4)
_REMARKS = {_BLOCK: "node", _LEVEL: "level", _STAIN: "stain"}
_WIDTHS_PX = (62, 44, 88)
_ROW_PX = 20
_MOST_ROWS_IN_VIEW = 6
_LABEL_PX = 64
_PROPOSED = QColor("#d9a441")
_HINT = "Click a cell to correct it. “?” marks a proposal."


class _Cell(NamedTuple):
    text: str
    source: str
    """Where the value comes from, as a sentence."""
    is_proposed: bool = False


def _cell(slide: SlideReading, column: int) -> _Cell:
    stated = slide.stated
    text, is_stated = {
        _BLOCK: (slide.block_name, stated.block),
        _LEVEL: (slide.level, stated.level),
        _STAIN: (str(slide.stain), stated.stain),
    }[column]
    if getattr(slide.remarks, _REMARKS[column]):
        return _Cell(text, "A reviewer entered this.")
    if is_stated:
        return _Cell(text, "The table of cases says this.")
    if not text:
        return _Cell("", "Slides with the same block show the same nodes, which count once." * (column == _BLOCK))
    if column != _STAIN or (slide.proposal or NO_PROPOSAL).named.stain == slide.stain:
        return _Cell(text, "Proposed from the slide's name.", is_proposed=True)
    is_seen = slide.colours is not None and slide.proposal is not None
    return _Cell(text, "Proposed from the slide's colours." if is_seen else "Assumed.", is_proposed=True)


class _Rows(RowsModel):
    rows: list[SlideReading]

    def __init__(self, parent: QObject, worklist: Worklist, enter: Callable[[str, int, object], None]) -> None:
        super().__init__(parent, _TITLES)
        self._worklist = worklist
        self._enter = enter

    def is_editable(self, slide: SlideReading) -> bool:
        """A slide that a table lists, but that is not there, has no review to hold an entry."""
        return self._worklist.open_case is None or slide.name in self._worklist.entries

    def flags(self, index: Any) -> Any:
        is_typed = index.column() in (_BLOCK, _LEVEL) and self.is_editable(self.rows[index.row()])
        return super().flags(index) | Qt.ItemFlag.ItemIsEditable if is_typed else super().flags(index)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        slide = self.rows[index.row()]
        is_name = index.column() == _NAME
        cell = self._name_cell(slide) if is_name else _cell(slide, index.column())
        if role == Qt.ItemDataRole.DisplayRole:
            return cell.text + "?" * cell.is_proposed
        if role == Qt.ItemDataRole.EditRole:
            return cell.text
        if role == Qt.ItemDataRole.ToolTipRole and cell.source:
            return tooltip(f"{slide.name if is_name else cell.text}\n{cell.source}")
        if role == Qt.ItemDataRole.FontRole:
            font = QFont()
            font.setItalic(cell.is_proposed)
            font.setBold(is_name and slide.name == self._worklist.open_name)
            return font
        return _PROPOSED if role == Qt.ItemDataRole.ForegroundRole and cell.is_proposed else None

    def setData(self, index: Any, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        """Enter a text. Passing through a cell leaves its proposal a proposal, and emptying one brings it back."""
        if (text := tidy(str(value))) != self.data(index, Qt.ItemDataRole.EditRole):
            self._enter(self.rows[index.row()].name, index.column(), text)
        return False

    def _name_cell(self, slide: SlideReading) -> _Cell:
        case = self._worklist.open_case
        name = slide.name if case is None else slide.name.removeprefix(f"{case.name}/")
        return _Cell(name, "Double-click to open it." if self.is_editable(slide) else "It is not in this folder.")


class SlideTable(QWidget):
    """A row for each slide of the open case, or for an open slide that is in none, and the selected slide's label."""

    def __init__(self, worklist: Worklist, current: CurrentSlide) -> None:
        super().__init__()
        self._worklist = worklist
        self._current = current
        self._rows = _Rows(self, worklist, self._enter)
        self._followed: object = None
        self.table = QTableView()
        self.table.setModel(self._rows)
        style_as_list(self.table, _ROW_PX, _WIDTHS_PX)
        self.table.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.table.setTextElideMode(Qt.TextElideMode.ElideLeft)  # A case's names differ at their ends.
        self.stain_menu = QMenu(self)
        self.label = LabelView(_LABEL_PX)
        self.caption = Line("quiet")
        self.joined = Line("quiet")
        hint = Line("quiet")
        hint.say(_HINT)
        beside = QWidget()
        stack(beside, self.caption, self.joined, hint).addStretch(1)
        footer = row(self.label, beside, stretch=1)
        footer.setFixedHeight(_LABEL_PX)
        stack(self, self.table, footer)
        self.table.clicked.connect(self._on_click)
        self.table.doubleClicked.connect(self._on_double_click)
        if (selection := self.table.selectionModel()) is not None:
            selection.currentRowChanged.connect(self._show_label)
        current.closing.connect(self.flush)
        current.review_changed.connect(self._fill_if_alone)
        current.analysis_changed.connect(self._fill_if_alone)
        worklist.changed.connect(self._fill)
        self._fill()

    def flush(self) -> None:
        """Enter the text that is being typed."""
        if self.table.state() == QTableView.State.EditingState:
            self.table.setCurrentIndex(self._rows.index(self.table.currentIndex().row(), _NAME))

    def _fill_if_alone(self) -> None:
        if self._worklist.open_case is None:
            self._fill()

    def _fill(self) -> None:
        worklist = self._worklist
        case = worklist.open_case
        slides = list(filter(None, [worklist.open_section]) if case is None else case.slides)
        slides.sort(key=lambda slide: naturally(slide.name))
        names = [slide.name for slide in slides]
        is_new = names != [slide.name for slide in self._rows.rows]
        if is_new:
            self.flush()
            self._rows.replace(slides)
            self._fit_height()
        self._rows.rows = slides  # Qt is not told, or it would discard what is being typed.
        if (viewport := self.table.viewport()) is not None:
            viewport.update()
        if is_new or self._followed is not self._current.slide:
            self._followed = self._current.slide
            place = names.index(worklist.open_name) if worklist.open_name in names else 0
            self.table.setCurrentIndex(self._rows.index(place, _NAME))
        blocks = [f"{each[0].block_name} ({len(each)} slides)" for each in (joined_slides(case) if case else [])]
        self.joined.say(f"Counted once: {', '.join(blocks)}" if blocks else "")
        self.setEnabled(bool(slides))
        self._show_label()

    def _fit_height(self) -> None:
        header = self.table.horizontalHeader()
        shown = min(len(self._rows.rows), _MOST_ROWS_IN_VIEW + 0.5)  # Half a row shows that more follow.
        titles_px = 0 if header is None else header.sizeHint().height()
        self.table.setFixedHeight(round(shown * _ROW_PX) + titles_px + 2 * self.table.frameWidth() + 2)

    def _show_label(self) -> None:
        place = self.table.currentIndex().row()
        name = self._rows.rows[place].name if place >= 0 else ""
        entry = self._worklist.entries.get(name)
        frame = self._current.frame
        if self._worklist.open_case is None or name == self._worklist.open_name:
            slide = None if frame is None else frame.path
        else:  # A file that no worker has read yet could be damaged enough to crash the window.
            slide = entry.slide if entry is not None and entry.model and not entry.error else None
        self.caption.say(name and f"Label of {name.rpartition('/')[2]}")
        self.label.present(name, slide)

    def _on_click(self, index: QModelIndex) -> None:
        slide = self._rows.rows[index.row()]
        if index.column() == _NAME or not self._rows.is_editable(slide):
            return
        if index.column() != _STAIN:
            self.table.edit(index)
            return
        self.stain_menu.clear()
        for stain in (*Stain, *[None] * (slide.remarks.stain is not None)):
            title = "as proposed" if stain is None else stain.replace("&", "&&")
            self.stain_menu.addAction(title, partial(self._enter, slide.name, _STAIN, stain))
        if (viewport := self.table.viewport()) is not None:
            self.stain_menu.popup(viewport.mapToGlobal(self.table.visualRect(index).bottomLeft()))

    def _on_double_click(self, index: QModelIndex) -> None:
        if index.column() == _NAME and self._worklist.open_case is not None:
            self._worklist.choose(self._rows.rows[index.row()].name)

    def _enter(self, name: str, column: int, value: object) -> None:
        values = {_REMARKS[column]: value}
        if self._worklist.open_case is None:
            self._current.remark(**values)
        else:
            self._worklist.edit({name: lambda review, _: review.remarking(**values)})
