"""Binding keyboard shortcuts, and the dialog that lists them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QDialog, QLabel, QWidget

from napari_mvh.gui.widgets.basic import labelled, stack

_NAPARIS = {
    "Space": "Hold to pan while a tool is active",
    "Esc": "Switch off the brush, eraser or ruler",
    "Wheel": "Zoom",
}


class Key(NamedTuple):
    keys: str
    does: str
    action: Callable[[], object]


def bind(keys: Sequence[Key], widget: QWidget) -> None:
    for key in keys:
        shortcut = QShortcut(QKeySequence(key.keys), widget)
        shortcut.setAutoRepeat(False)  # A key that is held down must not accept every ROI unseen.
        shortcut.activated.connect(key.action)


class KeyList(QDialog):
    def __init__(self, keys: Sequence[Key], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Keys")
        native = QKeySequence.SequenceFormat.NativeText
        listed = {QKeySequence(key.keys).toString(native): key.does for key in keys} | _NAPARIS
        stack(self, labelled({name: QLabel(does) for name, does in listed.items()}), margin=12)
