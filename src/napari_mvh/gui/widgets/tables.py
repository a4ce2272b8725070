"""What the lists of slides and of findings have in common."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QObject, Qt
from qtpy.QtWidgets import QHeaderView, QSizePolicy, QTableView


class RowsModel(QAbstractTableModel):
    """A Qt model over a Python list. A subclass provides `data`."""

    def __init__(self, parent: QObject, titles: Sequence[str]) -> None:
        super().__init__(parent)
        self._titles = titles
        self.rows: list[Any] = []

    def replace(self, rows: list[Any]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(self._titles)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        is_title = (orientation, role) == (Qt.Orientation.Horizontal, Qt.ItemDataRole.DisplayRole)
        return self._titles[section] if is_title else None


def style_as_list(table: QTableView, row_px: int, later_columns_px: Sequence[int]) -> None:
    """Make a table read-only, with one row selected at a time. The first column takes the width that is left."""
    table.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setStyleSheet("font-size: 11px;")
    table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
    table.setMinimumHeight(2 * row_px)
    if (columns := table.horizontalHeader()) is not None and (rows := table.verticalHeader()) is not None:
        rows.hide()
        rows.setDefaultSectionSize(row_px)
        columns.setHighlightSections(False)
        columns.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column, width in enumerate(later_columns_px, 1):
            columns.resizeSection(column, width)
