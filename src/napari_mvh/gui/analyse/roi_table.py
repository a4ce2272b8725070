"""The ranked table of the open slide's ROIs."""

from functools import partial
from typing import Any

from cachetools import LRUCache
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt, Signal
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QTableView

from napari_mvh.arrays import Pixels
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import as_list, blank_icon, icon, tooltip
from napari_mvh.regions.roi import Roi
from napari_mvh.results import wording
from napari_mvh.results.nodes import where_it_lies
from napari_mvh.slides.reduced import picture_of, square_around

_COLUMNS = ("Finding", "Score", "Area", "Diameter")
STATES = {"open": "to check", "accepted": "✓ accepted", "rejected": "✗ rejected"}
_THUMBNAIL_PX = 40
_LEAST_FIELD_PX = 256


class _Rows(QAbstractTableModel):
    """The table's model. Qt asks only for the rows on screen, so only their thumbnails are read."""

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self._current = current
        self._reader = CallQueue(self)
        self.rois: list[Roi] = []
        self._thumbnails: LRUCache[tuple[float, ...], QIcon] = LRUCache(500)
        self._blank = blank_icon(_THUMBNAIL_PX)
        current.opened.connect(self._forget_thumbnails)
        current.rois_changed.connect(self._refill)

    def _forget_thumbnails(self) -> None:
        self._reader.drop()
        self._thumbnails.clear()

    def _refill(self) -> None:
        self.beginResetModel()
        self.rois = self._current.rois
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rois)

    def columnCount(self, parent: Any = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        return (
            _COLUMNS[section]
            if (orientation, role) == (Qt.Orientation.Horizontal, Qt.ItemDataRole.DisplayRole)
            else None
        )

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        roi = self.rois[index.row()]
        frame = self._current.frame
        if role == Qt.ItemDataRole.DisplayRole:
            title = f"{index.row() + 1}. {' '.join(roi.class_name.split()) or 'unclassified'}"
            score = "" if roi.score is None else wording.score(roi.score)
            sizes = wording.roi_size(roi, frame.pixel_um if frame else None)
            standing = "" if roi.is_ruler and roi.state == "accepted" else f"\n{STATES[roi.state]} · {roi.source}"
            if not roi.is_ruler and (analysis := self._current.analysis) is not None and analysis.nodes:
                title += f", {where_it_lies(roi.outline, analysis.nodes).removesuffix(' any node')}"
            return (f"{title}{' ✎' * bool(roi.comment)}{standing}", score, *sizes)[index.column()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(f"{roi.class_name} {roi.name}: outlined {wording.origin(roi)}\n{roi.comment}")
        return self._thumbnail(roi) if role == Qt.ItemDataRole.DecorationRole and not index.column() else None

    def _thumbnail(self, roi: Roi) -> QIcon:
        field = square_around(roi.outline.bounds, _LEAST_FIELD_PX)
        slide = self._current.slide
        if field not in self._thumbnails and slide is not None:
            self._thumbnails[field] = self._blank
            self._reader.submit(lambda: picture_of(slide, field, 2 * _THUMBNAIL_PX)[0], partial(self._on_read, field))
        return self._thumbnails.get(field, self._blank)

    def _on_read(self, field: tuple[float, ...], pixels: Pixels) -> None:
        self._thumbnails[field] = icon(pixels)
        self.dataChanged.emit(self.index(0, 0), self.index(len(self.rois) - 1, 0), [Qt.ItemDataRole.DecorationRole])


class RoiTable(QTableView):
    chosen = Signal(object)

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self._rows = _Rows(current)
        self._following = False
        self.setModel(self._rows)
        self.setIconSize(QSize(_THUMBNAIL_PX, _THUMBNAIL_PX))
        as_list(self, _THUMBNAIL_PX + 2, (46, 76, 66))
        self.clicked.connect(self._choose)
        current.selection_changed.connect(self._follow)

    def currentChanged(self, current: QModelIndex, previous: QModelIndex) -> None:
        super().currentChanged(current, previous)
        # Qt makes the first row current when the table merely gains the focus.
        if not self._following and previous.isValid():
            self._choose(current)

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid():
            self.chosen.emit(self._rows.rois[index.row()])

    def _follow(self) -> None:
        self._following = True
        row = next((row for row, roi in enumerate(self._rows.rois) if roi is self._current.selected), None)
        if row is None:
            self.clearSelection()
        else:
            self.setCurrentIndex(self._rows.index(row, 0))
        self._following = False
