"""Tidying up when a part of the window goes."""

from collections.abc import Callable

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QApplication


def when_closed(owner: QObject, call: Callable[[], object]) -> None:
    """Call it when `owner` is destroyed, and when napari's last window closes. It must not refer to `owner`."""

    def slot(*_: object) -> None:
        call()

    owner.destroyed.connect(slot)
    application: object = QApplication.instance()
    if isinstance(application, QApplication):
        # This also keeps the slot alive. The garbage collector would empty it before it destroys `owner`.
        application.lastWindowClosed.connect(slot)
