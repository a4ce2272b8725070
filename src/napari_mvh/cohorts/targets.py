"""Reads a table's target column as classes, grades, measurements or survival times."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from napari_mvh.cohorts.events import read_events
from napari_mvh.cohorts.grades import is_not_assessed, natural_order
from napari_mvh.cohorts.labels import LabelRow, Labels, TableSettings, read_labels
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.numbers import read_numbers
from napari_mvh.cohorts.odd_numbers import missing_codes, odd_measurements
from napari_mvh.cohorts.spelling import is_ditto, is_missing_value, label_key, labels_meant
from napari_mvh.cohorts.tables import Table
from napari_mvh.errors import CohortError
from napari_mvh.settings import ONE_OR_SEVERAL

TargetKind = Literal["classification", "regression", "ordinal", "survival"]

CENSORED = "+"
"""This mark follows the time in the label of a censored patient."""
_FEW_VALUES = 10
_MOST_CODES = 20
"""Up to this many consecutive whole numbers, starting at 0 or 1, are taken as class codes and not as measurements."""
_NEARLY_ALL = 0.8


class OutcomeSettings(TableSettings):
    time: str | None = None
    """For survival: the column of times to the event, or to the end of follow-up."""
    event: str | None = None
    """For survival: the column that holds 1 for an event, and 0 for none."""
    event_value: str | None = Field(None, coerce_numbers_to_str=True)
    """For survival: the value in that column that means the event, such as 0 or no in a column titled alive."""
    subgroup: Annotated[list[str] | None, ONE_OR_SEVERAL] = None
    """A column, such as sex or scanner, by which the metrics are also broken down. There may be several."""

    @model_validator(mode="after")
    def _check_survival(self) -> Self:
        if bool(self.time) != bool(self.event):
            raise ValueError("survival needs both a time column and an event column")
        return self


def read_target(
    path: Path,
    settings: OutcomeSettings,
    kind: TargetKind | None = None,
    order: Sequence[str] = (),
    fold_column: str | None = None,
) -> Labels:
    """Read a table's rows, with each label in one spelling. Without `kind`, infer it from the column's cells."""
    if kind == "survival":
        settings = settings.model_copy(update={"target": settings.time})
    labels = _with_groups(read_labels(path, settings), settings.subgroup or [], fold_column)
    if kind is None:
        kind, labels = _kind_of(labels)
    if kind in ("classification", "ordinal"):
        labels = _with_codes_in_doubt(labels)
    else:
        labels = _as_numbers(labels, are_times=kind == "survival")
    if kind == "ordinal":
        labels = _as_grades(labels, order)
    if kind == "survival":
        labels = _with_events(labels, labels.table.require(settings.event or "event"), settings.event_value)
    return replace(labels, kind=kind)


def _kind_of(labels: Labels) -> tuple[TargetKind, Labels]:
    cells = {row.label for row in labels.rows if not is_missing_value(row.label)}
    numbers, doubtful = read_numbers(cells)
    values = set(numbers.values())
    if len(numbers) + len(doubtful) < _NEARLY_ALL * len(cells) or len(cells) <= 2:
        note = f"'{labels.target}' is taken as {len(cells)} classes. If it is a measurement, write plain numbers."
        looks_measured = sum(cell.lstrip("<>~ ")[:1].isdigit() for cell in cells) > _FEW_VALUES
        return "classification", replace(labels, notes=labels.notes + [note] * looks_measured)
    count = len(values) + len(doubtful)
    are_codes = count <= _MOST_CODES and values in (set(range(count)), set(range(1, count + 1)))
    if count <= _FEW_VALUES or are_codes:
        remark = f"The {count} numbers in '{labels.target}' are taken as classes. If they are grades or measurements, "
        return "classification", replace(labels, remarks=(f"{remark}choose the task ordinal or regression.",))
    note = (
        f"'{labels.target}' holds {count} different numbers, so it is taken as a measurement, for regression. "
        "If they are the codes of classes, choose the task classification."
    )
    return "regression", replace(labels, notes=[*labels.notes, note])


def _in_doubt(row: LabelRow, table: Table, column: int, cause: str) -> LabelRow:
    doubt = f"{table.describe_cell(row.number, column)} holds '{table.rows[row.number][column]}', {cause}"
    return replace(row, doubt=doubt, is_label_in_doubt=True)


def _with_codes_in_doubt(labels: Labels) -> Labels:
    """Doubt a code for a missing value, such as 999, among numbered classes or grades."""
    cells = [row.label for row in labels.rows]
    odd = missing_codes(cells, read_numbers(set(cells))[0])
    column = labels.table.header.index(labels.target)
    rows = [_in_doubt(row, labels.table, column, odd[row.label]) if row.label in odd else row for row in labels.rows]
    return replace(labels, rows=rows)


def _as_numbers(labels: Labels, *, are_times: bool) -> Labels:
    table = labels.table
    column = table.require(labels.target)
    cells = {row.number: table.rows[row.number][column] for row in labels.rows}
    values, doubtful = read_numbers(cells.values(), commas_separate=table.separator == ",")
    odd = odd_measurements(list(cells.values()), values, are_times=are_times)
    rows = []
    for row in labels.rows:
        cell = cells[row.number]
        if cell in odd:
            row = _in_doubt(row, table, column, odd[cell])
        elif cell in values:
            row = replace(row, label=repr(values[cell]))
        elif cell in doubtful:
            row = _in_doubt(row, table, column, "which may be decimal or thousands. Write as 1234 or 1.2340.")
        elif is_missing_value(cell) or not row.label:
            row = replace(row, label="")
        else:
            row = _in_doubt(row, table, column, "which is not a number. Write a plain number, or empty the cell.")
        rows.append(row)
    notes = [note for note in labels.notes if note not in labels.class_notes]
    if missing := {f"'{cell}'": None for cell in cells.values() if cell and is_missing_value(cell)}:
        notes.append(f"These values of '{labels.target}' were read as missing: {first_few(missing)}.")
    return replace(labels, rows=rows, notes=notes)


def _with_events(labels: Labels, column: int, event_value: str | None) -> Labels:
    table = labels.table
    events = read_events(table, column, event_value)
    rows = []
    for row in labels.rows:
        cell = table.rows[row.number][column]
        if not row.label or row.is_label_in_doubt:
            pass
        elif float(row.label) < 0:
            row = _in_doubt(row, table, table.require(labels.target), "but a time cannot be negative.")
        elif cell in events:
            row = replace(row, label="" if events[cell] is None else row.label + CENSORED * (not events[cell]))
        else:
            row = _in_doubt(row, table, column, "but an event is 1, and none is 0. Otherwise give --event-value.")
        rows.append(row)
    return replace(labels, rows=rows)


def _as_grades(labels: Labels, order: Sequence[str]) -> Labels:
    found = list(dict.fromkeys(row.label for row in labels.rows if row.label and not row.is_label_in_doubt))
    by_key = {label_key(name): name for name in order}
    ungraded = [name for name in found if label_key(name) not in by_key and (is_not_assessed(name) or name == "NA")]
    graded = [name for name in found if name not in ungraded]
    if len(by_key) < len(order):
        raise CohortError(f"cannot be read, because --order names a grade twice: {first_few(order)}.", labels.path)
    if order and (unplaced := [name for name in graded if label_key(name) not in by_key]):
        cause = f"has grades in '{labels.target}' that are not among {', '.join(order)}: {first_few(unplaced)}."
        raise CohortError(f"{cause} Correct them, or empty those cells.", labels.path)
    if (grades := list(order) or natural_order(graded)) is None:
        cause = f"has grades in '{labels.target}' whose order is not clear: {first_few(graded)}."
        raise CohortError(f"{cause} Give it from the lowest up, as in --order low,middle,high.", labels.path)
    spelled = {name: by_key.get(label_key(name), name) for name in graded}
    notes = [note for note in labels.notes if "'NA'" not in note]
    notes += [f"These values were read as no grade: {first_few(ungraded)}."] * bool(ungraded)
    rows = [replace(row, label=spelled.get(row.label, "")) for row in labels.rows]
    return replace(labels, rows=rows, notes=notes, grades=tuple(grades))


def _with_groups(labels: Labels, subgroups: Sequence[str], fold_column: str | None) -> Labels:
    table = labels.table
    columns = list(dict.fromkeys(map(table.require, subgroups)))
    groups = [_subgroups(_values_in(table, column), table) for column in columns]
    folds = _values_in(table, table.require(fold_column)) if fold_column else {}
    rows = [
        replace(row, fold=folds.get(row.number, ""), subgroups=tuple(each[row.number] for each in groups))
        for row in labels.rows
    ]
    return replace(labels, rows=rows, subgroup_titles=tuple(table.header[column] for column in columns))


def _values_in(table: Table, column: int) -> dict[int, str]:
    """Return a column's cells by row, each value in one spelling. A missing value is empty."""
    if dittos := [number for number, row in table.rows.items() if is_ditto(row[column])]:
        raise CohortError(f"{table.describe_cell(dittos[0], column)} holds a ditto mark. Write it out.", table.path)
    meant = labels_meant(row[column] for row in table.rows.values())
    return {number: "" if row[column] == "NA" else meant[row[column]] for number, row in table.rows.items()}


def _subgroups(cells: Mapping[int, str], table: Table) -> Mapping[int, str]:
    """Split a continuous column, such as age, into two groups at its median. Return any other column unchanged."""
    distinct = set(cells.values()) - {""}
    values, _ = read_numbers(distinct, commas_separate=table.separator == ",")
    if len(values) <= _MOST_CODES or len(values) < _NEARLY_ALL * len(distinct):
        return cells
    middle = median(values[cell] for cell in cells.values() if cell in values)
    halves = {cell: f"above {middle:g}" if value > middle else f"{middle:g} or less" for cell, value in values.items()}
    return {number: halves.get(cell, cell) for number, cell in cells.items()}
