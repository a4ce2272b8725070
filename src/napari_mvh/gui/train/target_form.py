"""The fields of the Train panel that say what to predict."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QDoubleSpinBox, QLineEdit, QWidget

from napari_mvh.cohorts.labels import Labels, choose_negative
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.targets import CENSORED
from napari_mvh.errors import SettingsError
from napari_mvh.gui.widgets.basic import choice
from napari_mvh.gui.widgets.several_choices import SeveralChoices

_KINDS = {
    "automatic": None,
    "classes": "classification",
    "ordered grades": "ordinal",
    "a measurement": "regression",
    "a survival time": "survival",
}


class TargetForm(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.column, self.kind, self.event_column, self.negative = (choice() for _ in range(4))
        self.others = SeveralChoices("nothing else")
        self.order = QLineEdit()
        self.order.setPlaceholderText("automatic, or such as: low, high")
        self.event_value = QLineEdit()
        self.event_value.setPlaceholderText("automatic, or such as: 0")
        self.sensitivity = QDoubleSpinBox()
        self.sensitivity.setRange(0, 0.99)
        self.sensitivity.setSingleStep(0.05)
        self.sensitivity.setSpecialValueText("automatic")
        self.sensitivity.setToolTip("Set the threshold so that this share of the positive slides is found")
        for title, kind in _KINDS.items():
            self.kind.addItem(title, kind)
        for box in (self.column, self.kind, self.event_column):
            box.activated.connect(self.changed)
        for line in (self.order, self.event_value):
            line.editingFinished.connect(self.changed)
        self.others.changed.connect(self.changed)

    @property
    def fields(self) -> dict[str, QWidget]:
        return {
            "Predict": self.column,
            "As": self.kind,
            "Event column": self.event_column,
            "Event value": self.event_value,
            "Order": self.order,
            "Also predict": self.others,
            "Negative label": self.negative,
            "Sensitivity": self.sensitivity,
        }

    def relevance(self) -> dict[QWidget, bool]:
        kind = self.kind.currentData()
        has_classes = self.negative.count() > 0
        return {
            self.event_column: kind == "survival",
            self.event_value: kind == "survival",
            self.order: kind == "ordinal",
            self.negative: has_classes,
            self.sensitivity: has_classes,
        }

    def offer(self, titles: Sequence[str]) -> None:
        for box, first in ((self.column, "automatic"), (self.event_column, "choose: 1 is an event")):
            box.clear()
            box.addItem(first, None)
            for title in titles:
                box.addItem(title, title)
        self.others.offer(titles)

    def design(self) -> dict[str, Any]:
        kind, column = self.kind.currentData(), self.column.currentData()
        if kind != "survival":
            order = self.order.text().strip() if kind == "ordinal" else ""
            return {"task": kind, "target": column, "order": order or None}
        if column is None or self.event_column.currentData() is None:
            raise SettingsError("For survival, choose the column of times under Predict, and the event column.")
        value = self.event_value.text().strip() or None
        return {"task": kind, "time": column, "event": self.event_column.currentData(), "event_value": value}

    def columns(self) -> list[str]:
        """List the columns to predict, other than those of survival."""
        first = self.column.currentData()
        others = [name for name in self.others.chosen if name != first]
        if others and first is None:
            raise SettingsError("To predict several columns, choose the first under Predict.")
        return others if self.kind.currentData() == "survival" or first is None else [first, *others]

    def wanted_sensitivity(self) -> dict[str, float]:
        return {"sensitivity": self.sensitivity.value()} if self.sensitivity.value() and self.negative.count() else {}

    def offer_negatives(self, labels: Labels | None) -> None:
        self.negative.clear()
        if labels is None or labels.kind != "classification":
            return
        classes = sorted({row.label for row in labels.rows if row.label})
        self.negative.addItem("none: tell subtypes apart", "")
        for name in classes:
            self.negative.addItem(name, name)
        self.negative.setCurrentIndex(self.negative.findData(choose_negative(classes, None, labels.path) or ""))


def describe_target(labels: Labels) -> str:
    """Say which kind of target a column was read as, and summarise its values."""
    counts = Counter(row.label for row in labels.rows if row.label and not row.is_label_in_doubt)
    if labels.kind == "survival":
        events = sum(count for label, count in counts.items() if not label.endswith(CENSORED))
        content = f"survival in {counts.total()} rows, {events} of them with an event"
    elif labels.kind == "regression" and counts:
        values = list(map(float, counts))
        content = f"a measurement from {min(values):g} to {max(values):g}, in {counts.total()} rows"
    elif labels.kind == "ordinal":
        content = " < ".join(f"{name} ({counts[name]})" for name in labels.grades)
    else:
        content = first_few(f"{name} ({count})" for name, count in counts.most_common())
    doubts = [row.doubt for row in labels.rows if row.is_label_in_doubt][:1]
    return " ".join([f"{labels.target}: {content}.", *labels.remarks, *labels.notes, *doubts])
