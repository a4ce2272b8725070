"""What a label table says about each slide."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from napari_mvh.cohorts import camelyon16
from napari_mvh.cohorts.names import base_name, first_few, name_key
from napari_mvh.cohorts.tables import Table, read_table
from napari_mvh.errors import CohortError
from napari_mvh.settings import Settings

Part = Literal["train", "val", "test"]

_SLIDE_COLUMNS = ("slide_id", "slide", "slide_name", "filename", "file", "image", "image_id", "wsi", "path")
_VAGUE_SLIDE_COLUMNS = ("sample_id", "sample", "name", "id")
_PATIENT_COLUMNS = ("patient", "patient_id", "case_id", "case", "subject", "subject_id")
_LABEL_COLUMNS = ("label", "diagnosis", "target", "class", "category", "subtype", "type")
_SITE_COLUMNS = ("site", "center", "centre", "hospital", "institution")
_LIKELY_COLUMNS = (*_SLIDE_COLUMNS, *_VAGUE_SLIDE_COLUMNS, *_PATIENT_COLUMNS, *_LABEL_COLUMNS)
_PARTS: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NO_LABEL = ("", "n/a", "#n/a", "nan", "null", "?")
"""What stands in a cell that has no label. Not "None" or "NA", which are real labels in some cohorts."""
NEGATIVE_LABELS = ("normal", "negative", "benign", "healthy", "neg", "normal tissue", "no tumour", "no tumor", "none")


class TableSettings(Settings):
    target: str | None = None
    """The column to predict. By default, the one called label, diagnosis or the like."""
    split: str | None = None
    """A column that holds train, val or test; or CLAM's splits file."""
    slide_table: Path | None = None
    """A second table that lists each patient's slides, as STAMP uses."""
    slide_column: str | None = None
    """The column of slide names, if it is not found by its title."""
    patient_column: str | None = None
    """The column of patients, if it is not found by its title."""
    site_column: str | None = None
    """The column of sites, if it is not found by its title."""


@dataclass(frozen=True)
class LabelRow:
    number: int
    slide: str
    label: str
    """Empty where the table gives none."""
    patient: str
    """Empty where the table gives none; the slide is then taken as a patient of its own."""
    site: str = ""
    part: Part | None = None
    partly_outlined: bool = False
    """The slide is known to have lesions that its annotations lack."""

    def __str__(self) -> str:
        return f"row {self.number} ({self.slide})"


@dataclass(frozen=True)
class Labels:
    path: Path
    target: str
    rows: list[LabelRow]
    notes: list[str]
    is_camelyon16: bool = False


def read_labels(path: Path, settings: TableSettings, *, labelled: bool = True) -> Labels:
    """Read a label table, finding the columns that the settings do not name by their titles.

    Unless `labelled`, the table need have no labels, and each slide's own name stands in for one.
    """
    table = _read(path, settings)
    if not labelled:
        return _labels_of(table, settings, labelled=False)
    if (reference := camelyon16.as_reference(table)) is None:
        return _labels_of(table, settings)
    labels = _labels_of(reference, settings.model_copy(update={"target": settings.target or camelyon16.LABEL_COLUMN}))
    rows = []
    notes = list(labels.notes)
    for row in labels.rows:
        if reason := camelyon16.WITHDRAWN.get(base_name(row.slide)):
            notes.append(f"CAMELYON16's organisers withdrew {row.slide}, since {reason}. It is left out.")
        else:
            rows.append(replace(row, partly_outlined=base_name(row.slide) in camelyon16.PARTLY_OUTLINED))
    return replace(labels, rows=rows, notes=notes, is_camelyon16=True)


def _labels_of(table: Table, settings: TableSettings, *, labelled: bool = True) -> Labels:
    path = table.path
    patient = _column(table, settings.patient_column, _PATIENT_COLUMNS)
    slide = _column(table, settings.slide_column, _SLIDE_COLUMNS) if settings.slide_table is None else patient
    if slide is None:
        slide = table.find(*_VAGUE_SLIDE_COLUMNS, *_PATIENT_COLUMNS)
    if slide is None:
        cause = f"has no column of slide names among: {table.describe_columns()}."
        raise CohortError(f"{cause} Title one 'slide', or name it with --slide-column.", path)
    split = None
    split_file = None
    if settings.split:
        if table.find(settings.split) is None and Path(settings.split).is_file():
            split_file = Path(settings.split)
        else:
            split = table.require(settings.split)
    site = _column(table, settings.site_column, _SITE_COLUMNS)
    target = _target_column(table, settings.target, {slide, patient, split, site}) if labelled else slide

    def cell(row: list[str], column: int | None) -> str:
        return "" if column is None else row[column]

    spelling = _commonest_spellings([row[target] for row in table.rows.values()])
    rows = [
        LabelRow(
            number,
            row[slide],
            spelling[row[target].casefold()],
            cell(row, patient),
            cell(row, site),
            _part(cell(row, split), number, path),
        )
        for number, row in table.rows.items()
    ]
    nameless = [f"row {row.number}" for row in rows if not row.slide]
    notes = [f"No slide is named in {first_few(nameless)}."] if nameless else []
    rows = [row for row in rows if row.slide]
    if settings.slide_table is not None:
        rows = _join_slides(rows, _read(settings.slide_table, settings), settings, notes)
    if split_file is not None:
        parts = _clam_parts(split_file)
        rows = [replace(row, part=parts.get(name_key(row.slide))) for row in rows]
    return Labels(path, table.header[target], rows, notes)


def column_titles(path: Path) -> list[str]:
    table = _read(path, TableSettings())
    return list(filter(None, (camelyon16.as_reference(table) or table).header))


def choose_negative(classes: list[str], wanted: str | None, path: Path) -> str | None:
    """The class that means "nothing found". An empty `wanted` says that there is none."""
    by_key = {name.casefold().replace("_", " "): name for name in classes}
    if wanted is None:
        return next((by_key[key] for key in NEGATIVE_LABELS if key in by_key), None)
    key = wanted.strip().casefold().replace("_", " ")
    if key and key not in by_key:
        raise CohortError(f"has no label '{wanted}' to take as negative. Its labels are: {first_few(classes)}.", path)
    return by_key.get(key)


def _read(path: Path, settings: TableSettings) -> Table:
    named = (settings.target, settings.slide_column, settings.patient_column)
    return read_table(path, [*_LIKELY_COLUMNS, *filter(None, named)])


def _column(table: Table, chosen: str | None, likely: tuple[str, ...]) -> int | None:
    return table.require(chosen) if chosen else table.find(*likely)


def _target_column(table: Table, chosen: str | None, taken: set[int | None]) -> int:
    if chosen:
        return table.require(chosen)
    if (plain := table.find("label")) is not None:
        return plain
    found = [table.find(name) for name in _LABEL_COLUMNS]
    likely = [column for column in found if column is not None]
    candidates = likely or [column for column, title in enumerate(table.header) if title and column not in taken]
    if len(candidates) != 1:
        cause = f"does not make clear which column to predict, among: {table.describe_columns()}."
        raise CohortError(f"{cause} Name it with --target.", table.path)
    return candidates[0]


def _commonest_spellings(labels: list[str]) -> dict[str, str]:
    spellings = dict.fromkeys(_NO_LABEL, "")
    for label, _ in Counter(labels).most_common():
        spellings.setdefault(label.casefold(), label)
    return spellings


def _part(text: str, number: int, path: Path) -> Part | None:
    if text and text.casefold() not in _PARTS:
        raise CohortError(f"row {number} has the split '{text}'. Write train, val or test.", path)
    return _PARTS.get(text.casefold())


def _join_slides(patients: list[LabelRow], table: Table, settings: TableSettings, notes: list[str]) -> list[LabelRow]:
    """Turn rows of patients into a row for each slide that the second table gives them. Adds to `notes`."""
    patient = _column(table, settings.patient_column, _PATIENT_COLUMNS)
    slide = _column(table, settings.slide_column, _SLIDE_COLUMNS)
    if patient is None or slide is None:
        raise CohortError(f"needs the columns PATIENT and FILENAME, but has: {table.describe_columns()}.", table.path)
    slides_of: dict[str, list[str]] = {}
    for row in table.rows.values():
        slides_of.setdefault(row[patient].casefold(), []).append(row[slide])
    if alone := [row for row in patients if row.slide.casefold() not in slides_of]:
        notes.append(f"{len(alone)} patients have no slide in {table.path.name}: {first_few(alone)}.")
    return [
        replace(row, slide=name, patient=row.slide)
        for row in patients
        for name in slides_of.get(row.slide.casefold(), [])
    ]


def _clam_parts(path: Path) -> dict[str, Part]:
    """Read each slide's part from CLAM's splits file.

    CLAM lists slide names under train, val and test; its "bool" form has a row of True and False for each slide.
    """
    table = read_table(path, list(_PARTS))
    parts: dict[str, Part] = {}
    found = [(table.find(title), part) for title, part in _PARTS.items()]
    columns = {column: part for column, part in found if column is not None}
    if "train" not in columns.values():
        raise CohortError(f"needs the columns train, val and test, but has: {table.describe_columns()}.", path)
    for number, row in table.rows.items():
        for column, part in columns.items():
            name = {"true": row[0], "false": ""}.get(row[column].casefold(), row[column])
            if name and parts.setdefault(name_key(name), part) != part:
                raise CohortError(
                    f"row {number} puts {name} in {part}, but it is in {parts[name_key(name)]} too.", path
                )
    return parts
