"""Short calls that need no progress bar, run one after another off the window's thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_mvh.failures import explain, log_failure, traceback_of


class CallQueue(QObject):
    """A queue of calls. Those that are waiting when napari quits still run, so a last save is not lost."""

    failed = Signal(str)
    _finished = Signal(object, object, int)

    def __init__(self, parent: QObject) -> None:
        super().__init__()
        self.setParent(parent)  # type: ignore[arg-type, unused-ignore]
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="call-queue")
        self._round = 0
        self._finished.connect(self._deliver)

    def submit(self, call: Callable[[], Any], on_done: Callable[[Any], object]) -> None:
        self._pool.submit(self._run, call, on_done, self._round)

    def drop(self) -> None:
        """Skip the calls that have not started, and deliver no result of any earlier one."""
        self._round += 1

    def wait(self) -> None:
        self._pool.submit(lambda: None).result()

    def _run(self, call: Callable[[], Any], on_done: Callable[[Any], object], in_round: int) -> None:
        if in_round != self._round:
            return
        with suppress(RuntimeError):  # Qt may have deleted this object by now
            try:
                result = call()
            except Exception as error:
                log_failure(traceback_of(error))
                self.failed.emit(str(explain(error)))
            else:
                self._finished.emit(on_done, result, in_round)

    def _deliver(self, on_done: Callable[[Any], object], result: object, in_round: int) -> None:
        if in_round == self._round:
            on_done(result)
