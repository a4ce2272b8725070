"""Spreadsheets and delimited text as rows of text. No cell is ever turned into a number."""

import csv
import datetime
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import chardet

from napari_mvh.errors import CohortError
from napari_mvh.files import read_at_most

_MAX_MEGABYTES = 50
_MAX_UNPACKED_BYTES = 300 << 20
_MAX_LINES, _MAX_CELLS = 1_100_000, 20_000_000
_SEPARATORS = "\t;,|"
# Among all encodings, a short table is taken for a rare one.
_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "gb18030",
    "cp932",
    "cp1251",
]
_HEADER_WITHIN_ROWS = 30

Rows = list[list[str]]


@dataclass(frozen=True)
class Table:
    """A table's header and rows, as text."""

    path: Path
    header: list[str]
    rows: dict[int, list[str]]
    """The rows under the header, by the number that a spreadsheet shows. Each is as long as the header."""
    top_rows: dict[int, list[str]]
    """The header and all above it, likewise, for a reader that knows a table with no header when it sees one."""

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that there is, whatever its case and punctuation."""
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
        return ", ".join(filter(None, self.header))


def column_key(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def tidy(text: str) -> str:
    """The text without the invisible differences that typing and pasting leave."""
    return " ".join(re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split())


def read_table(path: Path, expected: Sequence[str] = ()) -> Table:
    """Read a workbook or delimited text.

    `expected` holds likely column names, which tell the header from a title above it.
    """
    content = read_content(path)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise CohortError("is an old or password-protected Excel file. Save it as .xlsx or CSV.", path)
    readings = _sheets(content, path) if content.startswith(b"PK\x03\x04") else _splits(content, path)
    keys = set(map(column_key, expected))
    candidates = [(_header_fit(rows, index, keys), rows, index) for rows in readings for index in _top_rows(rows)]
    if not candidates:
        raise CohortError("is empty.", path)
    _, rows, header_index = max(candidates, key=lambda candidate: candidate[0])  # among equals, the first
    header = rows[header_index]
    body = {}
    _require_few_cells(len(header) * len(rows), path)
    for number, row in enumerate(rows[header_index + 1 :], header_index + 2):
        if any(row[len(header) :]):
            raise CohortError(f"row {number} has more cells than the header. Quote text that holds a separator.", path)
        if any(row) and row != header:
            body[number] = (row + [""] * len(header))[: len(header)]
    return Table(path, header, body, dict(enumerate(rows[: header_index + 1], 1)))


def read_content(path: Path) -> bytes:
    return read_at_most(path, _MAX_MEGABYTES, CohortError, "Delete unused rows and columns.")


def _top_rows(rows: Rows) -> list[int]:
    return [index for index, row in enumerate(rows) if any(row)][:_HEADER_WITHIN_ROWS]


def _header_fit(rows: Rows, index: int, expected: set[str]) -> tuple[bool, bool, int, int]:
    """How much a row looks like the header, which has expected names and is as wide as the rows under it."""
    row = rows[index]
    widths = Counter(len(below) for below in rows[index + 1 : index + 200] if any(below))
    several = sum(map(bool, row)) > 1
    named = min(2, sum(column_key(cell) in expected for cell in row))
    as_wide = bool(widths) and widths.most_common(1)[0][0] == len(row)
    return several, bool(named), named, as_wide


def decode_text(content: bytes, path: Path) -> str:
    """A text file's content as text, in whichever encoding a spreadsheet or an editor saved it."""
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, no_match_encoding=None)
    try:
        return content.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError as error:
        advice = "Save it as .xlsx, or as CSV in UTF-8."
        raise CohortError(f"is not a text table in a known encoding. {advice}", path) from error


def _splits(content: bytes, path: Path) -> list[Rows]:
    """The text as each likely separator divides it."""
    text = decode_text(content, path)
    lines_count = max(text.count("\r"), text.count("\n"))
    if lines_count > _MAX_LINES:
        raise CohortError(f"has {lines_count:,} lines, and the limit is {_MAX_LINES:,}.", path)
    readings = []
    for separator in _SEPARATORS:
        try:
            # An unclosed quote swallows the rest of the file, and then this extra last line too.
            *lines, last = csv.reader(
                io.StringIO(f"{text}\nend", newline=""), delimiter=separator, skipinitialspace=True
            )
            if last != ["end"]:
                raise csv.Error(f"row {len(lines) + 1} never ends")
            readings.append([[tidy(cell) for cell in line] for line in lines])
        except csv.Error as error:
            raise CohortError(f"cannot be read as a table ({error}). Look for an unclosed quote.", path) from error
    return readings


def _sheets(content: bytes, path: Path) -> list[Rows]:
    """The visible sheets of a workbook."""
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which don't affect values
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                    raise CohortError(f"unpacks to more than the {_MAX_UNPACKED_BYTES >> 20} MB allowed.", path)
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets: list[Rows] = []
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs record a wrong size
                rows: Rows = []
                sheets.append(rows)
                width = 1
                for row in sheet.iter_rows():
                    rows.append([_shown(cell.value, cell.number_format) for cell in row])
                    while rows[-1] and not rows[-1][-1]:  # cells that only have a colour or a border
                        rows[-1].pop()
                    width = max(width, len(rows[-1]))
                    _require_few_cells(len(rows) * width, path)
    except CohortError:
        raise
    except Exception as error:  # the zip and XML layers each raise their own kinds
        raise CohortError(f"is not a readable .xlsx file ({error}). Save it again, or as CSV.", path) from error
    widths = [max(map(len, rows), default=0) for rows in sheets]
    return [[row + [""] * (width - len(row)) for row in rows] for rows, width in zip(sheets, widths, strict=True)]


def _require_few_cells(count: int, path: Path) -> None:
    if count > _MAX_CELLS:
        raise CohortError(f"spans more than the {_MAX_CELLS:,} cells allowed. Delete stray or unused columns.", path)


def _shown(value: object, number_format: str | None) -> str:
    """A cell as the spreadsheet shows it: 7 in the format 000 is 007."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        digits = len(number_format) if number_format and set(number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else tidy(str(value))
