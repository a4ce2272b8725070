"""The ranked table of the open slide's ROIs."""

from typing import Any

import numpy as np
from qtpy.QtCore import QItemSelection, QItemSelectionModel, Qt, Signal
from qtpy.QtWidgets import QTableView

from napari_mvh.gui.background.icon_cache import IconCache
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import tooltip
from napari_mvh.gui.widgets.tables import RowsModel, style_as_list
from napari_mvh.regions.roi import ARROW_CLASS, Roi
from napari_mvh.results import wording
from napari_mvh.results.nodes import where_it_lies
from napari_mvh.slides.reduced import picture_of, square_around

_COLUMNS = ("Finding", "Score", "Area", "Diameter")
STATES = {"open": "unchecked", "accepted": "✓ accepted", "rejected": "✗ rejected"}
_THUMBNAIL_PX = 32
_LEAST_FIELD_UM = 50
"""A thumbnail shows at least this much, which leaves a single cell large enough to recognise."""
_USUAL_MPP = 0.25


class _Rows(RowsModel):
    rows: list[Roi]

    def __init__(self, table: QTableView, current: CurrentSlide) -> None:
        super().__init__(table, _COLUMNS)
        self._current = current
        self._thumbnails = IconCache(table, _THUMBNAIL_PX)
        current.opened.connect(self._thumbnails.clear)
        current.rois_changed.connect(self._refill)

    def _refill(self) -> None:
        self.replace(self._current.rois)

    def _describe(self, roi: Roi) -> str:
        title = ARROW_CLASS if roi.is_arrow else " ".join(roi.class_name.split()) or "unclassified"
        title += f": {roi.cells}" * roi.is_count
        if not roi.is_ruler and (analysis := self._current.analysis) is not None and analysis.nodes:
            title += f", {where_it_lies(roi.outline, analysis.nodes).removesuffix(' any node')}"
        state = f"\n{STATES[roi.state]} · {roi.source}" if roi.is_finding or roi.state != "accepted" else ""
        return f"{title}{' ✎' * bool(roi.comment)}{state}"

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        roi = self.rows[index.row()]
        frame = self._current.frame
        if role == Qt.ItemDataRole.DisplayRole:
            score = "" if roi.score is None else wording.score(roi.score)
            sizes = wording.roi_size(roi, frame.pixel_um if frame else None)
            return (
                f"{index.row() + 1}. {self._describe(roi)}"
                if index.column() == 0
                else (score, *sizes)[index.column() - 1]
            )
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(f"{roi.class_name} {roi.name}: outlined {wording.origin(roi)}\n{roi.comment}")
        if role != Qt.ItemDataRole.DecorationRole or index.column() or (slide := self._current.slide) is None:
            return None
        mpp = frame.pixel_um[0] if frame and frame.pixel_um else _USUAL_MPP
        field = square_around(roi.drawn.bounds, _LEAST_FIELD_UM / mpp)
        return self._thumbnails.get(field, lambda: picture_of(slide, field, 2 * _THUMBNAIL_PX)[0])


class RoiTable(QTableView):
    """Choosing one row goes to its ROI. Shift, Ctrl and Ctrl+A select several, as in any list."""

    chosen = Signal(object)

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self._rows = _Rows(self, current)
        self._is_syncing = False
        self.setModel(self._rows)
        style_as_list(self, _THUMBNAIL_PX + 2, (46, 76, 66))
        self.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        if (selection := self.selectionModel()) is not None:
            selection.selectionChanged.connect(self._choose)
        self.clicked.connect(self._choose)  # A click on the selected row goes back to its ROI.
        current.selection_changed.connect(self._follow)

    def _choose(self) -> None:
        if self._is_syncing:
            return
        self._is_syncing = True
        rows = sorted(
            {index.row() for index in self.selectedIndexes()}, key=lambda row: row == self.currentIndex().row()
        )
        rois = [self._rows.rows[row] for row in rows]
        self.chosen.emit(rois[0]) if len(rois) == 1 else self._current.select_all(rois)
        self._is_syncing = False
        if not self.selectedIndexes():  # Saving a comment on the way has refilled the list.
            self._follow()

    def _follow(self) -> None:
        if self._is_syncing or (model := self.selectionModel()) is None:
            return
        self._is_syncing = True
        places = {id(roi): row for row, roi in enumerate(self._rows.rows)}
        rows = [places[id(roi)] for roi in self._current.selection if id(roi) in places]
        if rows:
            self.setCurrentIndex(self._rows.index(rows[-1], 0))
        selection = QItemSelection()
        for run in np.split(np.sort(rows), np.flatnonzero(np.diff(np.sort(rows)) > 1) + 1) if rows else ():
            selection.select(self._rows.index(run[0], 0), self._rows.index(run[-1], len(_COLUMNS) - 1))
        model.select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_syncing = False
