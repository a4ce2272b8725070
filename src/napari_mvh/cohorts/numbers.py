"""Reads a column of numbers that may have a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

from napari_mvh.cohorts.spelling import plain_signs

_PLAIN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}
"""For each decimal mark, the pattern of a number that uses the other mark as its thousands separator."""
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACE_IN_A_NUMBER = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")


def read_numbers(cells: Iterable[str], *, commas_separate: bool = True) -> tuple[dict[str, float], list[str]]:
    """Return the value of each numeric cell, and a list of the cells, such as 1,234, that stay ambiguous.

    The column's other cells show which mark is the decimal one. Failing that, a comma is taken as decimal only if
    commas do not separate the table's cells.
    """
    texts = {
        cell: _SPACE_IN_A_NUMBER.sub("", plain_signs(cell).lstrip("'").removesuffix("%").strip()) for cell in cells
    }
    values = {}
    marks = set()
    unsure = {cell: text for cell, text in texts.items() if _AMBIGUOUS.fullmatch(text)}
    for cell, text in texts.items():
        if cell not in unsure and (found := _read(text)) is not None:
            values[cell], mark = found
            marks |= {mark} - {""}
    doubtful: list[str] = []
    largest_bare = max((abs(value) for cell, value in values.items() if texts[cell].isdigit()), default=0)
    for mark in ".,":
        own = {cell: float(text.replace(",", ".")) for cell, text in unsure.items() if mark in text}
        # In a column that also holds 734, the cell 1.234 may well mean 1234.
        looks_grouped = 1000 > largest_bare > 10 * max(map(abs, own.values()), default=0)
        if mark in marks or (not marks and not looks_grouped and (mark == "." or not commas_separate)):
            values |= own
        elif marks:
            values |= {cell: float(unsure[cell].replace(mark, "")) for cell in own}
        else:
            doubtful += own
    return values, doubtful


def _read(text: str) -> tuple[float, str] | None:
    """Return the value, and the decimal mark that the text shows or implies."""
    if _PLAIN.fullmatch(text):
        value = float(text.replace(",", "."))
        return (value, "".join(mark for mark in ".," if mark in text)) if math.isfinite(value) else None
    for mark, pattern in _GROUPED.items():
        if pattern.fullmatch(text):
            return float(text.replace("," if mark == "." else ".", "").replace(",", ".")), mark
    return None
