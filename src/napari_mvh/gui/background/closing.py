"""Cleaning up when a widget or the whole window is closed."""

from collections.abc import Callable

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QApplication


def when_closed(owner: QObject, call: Callable[[], object]) -> None:
    """Run `call` when `owner` is destroyed, and when napari's last window closes. `call` must not refer to `owner`."""

    def slot(*_: object) -> None:
        call()

    owner.destroyed.connect(slot)
    application: object = QApplication.instance()
    if isinstance(application, QApplication):
        # This connection also keeps `slot` alive. The garbage collector would clear it before destroying `owner`.
        application.lastWindowClosed.connect(slot)
