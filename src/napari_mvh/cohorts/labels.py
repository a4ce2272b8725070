"""Reads each slide's label, patient, site and split from a label table."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from napari_mvh.cohorts import camelyon16
from napari_mvh.cohorts.names import base_name, first_few, name_key
from napari_mvh.cohorts.patient_column import likely_patient_column
from napari_mvh.cohorts.spelling import (
    identifier_key,
    is_ditto,
    is_missing_value,
    is_rounded_number,
    label_key,
    labels_meant,
    spellings_by_key,
)
from napari_mvh.cohorts.splits import Part, clam_parts, part_in
from napari_mvh.cohorts.tables import Table, read_table
from napari_mvh.errors import CohortError
from napari_mvh.settings import Settings

_SLIDE_COLUMNS = ("slide_id", "slide", "slide_name", "filename", "file", "image", "image_id", "wsi", "path")
_VAGUE_SLIDE_COLUMNS = ("sample_id", "sample", "name", "id")
CASE_COLUMNS = ("case_id", "case", "case_no", "case_number", "case_submitter_id")
PATIENT_COLUMNS = (
    *("patient", "patient_id", "patient_no", "patient_number", "patient_name", "pat_id", "pid", "mrn"),
    *("participant_id", *CASE_COLUMNS, "subject", "subject_id"),
)
_LABEL_COLUMNS = ("label", "diagnosis", "target", "class", "category", "subtype", "type")
_SITE_COLUMNS = ("site", "center", "centre", "hospital", "institution")
_LIKELY_COLUMNS = (*_SLIDE_COLUMNS, *_VAGUE_SLIDE_COLUMNS, *PATIENT_COLUMNS, *_LABEL_COLUMNS)
NEGATIVE_LABELS = ("normal", "negative", "benign", "healthy", "neg", "normal tissue", "no tumor", "none")
_TCGA_PATIENT = re.compile(r"tcga-\w\w-\w{4}\b")
_POSITIVE_LABEL = re.compile(r"\+$|(yes|true|pos(itive)?|present|mut(ant|ated)?|high|msi|tumor|malignant)\b")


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
    sheet: str | None = None
    """The sheet of a workbook to read. By default, the one that it opens on."""


@dataclass(frozen=True)
class LabelRow:
    number: int
    slide: str
    label: str
    """The label, which is empty if the table gives none."""
    patient: str
    """The patient. If it is empty, the slide counts as a patient of its own."""
    site: str = ""
    part: Part | None = None
    partly_outlined: bool = False
    """Whether the slide is known to have lesions that its annotations lack."""
    doubt: str = ""
    """An error message about an ambiguous cell in this row. It stops a run only if the row is used."""
    is_label_in_doubt: bool = False
    fold: str = ""
    subgroups: tuple[str, ...] = ()
    """One value for each of `Labels.subgroup_titles`."""

    def __str__(self) -> str:
        return f"row {self.number} ({self.slide})"


@dataclass(frozen=True)
class Labels:
    table: Table
    target: str
    rows: list[LabelRow]
    notes: list[str]
    class_notes: Sequence[str] = ()
    """The entries of `notes` that apply only if the labels are classes."""
    is_camelyon16: bool = False
    kind: str = "classification"
    grades: tuple[str, ...] = ()
    """For an ordinal target: its grades, from the lowest."""
    subgroup_titles: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    """Information for the user. Unlike `notes`, these are not warnings."""

    @property
    def path(self) -> Path:
        return self.table.path


def read_labels(path: Path, settings: TableSettings, *, labelled: bool = True) -> Labels:
    """Read a label table, finding the columns that the settings do not name by their titles.

    If `labelled` is False, the table needs no label column, and each slide's name serves as its label.
    """
    table = read_label_table(path, settings)
    if not labelled or (reference := camelyon16.as_reference(table)) is None:
        return _labels_of(table, settings, labelled=labelled)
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
    patient = _column(table, settings.patient_column, PATIENT_COLUMNS)
    slide = _column(table, settings.slide_column, _SLIDE_COLUMNS) if settings.slide_table is None else patient
    if slide is None:
        slide = table.find(*_VAGUE_SLIDE_COLUMNS, *PATIENT_COLUMNS)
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
    if not settings.patient_column and (patient is None or not any(row[patient] for row in table.rows.values())):
        _refuse_unread_patients(table, {slide, target, split, site}, slide, target if labelled else None)

    rows, notes, class_notes = _rows_of(table, slide, target if labelled else None, patient, site, split)
    notes += class_notes
    if settings.slide_table is not None:
        slide_table = read_label_table(settings.slide_table, settings.model_copy(update={"sheet": None}))
        rows = _join_slides(rows, slide_table, settings, notes)
    barcodes = [_TCGA_PATIENT.match(base_name(row.slide)) for row in rows]
    if rows and all(barcodes) and not any(row.patient for row in rows):
        rows = [replace(row, patient=base_name(row.slide)[:12].upper()) for row in rows]
        notes.append("The table has no patient column, so each patient is taken from the slide's TCGA barcode.")
    if split_file is not None:
        parts = clam_parts(split_file)
        rows = [replace(row, part=parts.get(name_key(row.slide))) for row in rows]
    notes += _spelling_notes((row.patient for row in rows if row.patient), identifier_key, "patient")
    return Labels(table, table.header[target], rows, notes, class_notes)


def _refuse_unread_patients(table: Table, taken: set[int | None], slide: int, target: int | None) -> None:
    """Stop if the table seems to name patients in a column that was not found, since folds would then split them."""
    if (column := likely_patient_column(table, taken, target)) is not None:
        title = table.header[column]
        raise CohortError(
            f"has no column titled 'patient', but '{title}' seems to name the patients. If it does, give "
            f'--patient-column "{title}". If each slide is of another patient, give '
            f'--patient-column "{table.header[slide]}".',
            table.path,
        )


def _rows_of(
    table: Table, slide: int, target: int | None, patient: int | None, site: int | None, split: int | None
) -> tuple[list[LabelRow], list[str], list[str]]:
    """Return the rows that name a slide, the warnings about the rows, and the warnings about their classes.

    Without a `target`, each slide's name serves as its label.
    """

    def named(row: list[str], column: int | None) -> str:
        return "" if column is None or is_missing_value(row[column]) or is_ditto(row[column]) else row[column]

    cells = [] if target is None else [row[target] for row in table.rows.values()]
    meant = labels_meant(cells)
    patient_doubts = _patient_doubts(table, None if patient == slide else patient)
    rows = []
    for number, row in table.rows.items():
        label = row[slide] if target is None else meant[row[target]]
        part = None if split is None else part_in(table, number, split)
        entry = LabelRow(number, row[slide], label, named(row, patient), named(row, site), part)
        if target is not None and is_ditto(row[target]):
            cause = f"{table.describe_cell(number, target)} holds the ditto mark {row[target]}. Write the label out."
            entry = replace(entry, doubt=cause, is_label_in_doubt=True)
        rows.append(replace(entry, doubt=patient_doubts[number]) if number in patient_doubts else entry)

    notes = [f"The sheet '{table.sheet}' of {table.path.name} was read."] if table.sheet else []
    if nameless := [f"row {row.number}" for row in rows if not row.slide]:
        notes.append(f"No slide is named in {first_few(nameless)}.")
    class_notes = []
    if unlabelled := [f"'{cell}'" for cell, label in meant.items() if cell and not label]:
        class_notes.append(f"These values were read as no label: {first_few(unlabelled)}.")
    if "NA" in meant:
        class_notes.append("'NA' is taken as a class. If it means that a slide has no label, empty those cells.")
    class_notes += _spelling_notes((cell for cell in cells if meant[cell]), label_key, "class")
    return [row for row in rows if row.slide], notes, class_notes


def listing_of(slides: Sequence[str], folder: Path) -> Labels:
    """Make labels for a folder that has no table, in which each slide's name serves as its label."""
    rows = [LabelRow(number, slide, slide, "") for number, slide in enumerate(slides, 1)]
    return Labels(Table(folder, ["slide"], {row.number: [row.slide] for row in rows}, {}), "slide", rows, [])


def column_titles(path: Path, sheet: str | None = None) -> list[str]:
    table = read_label_table(path, TableSettings(sheet=sheet))
    return list(filter(None, (camelyon16.as_reference(table) or table).header))


def choose_negative(classes: list[str], wanted: str | None, path: Path) -> str | None:
    """Choose the class that means "nothing found". An empty `wanted` means that there is none."""
    by_key = {label_key(name): name for name in classes}
    if wanted is None:
        return next((by_key[key] for key in NEGATIVE_LABELS if key in by_key), None)
    key = label_key(wanted)
    if key and key not in by_key:
        raise CohortError(f"has no label '{wanted}' to take as negative. Its labels are: {first_few(classes)}.", path)
    return by_key.get(key)


def choose_positive(classes: list[str], wanted: str | None, path: Path) -> str | None:
    """Choose the class that sensitivity refers to. Of two, the default is one such as "yes", or else the last."""
    by_key = {label_key(name): name for name in classes}
    if wanted and label_key(wanted) not in by_key:
        raise CohortError(f"has no label '{wanted}' to take as positive. Its labels are: {first_few(classes)}.", path)
    if wanted or len(classes) != 2:
        return by_key.get(label_key(wanted or ""))
    likely = [name for key, name in by_key.items() if _POSITIVE_LABEL.match(key)]
    return likely[0] if len(likely) == 1 else classes[-1]


def read_label_table(path: Path, settings: TableSettings) -> Table:
    named = (settings.target, settings.slide_column, settings.patient_column)
    return read_table(path, [*_LIKELY_COLUMNS, *filter(None, named)], settings.sheet)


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


def _patient_doubts(table: Table, column: int | None) -> dict[int, str]:
    """Return an error message for each row whose patient is unclear. A column with no patients at all gives none."""
    if column is None or all(is_missing_value(row[column]) for row in table.rows.values()):
        return {}
    doubts = {}
    for number, row in table.rows.items():
        if is_rounded_number(text := row[column]):
            cause = f"holds {text}, a number that a spreadsheet has rounded. Enter it again as text."
        elif is_missing_value(text) or is_ditto(text):
            cause = f"holds '{text}'" if text else "is blank"
            cause += ", so this slide could be of any patient. Name the patient in every row."
        else:
            continue
        doubts[number] = f"{table.describe_cell(number, column)} {cause}"
    return doubts


def _spelling_notes(cells: Iterable[str], key: Callable[[str], str], kind: str) -> list[str]:
    """Report the spellings that were merged, if they differ in more than letter case."""
    groups = spellings_by_key(cells, key).values()
    merged = [" = ".join(group) for group in groups if len({text.casefold() for text in group}) > 1]
    return [f"These spellings were read as one {kind}: {first_few(merged, 6)}."] if merged else []


def _join_slides(patients: list[LabelRow], table: Table, settings: TableSettings, notes: list[str]) -> list[LabelRow]:
    """Expand each patient's row into a row for each of their slides in the second table. Warnings go into `notes`."""
    patient = _column(table, settings.patient_column, PATIENT_COLUMNS)
    slide = _column(table, settings.slide_column, _SLIDE_COLUMNS)
    if patient is None or slide is None:
        raise CohortError(f"needs the columns PATIENT and FILENAME, but has: {table.describe_columns()}.", table.path)
    for number, doubt in _patient_doubts(table, patient).items():
        if table.rows[number][slide]:
            raise CohortError(doubt, table.path)
    # This join assigns labels, so a loose spelling is accepted only if it matches exactly one patient.
    spelled = {row.slide.casefold() for row in patients}
    by_key = spellings_by_key(spelled, identifier_key)
    slides_of: dict[str, list[str]] = {}
    for row in table.rows.values():
        name = row[patient].casefold()
        owners = [name] if name in spelled else by_key.get(identifier_key(row[patient]), [])
        if len(owners) == 1 and row[slide]:
            slides_of.setdefault(owners[0], []).append(row[slide])
    if alone := [row for row in patients if row.slide.casefold() not in slides_of]:
        notes.append(f"{len(alone)} patients have no slide in {table.path.name}: {first_few(alone)}.")
    return [
        replace(row, slide=name, patient=row.slide)
        for row in patients
        for name in slides_of.get(row.slide.casefold(), [])
    ]
