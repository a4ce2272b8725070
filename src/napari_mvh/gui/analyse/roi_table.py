"""The ranked table of the open slide's ROIs."""

from typing import Any

from qtpy.QtCore import QModelIndex, Qt, Signal
from qtpy.QtWidgets import QTableView

from napari_mvh.gui.background.icon_cache import IconCache
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import tooltip
from napari_mvh.gui.widgets.tables import RowsModel, style_as_list
from napari_mvh.regions.roi import Roi
from napari_mvh.results import wording
from napari_mvh.results.nodes import where_it_lies
from napari_mvh.slides.reduced import picture_of, square_around

_COLUMNS = ("Finding", "Score", "Area", "Diameter")
STATES = {"open": "unchecked", "accepted": "✓ accepted", "rejected": "✗ rejected"}
_THUMBNAIL_PX = 40
_LEAST_FIELD_PX = 256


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

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        roi = self.rows[index.row()]
        frame = self._current.frame
        if role == Qt.ItemDataRole.DisplayRole:
            title = f"{index.row() + 1}. {' '.join(roi.class_name.split()) or 'unclassified'}"
            score = "" if roi.score is None else wording.score(roi.score)
            sizes = wording.roi_size(roi, frame.pixel_um if frame else None)
            state = "" if roi.is_ruler and roi.state == "accepted" else f"\n{STATES[roi.state]} · {roi.source}"
            if not roi.is_ruler and (analysis := self._current.analysis) is not None and analysis.nodes:
                title += f", {where_it_lies(roi.outline, analysis.nodes).removesuffix(' any node')}"
            return (f"{title}{' ✎' * bool(roi.comment)}{state}", score, *sizes)[index.column()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(f"{roi.class_name} {roi.name}: outlined {wording.origin(roi)}\n{roi.comment}")
        if role != Qt.ItemDataRole.DecorationRole or index.column() or (slide := self._current.slide) is None:
            return None
        field = square_around(roi.outline.bounds, _LEAST_FIELD_PX)
        return self._thumbnails.get(field, lambda: picture_of(slide, field, 2 * _THUMBNAIL_PX)[0])


class RoiTable(QTableView):
    chosen = Signal(object)

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self._rows = _Rows(self, current)
        self._following = False
        self.setModel(self._rows)
        style_as_list(self, _THUMBNAIL_PX + 2, (46, 76, 66))
        self.clicked.connect(self._choose)
        current.selection_changed.connect(self._follow)

    def currentChanged(self, current: QModelIndex, previous: QModelIndex) -> None:
        super().currentChanged(current, previous)
        # Qt makes the first row current when the table merely gains the focus.
        if not self._following and previous.isValid():
            self._choose(current)

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid():
            self.chosen.emit(self._rows.rows[index.row()])

    def _follow(self) -> None:
        self._following = True
        row = next((row for row, roi in enumerate(self._rows.rows) if roi is self._current.selected), None)
        if row is None:
            self.clearSelection()
        else:
            self.setCurrentIndex(self._rows.index(row, 0))
        self._following = False
