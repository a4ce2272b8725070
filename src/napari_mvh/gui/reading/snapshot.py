"""The button that saves the view at print size, for a tumour board."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton

from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.asking import where_to_save
from napari_mvh.results.reports.views import View, write_snapshot


class SnapshotButton(QPushButton):
    saved = Signal(str)

    def __init__(self, current: CurrentSlide, views: Callable[[], Sequence[View]]) -> None:
        super().__init__("Snapshot")
        self._current = current
        self._views = views
        self._is_saving = False
        self._writer = CallQueue(self)
        self.setToolTip("Save the view as a picture for print, with its outlines and a scale bar, and no name or map.")
        self.clicked.connect(self._save)
        self._writer.failed.connect(self._on_failure)
        current.opened.connect(self._refresh)
        self._refresh()

    def _save(self) -> None:
        # The proposed file name is not the slide's, which often holds the case's number.
        if (views := self._views()) and (path := where_to_save(self, "Snapshot", "snapshot", ".png")):
            self._refresh(is_saving=True)
            self._writer.submit(partial(write_snapshot, path, views), lambda _: self._on_saved(path))

    def _on_saved(self, path: Path) -> None:
        self._refresh(is_saving=False)
        self.saved.emit(f"Saved {path}.")

    def _on_failure(self, cause: str) -> None:
        self._refresh(is_saving=False)
        self._current.problem_reported.emit(f"The snapshot is not saved. {cause}")

    def _refresh(self, *, is_saving: bool | None = None) -> None:
        self._is_saving = self._is_saving if is_saving is None else is_saving
        self.setEnabled(self._current.slide is not None and not self._is_saving)
