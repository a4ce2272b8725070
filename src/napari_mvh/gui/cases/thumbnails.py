"""The worklist's thumbnails, which are fetched only for the rows on screen."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from cachetools import LRUCache
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QIcon

from napari_mvh.arrays import Pixels
from napari_mvh.errors import MvhError
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.background.child_process import ChildProcess
from napari_mvh.gui.background.closing import when_closed
from napari_mvh.gui.widgets.basic import blank_icon, delayed, icon
from napari_mvh.progress import Control, finish
from napari_mvh.workflows.worklist.entry import Entry
from napari_mvh.workflows.worklist.thumbnails import Thumbnailer, cached_thumbnail

_IDLE_MS = 20_000


class Thumbnails(QObject):
    arrived = Signal()

    def __init__(self, parent: QObject, side_px: int) -> None:
        super().__init__()
        self.setParent(parent)  # type: ignore[arg-type, unused-ignore]
        self._side_px = side_px
        self._blank = blank_icon(side_px)
        self._icons: LRUCache[str, QIcon] = LRUCache(1000)
        self._wished: set[str] = set()
        self._reader = CallQueue(self)
        self._child = ChildProcess()
        self._control = Control()
        self._idle = delayed(self, self._child.release, _IDLE_MS)
        when_closed(self, self._control.cancel)
        when_closed(self, self._child.release)

    def release(self) -> None:
        self._control.cancel()
        self._child.release()

    def of(self, entry: Entry) -> QIcon:
        key = entry.key
        if key and key not in self._icons and key not in self._wished:
            self._wished.add(key)
            self._reader.submit(partial(self._fetch, entry.slide, key), partial(self._on_fetched, key))
        return self._icons.get(key, self._blank)

    def forget_wishes(self) -> None:
        """Rows that have scrolled away need none. Those that are still on screen ask again."""
        self._reader.drop()
        self._wished.clear()
        self.arrived.emit()

    def _fetch(self, slide: Path, key: str) -> Pixels | None:
        pixels = cached_thumbnail(key)
        if pixels is None:
            with suppress(MvhError):  # its row says what is wrong with a slide
                job = partial(Thumbnailer.draw, path=slide, slide_key=key)
                return finish(self._control.steer(self._child.run(job, Thumbnailer)))
        return pixels

    def _on_fetched(self, key: str, pixels: Pixels | None) -> None:
        self._icons[key] = self._blank if pixels is None else icon(pixels)
        self._wished.discard(key)
        self._idle.start()
        self.arrived.emit()
