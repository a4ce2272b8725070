"""The part of the Train panel that says what to learn from."""

from pathlib import Path
from typing import Any

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit
from qtpy.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QSpinBox, QWidget

from napari_mvh.cohorts.labels import Labels, column_titles
from napari_mvh.errors import MvhError, SettingsError
from napari_mvh.gui.train.target_form import TargetForm, describe_target
from napari_mvh.gui.widgets.basic import Text, choice, labelled, pixel_size_box, row, stack
from napari_mvh.gui.widgets.several_choices import SeveralChoices
from napari_mvh.training.settings import StudySettings
from napari_mvh.workflows.study.inputs.targets import read_each_target

TABLE_FILES = "*.csv *.tsv *.txt *.xlsx"


def chosen_path(field: FileEdit) -> Path | None:
    """Return the path in a field, or None if it is empty. The field's own value would then be the current folder."""
    return Path(field.line_edit.value).expanduser() if field.line_edit.value.strip() else None


class CohortForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.slides, self.annotations, self.out = (FileEdit(mode=FileDialogMode.EXISTING_DIRECTORY) for _ in range(3))
        self.table, self.slide_table = (FileEdit(filter=TABLE_FILES) for _ in range(2))
        self.slide_column, self.patient_column, self.split = (choice() for _ in range(3))
        self.target = TargetForm()
        self.subgroups = SeveralChoices("by site only")
        self.patient_bags = QCheckBox("join each patient's slides")
        self.folds = QSpinBox()
        self.by_site = QCheckBox("by site")
        self.folds.setRange(1, 20)
        self.folds.setSpecialValueText("automatic")
        self.mpp_box = pixel_size_box("as each slide states")
        self.name = QLineEdit("my-model")
        self.lesion_classes = QLineEdit()
        self.lesion_classes.setPlaceholderText("automatic, or such as: Tumor, DCIS")
        self.lymph_nodes = QCheckBox("axillary nodes, by AJCC's rules")
        self.summary = Text(style="quiet")
        self.annotations.line_edit.native.setPlaceholderText("optional: a file for each slide")
        self.table.line_edit.native.setPlaceholderText("none: map the outlines' classes")
        self.slide_table.line_edit.native.setPlaceholderText("optional: each patient's slides")
        fields = {
            "Slides": self.slides.native,
            "Table": self.table.native,
            "Slide table": self.slide_table.native,
            "Slide column": self.slide_column,
            "Patient column": self.patient_column,
            "Bags": self.patient_bags,
            **self.target.fields,
            "Held out": self.split,
            "Folds": row(self.folds, self.by_site, stretch=0),
            "Subgroups": self.subgroups,
            "Outlines": self.annotations.native,
            "Lesion classes": self.lesion_classes,
            "Stage cases as": self.lymph_nodes,
            "Pixel size (µm)": self.mpp_box,
            "Model name": self.name,
            "Save into": self.out.native,
        }
        self._rows = labelled(fields)
        stack(self, self._rows, self.summary)
        self.table.changed.connect(self._offer_columns)
        self.slide_table.changed.connect(self._offer_labels)
        for column in (self.slide_column, self.patient_column):
            column.activated.connect(self._offer_labels)
        self.target.changed.connect(self._offer_labels)
        self._show_what_applies()

    @property
    def mpp(self) -> float | None:
        return self.mpp_box.value() or None

    def request(self) -> tuple[Path, dict[str, Any]]:
        """Return the folder of slides, and the rest of the form under the names of the flags of `train`."""
        slides = chosen_path(self.slides)
        table = chosen_path(self.table)
        out = chosen_path(self.out)
        if slides is None or out is None or (table is None and chosen_path(self.annotations) is None):
            raise SettingsError("Choose the folder of slides, the table or the outlines, and a folder to save into.")
        held_out = self.split.currentData() or {}
        negative = self.target.negative.currentData()
        design = StudySettings(
            **self._columns(),
            **held_out,
            # The choice "none" applies to the first column only. With other columns, each keeps its default.
            negative=negative or (None if self.target.others.chosen else negative),
            folds=None if held_out or self.folds.value() == 1 else self.folds.value(),
            by_site=not held_out and self.by_site.isChecked(),
            patient_bags=self.patient_bags.isChecked(),
            subgroup=self.subgroups.chosen or None,
            annotations=chosen_path(self.annotations),
            lesion_classes=self.lesion_classes.text().strip() or None,
            name=self.name.text().strip() or None,
        )
        inputs = {"labels": table, "out": out, "target": self.target.columns()}
        return slides, design.model_dump() | inputs | {"lymph_nodes": self.lymph_nodes.isChecked()}

    def _columns(self) -> dict[str, Any]:
        return self.target.design() | {
            "slide_column": self.slide_column.currentData(),
            "patient_column": self.patient_column.currentData(),
            "slide_table": chosen_path(self.slide_table),
        }

    def _offer_columns(self) -> None:
        table = chosen_path(self.table)
        try:
            titles = column_titles(table) if table is not None and table.is_file() else []
        except MvhError:
            titles = []  # The summary shows the error.
        for box in (self.slide_column, self.patient_column):
            box.clear()
            box.addItem("automatic", None)
            for title in titles:
                box.addItem(title, title)
        self.split.clear()
        self.split.addItem("each fold in turn", None)
        for setting, wording in (("split", "as the column {} says"), ("fold_column", "each fold of the column {}")):
            for title in titles:
                self.split.addItem(wording.format(title), {setting: title})
        self.target.offer(titles)
        self.subgroups.offer(titles)
        self._offer_labels()

    def _offer_labels(self) -> None:
        found: list[Labels] = []
        summary = ""
        if (table := chosen_path(self.table)) is not None:
            try:
                found = [
                    own for own, _ in read_each_target(table, StudySettings(**self._columns()), self.target.columns())
                ]
                summary = "\n".join(map(describe_target, found))
            except MvhError as error:
                summary = str(error)
        self.summary.say(summary)
        self.target.offer_negatives(next((labels for labels in found if labels.kind == "classification"), None))
        self._show_what_applies()

    def _show_what_applies(self) -> None:
        layout = self._rows.layout()
        assert isinstance(layout, QFormLayout)
        for field, applies in self.target.relevance().items():
            label = layout.labelForField(field)
            assert label is not None
            label.setVisible(applies)
            field.setVisible(applies)
