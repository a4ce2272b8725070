"""Binding keyboard shortcuts, telling them from stray typing, and the dialog that lists them."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QDialog, QLabel, QWidget

from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import labelled, stack

_NAPARIS = {
    "Space": "Hold to pan while a tool is active",
    "Esc": "Put the tool down",
    "Wheel": "Zoom",
}
_SECONDS_WITHIN_A_WORD = 0.6
_SECONDS_AFTER_TYPING = 1.5
_STRAY = "You seem to be typing outside a text box, so these keys changed no finding. Click in the box first."
_UNSEEN = "That key changed nothing. It works while the Findings tab is shown."


class Key(NamedTuple):
    keys: str
    does: str
    action: Callable[[], object]
    changes_findings: bool = False


def bind(keys: Sequence[Key], widget: QWidget) -> None:
    for key in keys:
        shortcut = QShortcut(QKeySequence(key.keys), widget)
        shortcut.setAutoRepeat(False)  # A key that is held down must not accept every ROI unseen.
        shortcut.activated.connect(key.action)


class Shortcuts(QObject):
    """Runs the keys' actions. Text that misses its box must not judge findings, so a word's letters change none."""

    refused = Signal(str)

    def __init__(self, keys: Sequence[Key], panel: QWidget, findings: QWidget, current: CurrentSlide) -> None:
        super().__init__(panel)
        self._findings = findings
        self._current = current
        self._letters = {key.keys.casefold() for key in keys if len(key.keys) == 1}
        self._pressed_at = self._typed_at = -_SECONDS_AFTER_TYPING
        self._before_the_word = current.review
        self._changes_in_the_word = 0
        bind([key._replace(action=partial(self._run, key)) for key in keys], panel)
        current.opened.connect(self._start_a_word)

    def eventFilter(self, _window: Any, event: Any) -> bool:
        """Watch the letters that no text box takes. Qt offers each to the window before it looks for a shortcut."""
        is_letter = event.type() == QEvent.Type.ShortcutOverride and event.text().isalpha()
        if is_letter and not event.modifiers() & ~Qt.KeyboardModifier.ShiftModifier:
            self._on_letter(event.text().casefold())
        return False

    def _on_letter(self, letter: str) -> None:
        now = time.monotonic()
        if now - self._pressed_at > _SECONDS_WITHIN_A_WORD:
            self._start_a_word()
        self._pressed_at = now
        if letter not in self._letters or self._is_typing:
            self._typed_at = now
            if self._changes_in_the_word:
                self._take_back_the_word()

    @property
    def _is_typing(self) -> bool:
        return time.monotonic() - self._typed_at < _SECONDS_AFTER_TYPING

    def _start_a_word(self) -> None:
        self._before_the_word = self._current.review
        self._changes_in_the_word = 0

    def _take_back_the_word(self) -> None:
        for _ in range(self._changes_in_the_word):
            self._current.undo()
        self._current.set(finished=self._before_the_word.finished, remarks=self._before_the_word.remarks)
        self._start_a_word()
        self.refused.emit(_STRAY)

    def _run(self, key: Key) -> None:
        if key.changes_findings and (self._is_typing or not self._findings.isVisible()):
            self.refused.emit(_STRAY if self._is_typing else _UNSEEN)
        elif len(key.keys.removeprefix("Shift+")) > 1:
            key.action()
            self._start_a_word()  # A key such as Ctrl+Enter is in no word, so what came before it was meant.
        elif not self._is_typing:
            before = self._current.review
            key.action()
            self._changes_in_the_word += key.changes_findings and self._current.review is not before
            self._pressed_at = time.monotonic()  # A slow action must not make the next letter seem to come late.


class KeyList(QDialog):
    def __init__(self, keys: Sequence[Key], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Keys")
        native = QKeySequence.SequenceFormat.NativeText
        listed = {QKeySequence(key.keys).toString(native): key.does for key in keys} | _NAPARIS
        stack(self, labelled({name: QLabel(does) for name, does in listed.items()}), margin=12)
