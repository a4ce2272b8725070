"""Small widgets that the panels share."""

import html
from collections.abc import Callable, Sequence
from typing import Any

from magicgui.widgets import Container, create_widget
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_mvh.settings import Settings
from napari_mvh.slides.slide import MAX_MPP

_STYLES = {
    "plain": "",
    "quiet": "font-size: 11px;",
    "heading": "font-size: 16px; font-weight: bold;",
    "warning": "border-left: 3px solid #e69f00; padding-left: 4px; font-size: 11px;",
    "error": "border-left: 3px solid #d55e00; padding-left: 4px;",
}


class Text(QLabel):
    """Wrapped plain text, since names come from users and files. Hidden while empty."""

    def __init__(self, text: str = "", style: str = "plain") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(60)  # a long path must not widen the panel
        self.setStyleSheet(_STYLES[style])
        self.setText(text)
        if not text:
            self.hide()

    def say(self, text: str) -> None:
        self.setText(text)
        self.setVisible(bool(text))


def button(text: str, action: Callable[[], object]) -> QPushButton:
    made = QPushButton(text)
    made.clicked.connect(lambda: action())
    return made


def choice() -> QComboBox:
    """A combo box that its longest entry cannot widen."""
    made = QComboBox()
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    made.setMinimumContentsLength(8)
    return made


def pixel_size_box(when_empty: str) -> QDoubleSpinBox:
    made = QDoubleSpinBox()
    made.setDecimals(4)
    made.setRange(0, MAX_MPP)
    made.setSingleStep(0.05)
    made.setKeyboardTracking(False)
    made.setSpecialValueText(when_empty)
    return made


def delayed(parent: QWidget, action: Callable[[], object], milliseconds: int = 0) -> QTimer:
    """A timer that runs `action` once, however often it is restarted before then."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(action)
    return timer


def row(*widgets: QWidget, stretch: int | None = None) -> QWidget:
    made = QWidget()
    layout = QHBoxLayout(made)
    layout.setContentsMargins(0, 0, 0, 0)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch))
    return made


def stack(parent: QWidget, *widgets: QWidget, margin: int = 0) -> QVBoxLayout:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


class Panel(QScrollArea):
    """A dock widget's column, which scrolls on a small screen."""

    def fill(self, *widgets: QWidget) -> None:
        content = QWidget()
        stack(content, *widgets, margin=6).addStretch(1)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setMinimumWidth(350)


class SettingsForm(QCollapsible):
    """Some fields of a settings class, with its defaults and help."""

    def __init__(self, title: str, kind: type[Settings], names: Sequence[str]) -> None:
        super().__init__(title)
        self.fields = Container(widgets=[_field_widget(kind, name) for name in names])
        self.addWidget(self.fields.native)

    def values(self) -> dict[str, Any]:
        return {name: round(v, 6) if isinstance(v, float) else v for name, v in self.fields.asdict().items()}


def _field_widget(kind: type[Settings], name: str) -> Any:
    field = kind.model_fields[name]
    options: dict[str, Any] = {"tooltip": html.escape(kind.help_for(name))}
    for limit in field.metadata:
        options |= {
            key: getattr(limit, bound) for bound, key in (("ge", "min"), ("le", "max")) if hasattr(limit, bound)
        }
    if field.annotation is float:
        options["step"] = 0.001
    return create_widget(
        field.default, field.annotation, name, label=name.replace("_", " ").capitalize(), options=options
    )
