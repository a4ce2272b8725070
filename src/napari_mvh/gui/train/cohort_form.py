"""The part of the Train panel that says what to learn from."""

from collections import Counter
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit
from qtpy.QtWidgets import QCheckBox, QLineEdit, QSpinBox, QWidget

from napari_mvh.cohorts.labels import TableSettings, choose_negative, column_titles, read_labels
from napari_mvh.cohorts.names import first_few
from napari_mvh.errors import MvhError, SettingsError
from napari_mvh.gui.widgets.basic import Text, choice, labelled, pixel_size_box, row, stack
from napari_mvh.training.settings import StudySettings

TABLE_FILES = "*.csv *.tsv *.txt *.xlsx"


def chosen_path(field: FileEdit) -> Path | None:
    """The path in a field, or None. An empty field reads as the current folder, which is never what was meant."""
    return Path(field.line_edit.value).expanduser() if field.line_edit.value.strip() else None


class CohortForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.slides, self.annotations, self.out = (FileEdit(mode=FileDialogMode.EXISTING_DIRECTORY) for _ in range(3))
        self.table, self.slide_table = (FileEdit(filter=TABLE_FILES) for _ in range(2))
        self.slide_column, self.patient_column, self.target, self.negative, self.split = (choice() for _ in range(5))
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
            "Second table": self.slide_table.native,
            "Slide column": self.slide_column,
            "Patient column": self.patient_column,
            "Predict": self.target,
            "Negative label": self.negative,
            "Held out": self.split,
            "Folds": row(self.folds, self.by_site, stretch=0),
            "Outlines": self.annotations.native,
            "Lesion classes": self.lesion_classes,
            "Stage cases as": self.lymph_nodes,
            "Pixel size (µm)": self.mpp_box,
            "Model name": self.name,
            "Save into": self.out.native,
        }
        stack(self, labelled(fields), self.summary)
        self.table.changed.connect(self._offer_columns)
        self.slide_table.changed.connect(self._offer_labels)
        for column in (self.slide_column, self.patient_column, self.target):
            column.activated.connect(self._offer_labels)

    @property
    def mpp(self) -> float | None:
        return self.mpp_box.value() or None

    def request(self) -> tuple[Path, Path | None, Path, StudySettings]:
        """The slides' folder, the table, the output folder and the study's design."""
        slides = chosen_path(self.slides)
        table = chosen_path(self.table)
        out = chosen_path(self.out)
        if slides is None or out is None or (table is None and chosen_path(self.annotations) is None):
            raise SettingsError("Choose the folder of slides, the table or the outlines, and a folder to save into.")
        split = self.split.currentData()
        design = StudySettings(
            **self._columns().model_dump(exclude={"split"}),
            split=split,
            negative=self.negative.currentData(),
            folds=None if split or self.folds.value() == 1 else self.folds.value(),
            by_site=not split and self.by_site.isChecked(),
            annotations=chosen_path(self.annotations),
            lesion_classes=self.lesion_classes.text().strip() or None,
            name=self.name.text().strip() or None,
        )
        return slides, table, out, design

    def _columns(self) -> TableSettings:
        return TableSettings(
            target=self.target.currentData(),
            slide_column=self.slide_column.currentData(),
            patient_column=self.patient_column.currentData(),
            slide_table=chosen_path(self.slide_table),
        )

    def _offer_columns(self) -> None:
        table = chosen_path(self.table)
        try:
            titles = column_titles(table) if table is not None and table.is_file() else []
        except MvhError:
            titles = []  # the summary says why
        for box in (self.slide_column, self.patient_column, self.target, self.split):
            box.clear()
            box.addItem("each fold in turn" if box is self.split else "automatic", None)
            for title in titles:
                box.addItem(f"as the column {title} says" if box is self.split else title, title)
        self._offer_labels()

    def _offer_labels(self) -> None:
        self.negative.clear()
        if (table := chosen_path(self.table)) is None:
            self.summary.say("")
            return
        try:
            labels = read_labels(table, self._columns())
        except MvhError as error:
            self.summary.say(str(error))
            return
        counts = Counter(entry.label for entry in labels.rows if entry.label)
        self.negative.addItem("none: tell subtypes apart", "")
        for name in sorted(counts):
            self.negative.addItem(name, name)
        self.negative.setCurrentIndex(self.negative.findData(choose_negative(list(counts), None, table) or ""))
        listed = first_few(f"{name} ({count})" for name, count in counts.most_common())
        self.summary.say(" ".join([f"{labels.target}: {listed}.", *labels.notes]))
