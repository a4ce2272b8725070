"""A drop-down list in which several entries can be ticked."""

from collections.abc import Iterable

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QMenu, QPushButton, QSizePolicy


class SeveralChoices(QPushButton):
    changed = Signal()

    def __init__(self, when_none: str) -> None:
        super().__init__(when_none)
        self._when_none = when_none
        self.entries = QMenu(self)
        self.setMenu(self.entries)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.entries.triggered.connect(self._describe)

    @property
    def chosen(self) -> list[str]:
        return [action.data() for action in self.entries.actions() if action.isChecked()]

    def offer(self, names: Iterable[str]) -> None:
        self.entries.clear()
        for name in names:
            action = self.entries.addAction(_literal(name))
            assert action is not None
            action.setCheckable(True)
            action.setData(name)
        self.setText(self._when_none)

    def _describe(self) -> None:
        self.setText(_literal(", ".join(self.chosen)) or self._when_none)
        self.changed.emit()


def _literal(text: str) -> str:
    """Escape ampersands, which Qt would take as the mark of a shortcut."""
    return text.replace("&", "&&")
