"""Thumbnails for a list or table, which are read in the background when their rows first come on screen."""

from collections.abc import Callable, Hashable
from functools import partial

from cachetools import LRUCache
from qtpy.QtCore import QObject, QSize, Qt
from qtpy.QtGui import QIcon, QPixmap
from qtpy.QtWidgets import QAbstractItemView

from napari_mvh.arrays import Pixels
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.widgets.basic import icon


class IconCache(QObject):
    def __init__(self, view: QAbstractItemView, side_px: int) -> None:
        super().__init__(view)
        self._view = view
        view.setIconSize(QSize(side_px, side_px))
        blank = QPixmap(side_px, side_px)
        blank.fill(Qt.GlobalColor.transparent)
        self._blank = QIcon(blank)
        self._icons: LRUCache[Hashable, QIcon] = LRUCache(1000)
        self._pending: set[Hashable] = set()
        self._reader = CallQueue(self)

    def get(self, key: Hashable, read: Callable[[], Pixels | None]) -> QIcon:
        """Return the cached icon. If there is none, start `read` and return a blank icon for now."""
        if key not in self._icons and key not in self._pending:
            self._pending.add(key)
            self._reader.submit(read, partial(self._on_read, key))
        return self._icons.get(key, self._blank)

    def drop_pending(self) -> None:
        """Cancel the waiting reads. Rows that are still on screen ask again when they are repainted."""
        self._reader.drop()
        self._pending.clear()
        self.repaint()

    def clear(self) -> None:
        self._icons.clear()
        self.drop_pending()

    def repaint(self) -> None:
        if (viewport := self._view.viewport()) is not None:
            viewport.update()

    def _on_read(self, key: Hashable, pixels: Pixels | None) -> None:
        self._icons[key] = self._blank if pixels is None else icon(pixels)
        self._pending.discard(key)
        self.repaint()
