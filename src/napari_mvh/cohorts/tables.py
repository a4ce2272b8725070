"""Reads a table's header and rows from a workbook or delimited text. Cells always stay text."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_mvh.cohorts.delimited import SEPARATORS, DelimitedText
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.workbooks import Sheet, read_sheets, require_few_cells
from napari_mvh.errors import CohortError
from napari_mvh.files import read_at_most
from napari_mvh.text import tidy

_MAX_MEGABYTES = 50
_HEADER_WITHIN_ROWS = 30
_ROWS_UNDER_HEADER = 200
_LISTED_COLUMNS = 40
_FENCE = "```"
"""A Markdown code fence, which may surround a table that was pasted from a chat or a web page."""

Rows = list[list[str]]


@dataclass(frozen=True)
class Table:
    """A table's header and rows, as text."""

    path: Path
    header: list[str]
    rows: dict[int, list[str]]
    """The rows under the header, by the number that a spreadsheet shows. Each is as long as the header."""
    top_rows: dict[int, list[str]]
    """The header and the rows above it, by number. They may be data, if the table has no real header."""
    sheet: str = ""
    """The name of the sheet that was read, if the workbook has several."""
    separator: str = ","

    def find(self, *names: str) -> int | None:
        """Return the column of the first of these names that the header has, ignoring case and punctuation."""
        keys = [column_key(title) for title in self.header]
        for key in map(column_key, names):
            if keys.count(key) > 1:
                raise CohortError(f"has two columns named '{self.header[keys.index(key)]}'. Rename one.", self.path)
            if key in keys:
                return keys.index(key)
        return None

    def require(self, name: str) -> int:
        column = self.find(name)
        if column is None:
            raise CohortError(f"has no column '{name}'. Its columns are: {self.describe_columns()}.", self.path)
        return column

    def describe_columns(self) -> str:
        listed = first_few(filter(None, self.header), _LISTED_COLUMNS)
        return f"{listed} (on the sheet '{self.sheet}')" if self.sheet else listed

    def describe_cell(self, number: int, column: int) -> str:
        return f"cell {_letters(column)}{number} (row {number}, '{self.header[column]}')"


@dataclass(frozen=True, order=True)
class _Header:
    """A row that could be the header. A likelier one compares as greater, and earlier fields matter more."""

    has_several_titles: bool
    expected_titles: int
    is_as_wide_as_the_rows: bool
    index: int = field(compare=False)


def column_key(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def fitted(cells: list[str], width: int) -> list[str]:
    """Cut the cells to `width`, or pad them with empty ones."""
    return (cells + [""] * width)[:width]


def read_content(path: Path) -> bytes:
    return read_at_most(path, _MAX_MEGABYTES, CohortError, "Delete unused rows and columns.")


def read_table(path: Path, expected: Sequence[str] = (), sheet: str | None = None, *, verbatim: bool = False) -> Table:
    """Read a workbook or delimited text.

    `expected` lists likely column names, which distinguish the header from a title above it. Unless `verbatim`,
    invisible characters and repeated spaces are removed from the cells.
    """
    content = read_content(path)
    keys = set(map(column_key, expected))
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise CohortError("is an old or password-protected Excel file. Save it as .xlsx or CSV.", path)
    title, separator = "", ","
    if content.startswith(b"PK\x03\x04"):
        sheets = [each for each in read_sheets(content, path) if any(map(any, each.rows))]
        chosen = _choose_sheet(sheets, keys, sheet, path)
        rows = chosen.rows
        title = chosen.title if len(sheets) > 1 else ""
    else:
        separator, rows = _delimited_rows(DelimitedText(content, path), keys, path)
    clean: Callable[[str], str] = str.strip if verbatim else tidy
    rows = [[] if "".join(row).startswith(_FENCE) else list(map(clean, row)) for row in rows]
    if (found := _find_header(rows, keys)) is None:
        raise CohortError("is empty.", path)
    top = found.index + 1
    return Table(path, rows[found.index], _body(rows, top, path), dict(enumerate(rows[:top], 1)), title, separator)


def _body(rows: Rows, header_number: int, path: Path) -> dict[int, list[str]]:
    header = rows[header_number - 1]
    require_few_cells(len(header) * len(rows), path)
    body = {}
    for number, row in enumerate(rows[header_number:], header_number + 1):
        if any(row[len(header) :]):
            raise CohortError(f"row {number} has more cells than the header. Quote text that holds a separator.", path)
        if any(row) and row != header:
            body[number] = fitted(row, len(header))
    return body


def _delimited_rows(text: DelimitedText, expected: set[str], path: Path) -> tuple[str, Rows]:
    """Return the separator that gives the likeliest header, and the rows as it splits them."""
    samples = {mark: text.first_rows(mark, _HEADER_WITHIN_ROWS + _ROWS_UNDER_HEADER) for mark in SEPARATORS}
    headers = {mark: found for mark, rows in samples.items() if (found := _find_header(rows, expected))}
    separator = max(headers, key=lambda mark: headers[mark], default=",")
    require_few_cells(text.cell_count(separator), path)
    if separator in headers:
        require_few_cells(len(samples[separator][headers[separator].index]) * text.line_count, path)
    return separator, text.rows(separator)


def _choose_sheet(sheets: list[Sheet], expected: set[str], wanted: str | None, path: Path) -> Sheet:
    """Choose the wanted sheet, or else the only one with the expected columns, or else the active one among those."""
    if wanted and (named := [sheet for sheet in sheets if tidy(sheet.title).casefold() == tidy(wanted).casefold()]):
        return named[0]
    if not sheets:
        raise CohortError("is empty.", path)
    titles = ", ".join(sheet.title for sheet in sheets)
    if wanted:
        raise CohortError(f"has no sheet '{wanted}' with cells in it. Its sheets are: {titles}.", path)
    headers = [(sheet, found) for sheet in sheets if (found := _find_header(sheet.rows, expected))]
    likely = [sheet for sheet, found in headers if found.expected_titles and found.has_several_titles]
    likely = likely or [sheet for sheet, found in headers if found.expected_titles] or sheets
    if len(likely) == 1:
        return likely[0]
    if active := [sheet for sheet in likely if sheet.is_active]:
        return active[0]
    raise CohortError(
        f"has several sheets that could be meant: {titles}. Name one with --sheet, or save the file with it open.", path
    )


def _find_header(rows: Rows, expected: set[str]) -> _Header | None:
    """Find the likeliest header: a row that has expected names and is as wide as the rows under it."""
    candidates = []
    for index, row in enumerate(rows):
        if filled := sum(bool(cell.strip()) for cell in row):
            widths = Counter(len(below) for below in rows[index + 1 : index + _ROWS_UNDER_HEADER] if any(below))
            named = min(2, sum(column_key(cell) in expected for cell in row))
            as_wide = bool(widths) and widths.most_common(1)[0][0] == len(row)
            candidates.append(_Header(filled > 1, named, as_wide, index))
        if len(candidates) == _HEADER_WITHIN_ROWS:
            break
    return max(candidates, default=None)


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)
