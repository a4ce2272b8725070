"""The worklist's thumbnails, which come from the cache or are drawn in a worker."""

from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QAbstractItemView

from napari_mvh.arrays import Pixels
from napari_mvh.errors import MvhError
from napari_mvh.gui.background.child_process import ChildProcess
from napari_mvh.gui.background.closing import when_closed
from napari_mvh.gui.background.icon_cache import IconCache
from napari_mvh.gui.widgets.basic import Delayed
from napari_mvh.progress import Control, finish
from napari_mvh.workflows.worklist.entry import Entry
from napari_mvh.workflows.worklist.thumbnails import Thumbnailer, cached_thumbnail

_IDLE_MS = 20_000


class Thumbnails(IconCache):
    def __init__(self, view: QAbstractItemView, side_px: int) -> None:
        super().__init__(view, side_px)
        self._child = ChildProcess()
        self._control = Control()
        self._idle = Delayed(self, self._child.release, _IDLE_MS)
        when_closed(self, self._control.cancel)
        when_closed(self, self._child.release)

    def release(self) -> None:
        self._control.cancel()
        self._child.release()

    def of(self, entry: Entry) -> QIcon:
        return self.get(entry.key, partial(self._fetch, entry.slide, entry.key)) if entry.key else self._blank

    def _fetch(self, slide: Path, key: str) -> Pixels | None:
        pixels = cached_thumbnail(key)
        if pixels is None:
            with suppress(MvhError):  # The slide's row shows what is wrong with it.
                job = partial(Thumbnailer.draw, path=slide, slide_key=key)
                return finish(self._control.steer(self._child.run(job, Thumbnailer)))
        return pixels

    def _on_read(self, key: Hashable, pixels: Pixels | None) -> None:
        super()._on_read(key, pixels)
        self._idle.start()
