"""Running one job at a time in the background, and showing its progress, its time left and a Cancel button."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

from napari.qt.threading import GeneratorWorker
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QApplication, QProgressBar, QWidget

from napari_mvh.errors import CancelledError
from napari_mvh.failures import explain, log_failure, traceback_of
from napari_mvh.gui.background.child_process import ChildProcess
from napari_mvh.gui.background.closing import when_closed
from napari_mvh.gui.widgets.basic import Text, button, row, stack
from napari_mvh.progress import Control, Event, Progress, Steps, TimeLeft, throttled
from napari_mvh.results.wording import duration
from napari_mvh.workers.messages import Preload

_BAR_STEPS = 1000
_SECONDS_BETWEEN_UPDATES = 1.0
"""Each update repaints the whole window, which takes 30 ms without a graphics card. For the same reason, a stage
with no total shows the elapsed time instead of Qt's busy animation."""


@dataclass(frozen=True)
class _Ended:
    result: object = None
    error: str = ""
    details: str = ""


def _work(start: Callable[[], Steps[Any]], control: Control) -> Generator[Event, None, _Ended]:
    """Run the job on the background thread. Errors are returned, because napari's threads drop a RuntimeError."""
    try:
        return _Ended((yield from control.steer(throttled(start(), _SECONDS_BETWEEN_UPDATES))))
    except CancelledError as error:
        return _Ended(error=str(error))
    except Exception as error:
        return _Ended(error=str(explain(error)), details=log_failure(traceback_of(error)))


class JobView(QWidget):
    """Runs a job on a thread, or in a worker that a thread drives, and shows its progress."""

    busy_changed = Signal(bool)
    reported = Signal(object)
    """Emitted with each `Event` of the job."""
    failed = Signal(str)

    def __init__(self, when_cancelled: str = "Cancelled. The work so far is kept for the next run.") -> None:
        super().__init__()
        self._when_cancelled = when_cancelled
        self.control: Control | None = None
        self.bar = QProgressBar()
        self.bar.setRange(0, _BAR_STEPS)
        self.cancel_button = button("Cancel", self.cancel)
        self.status = Text(style="quiet")
        self.error = Text(style="error")
        self.details_button = button("Copy the details", self._copy_details, "Copy what a bug report needs.")
        self._details = ""
        self._progress_row = row(self.bar, self.cancel_button, stretch=0)
        stack(self, self._progress_row, self.status, self.error, self.details_button)
        self._progress_row.hide()
        self.details_button.hide()
        self._time_left = TimeLeft()
        self._started_at = 0.0
        self._child = ChildProcess()
        when_closed(self, self._child.release)

    @property
    def busy(self) -> bool:
        return self.control is not None

    def start(self, start: Callable[[], Steps[Any]], on_done: Callable[[Any], object]) -> None:
        """Run a job that needs no torch. `start` runs on a background thread, and `on_done` on the main thread."""
        self.cancel()
        control = Control()
        self.control = control
        self._time_left = TimeLeft()
        self._started_at = time.monotonic()
        self.clear()
        self._show(control, Progress("Starting"))
        self._progress_row.show()
        thread = GeneratorWorker(_work, start, control)
        thread.yielded.connect(lambda event: self._show(control, event))
        thread.returned.connect(lambda ended: self._end(control, ended, on_done))
        when_closed(self, control.cancel)  # napari cannot quit while the thread runs.
        self.busy_changed.emit(True)
        thread.start()

    def start_in_child(
        self, job: Callable[..., Steps[Any]], on_done: Callable[[Any], object], *, resident: type | None = None
    ) -> None:
        """Run a picklable job in the worker. With `resident`, the worker and its instance of that class are kept."""
        self.start(partial(self._child.run, job, resident), on_done)

    def preload(self, request: Preload) -> None:
        """Start the worker ahead of the next job."""
        if not self.busy:
            self._child.preload(request)

    def cancel(self) -> None:
        """Free the panel at once. The job ends at its next step, and its remaining events are dropped."""
        if self.control is not None:
            self.control.cancel()
            self._become_idle(self._when_cancelled)

    def release(self) -> None:
        """Cancel the job, and end the worker."""
        self.cancel()
        self._child.release()

    def clear(self) -> None:
        self.status.say("")
        self.error.say("")
        self.details_button.hide()

    def _copy_details(self) -> None:
        clipboard = QApplication.clipboard()
        if clipboard is not None:
            clipboard.setText(self._details)
            self.status.say("The details are copied. They may name your files, so read them before you send them.")

    def _become_idle(self, status: str) -> None:
        self.control = None
        self._progress_row.hide()
        self.status.say(status)
        self.busy_changed.emit(False)

    def _show(self, control: Control, event: Event) -> None:
        if control.cancelled:
            return
        if isinstance(event, Progress):
            self._show_progress(event)
        self.reported.emit(event)

    def _show_progress(self, progress: Progress) -> None:
        seconds = self._time_left.seconds(progress)
        self.status.say(progress.text + ("…" if seconds is None else f": {duration(seconds)} left"))
        self.bar.setUpdatesEnabled(False)  # Otherwise Qt would paint the bar and its text separately.
        self.bar.setFormat("%p%" if progress.total else f"{duration(time.monotonic() - self._started_at)} so far")
        self.bar.setValue(round(_BAR_STEPS * progress.done / progress.total) if progress.total else 0)
        self.bar.setUpdatesEnabled(True)

    def _end(self, control: Control, ended: _Ended, on_done: Callable[[Any], object]) -> None:
        if control.cancelled:
            return
        self._become_idle("")
        if ended.error:
            self.error.say(ended.error)
            self._details = ended.details
            self.details_button.setVisible(bool(ended.details))
            self.failed.emit(ended.error)
        else:
            on_done(ended.result)
