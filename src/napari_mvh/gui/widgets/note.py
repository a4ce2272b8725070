"""A one-line text field that saves a reviewer's text as it is typed."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QComboBox, QLineEdit

from napari_mvh.gui.widgets.basic import Delayed, choice
from napari_mvh.regions.formats.reading import plain_text

_PAUSE_MS = 700


class Note(QObject):
    """Saves after a pause in typing, and always to the slide, ROI or case (the subject) that it was typed for."""

    def __init__(self, hint: str, *, with_choices: bool = False) -> None:
        super().__init__()
        self.widget: QComboBox | QLineEdit = choice(editable=True) if with_choices else QLineEdit()
        self.setParent(self.widget)  # type: ignore[arg-type, unused-ignore]
        line = self.widget.lineEdit() if isinstance(self.widget, QComboBox) else self.widget
        assert line is not None
        self.line = line
        self._subject: object = None
        self._save: Callable[[str], object] = lambda _: None
        self._pause = Delayed(self, self._commit, _PAUSE_MS)
        line.setPlaceholderText(hint)
        line.textEdited.connect(self._pause.restart)
        line.editingFinished.connect(self.flush)
        line.returnPressed.connect(self._leave)
        if isinstance(self.widget, QComboBox):
            self.widget.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
            self.widget.setCompleter(None)  # Otherwise "pN1" would be completed to "pN1mi".
            self.widget.activated.connect(self._commit)

    @property
    def text(self) -> str:
        return plain_text(self.line.text()).strip()

    def present(self, subject: object, text: str, save: Callable[[str], object], choices: Sequence[str] = ()) -> None:
        """Show a subject's text, unless the user is typing for that same subject. None disables the field."""
        is_same = subject == self._subject
        if not is_same:
            self.flush()
        self._subject = subject
        self._save = save
        self.widget.setEnabled(subject is not None)
        if is_same and (self._pause.isActive() or self.line.hasFocus()):
            return
        box = self.widget
        if isinstance(box, QComboBox) and [box.itemText(index) for index in range(box.count())] != list(choices):
            box.clear()
            box.addItems(choices)
        if self.line.text() != text:
            self.line.setText(text)
            self.line.setCursorPosition(0)

    def flush(self) -> None:
        if self._pause.isActive():
            self._commit()

    def _leave(self) -> None:
        """Give up the focus, because the review's keys work only outside a text field."""
        self.widget.clearFocus()

    def _commit(self) -> None:
        self._pause.stop()
        self._save(self.text)
