"""Running one task at a time in the background, with its stage, progress, time left and Cancel."""

import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from napari.qt.threading import GeneratorWorker
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QApplication, QProgressBar, QWidget

from napari_mvh.encoders.runtimes.execution import require_torch
from napari_mvh.encoders.runtimes.triton_guard import keep_triton_from_mesa
from napari_mvh.errors import MvhError
from napari_mvh.gui.background.courtesy import in_the_background
from napari_mvh.gui.widgets.basic import Text, button, row, stack
from napari_mvh.progress import Control, Progress, Steps, TimeLeft, thinned
from napari_mvh.results.wording import duration

_log = logging.getLogger(__name__)
_BAR_STEPS = 1000
_SECONDS_BETWEEN_UPDATES = 0.1


@dataclass(frozen=True)
class _Ended:
    result: object = None
    error: str = ""


def _work(start: Callable[[], Steps[Any]], control: Control) -> Generator[Progress, None, _Ended]:
    """Errors are returned, because napari's workers drop a RuntimeError, which is what torch raises."""
    keep_triton_from_mesa()
    try:
        with in_the_background():
            return _Ended((yield from control.steer(thinned(start(), _SECONDS_BETWEEN_UPDATES))))
    except Exception as error:
        return _Ended(error=describe_failure(error))


def describe_failure(error: Exception) -> str:
    if isinstance(error, MvhError):
        return str(error)
    if isinstance(error, ImportError | OSError):
        try:
            require_torch()
        except MvhError as cause:
            return str(cause)
    _log.error("A background task failed", exc_info=error)
    return f"Something unexpected went wrong ({type(error).__name__}: {error})."


class Job(QWidget):
    busy_changed = Signal(bool)
    progressed = Signal(object)
    failed = Signal(str)

    def __init__(self, when_cancelled: str = "Cancelled. The work so far is kept for the next run.") -> None:
        super().__init__()
        self._when_cancelled = when_cancelled
        self.control: Control | None = None
        self.bar = QProgressBar()
        self.cancel_button = button("Cancel", self.cancel)
        self.status, self.error = Text(style="quiet"), Text(style="error")
        self._meter = row(self.bar, self.cancel_button, stretch=0)
        stack(self, self._meter, self.status, self.error)
        self._meter.hide()
        self._time_left = TimeLeft()

    @property
    def busy(self) -> bool:
        return self.control is not None

    def start(self, start: Callable[[], Steps[Any]], on_done: Callable[[Any], object]) -> None:
        """`start` runs on the worker's thread, so that it may import torch there. `on_done` runs on this one."""
        self.cancel()
        self.control = control = Control()
        self._time_left = TimeLeft()
        self.error.say("")
        self._show(control, Progress("Starting"))
        self._meter.show()
        worker = GeneratorWorker(_work, start, control)
        worker.yielded.connect(lambda progress: self._show(control, progress))
        worker.returned.connect(lambda ended: self._end(control, ended, on_done))
        # Closing the panel or napari must stop the work too: napari waits for its workers.
        self.destroyed.connect(lambda *_: control.cancel())
        application: object = QApplication.instance()
        if isinstance(application, QApplication):
            application.lastWindowClosed.connect(lambda: control.cancel())
        self.busy_changed.emit(True)
        worker.start()

    def cancel(self) -> None:
        """The panel is free at once. The thread ends at its next step, and whatever it still sends is dropped."""
        if self.control is not None:
            self.control.cancel()
            self._rest(self._when_cancelled)

    def clear(self) -> None:
        self.status.say("")
        self.error.say("")

    def _rest(self, status: str) -> None:
        self.control = None
        self._meter.hide()
        self.status.say(status)
        self.busy_changed.emit(False)

    def _show(self, control: Control, progress: Progress) -> None:
        if control.cancelled:
            return
        seconds = self._time_left.seconds(progress)
        self.status.say(progress.text + ("…" if seconds is None else f": {duration(seconds)} left"))
        self.bar.setRange(0, _BAR_STEPS if progress.total else 0)
        self.bar.setValue(round(_BAR_STEPS * progress.done / progress.total) if progress.total else 0)
        self.progressed.emit(progress)

    def _end(self, control: Control, ended: _Ended, on_done: Callable[[Any], object]) -> None:
        if control.cancelled:
            return
        self._rest("")
        if ended.error:
            self.error.say(ended.error)
            self.failed.emit(ended.error)
        else:
            on_done(ended.result)
