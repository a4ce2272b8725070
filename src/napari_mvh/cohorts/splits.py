"""Reads whether a slide is for training, validation or testing, from a column or from CLAM's splits file."""

from pathlib import Path
from typing import Literal

from napari_mvh.cohorts.names import name_key
from napari_mvh.cohorts.spelling import is_ditto, is_placeholder
from napari_mvh.cohorts.tables import Table, read_table
from napari_mvh.errors import CohortError

Part = Literal["train", "val", "test"]

_PARTS: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def part_in(table: Table, number: int, column: int) -> Part | None:
    text = table.rows[number][column]
    if text.casefold() not in _PARTS and (is_ditto(text) or not is_placeholder(text)):
        cause = f"{table.describe_cell(number, column)} has the split '{text}'. Write train, val or test."
        raise CohortError(cause, table.path)
    return _PARTS.get(text.casefold())


def clam_parts(path: Path) -> dict[str, Part]:
    """Read each slide's part of the split, keyed by `name_key`.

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
