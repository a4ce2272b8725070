"""The fields of a synopsis that only the reviewer can know."""

from collections.abc import Callable, Sequence
from functools import partial

from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QDoubleSpinBox, QWidget
from superqt.utils import signals_blocked

from napari_mvh.gui.widgets.basic import choice, labelled, row, stack
from napari_mvh.gui.widgets.note import Note
from napari_mvh.results.cases.particulars import MAX_EXTENSION_MM, Extension, Procedure, Side, Timing
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.cases.synopsis import NOT_SPECIFIED

_MOST_SENTINEL_NODES = 20
_POPUP_MARGIN_PX = 48
_IDENTIFIER_TIP = "Optional. It is printed in the report, and kept in your own user folder, never with the results."


class ParticularsForm(QWidget):
    def __init__(self, save: Callable[..., object]) -> None:
        """`save` takes a case's name, and fields of its record."""
        super().__init__()
        self._save = save
        self._case = ""
        self._boxes: dict[str, QComboBox] = {}
        self.procedure = self._choice("procedure", list(Procedure))
        self.side = self._choice("side", list(Side))
        self.sentinel = self._choice("sentinel_nodes", ["all", *range(_MOST_SENTINEL_NODES + 1)])
        self.sentinel.setToolTip("How many of the examined nodes are sentinel nodes.")
        self.timing = self._choice("timing", list(Timing))
        self.extension = self._choice("extension", list(Extension))
        self.extension.setToolTip("Extranodal extension. Measure it with the ruler, from the capsule outwards.")
        self.extension_size = size = QDoubleSpinBox()
        size.setRange(0, MAX_EXTENSION_MM)
        size.setSuffix(" mm")
        size.setSpecialValueText("size")
        size.setKeyboardTracking(False)
        size.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        size.valueChanged.connect(lambda size_mm: save(self._case, extension_mm=size_mm or None))
        self.accession, self.patient = Note("Optional"), Note("Optional name or ID")
        for note in (self.accession, self.patient):
            note.line.setToolTip(_IDENTIFIER_TIP)
        fields = {
            "Procedure": self.procedure,
            "Sentinel": self.sentinel,
            "Side": self.side,
            "Timing": self.timing,
            "Extranodal": row(self.extension, size, stretch=0),
            "Accession": self.accession.widget,
            "Patient": self.patient.widget,
        }
        stack(self, labelled(fields))

    def present(self, case: Case) -> None:
        if case.name != self._case:
            self.flush()
            self.extension_size.clearFocus()
        self._case, record = case.name, case.record
        for field, box in self._boxes.items():
            value = getattr(record, field)
            box.setCurrentText(NOT_SPECIFIED if value is None else str(value))
        self.extension_size.setEnabled(record.extension == Extension.PRESENT)
        if not self.extension_size.hasFocus():
            with signals_blocked(self.extension_size):
                self.extension_size.setValue(record.extension_mm or 0)
        for field, note in (("accession", self.accession), ("patient", self.patient)):
            note.present(case.name, getattr(record, field), partial(self._save_field, case.name, field))

    def flush(self) -> None:
        self.extension_size.interpretText()
        self.accession.flush()
        self.patient.flush()

    def _choice(self, field: str, values: Sequence[object]) -> QComboBox:
        made = self._boxes[field] = choice(NOT_SPECIFIED, *map(str, values))
        if (popup := made.view()) is not None:
            popup.setMinimumWidth(popup.sizeHintForColumn(0) + _POPUP_MARGIN_PX)
        made.activated.connect(lambda index: self._save_field(self._case, field, (None, *values)[index]))
        return made

    def _save_field(self, case: str, field: str, value: object) -> None:
        self._save(case, **{field: value})
