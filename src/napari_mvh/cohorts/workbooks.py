"""Reads the sheets of an Excel workbook as rows of text, with each cell as the spreadsheet shows it."""

import datetime
import io
import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_mvh.cohorts.numbers import read_numbers
from napari_mvh.errors import CohortError

MAX_CELLS = 20_000_000
_MAX_STORED_CELLS = 1_000_000
"""openpyxl takes about ten seconds to read this many."""
_MAX_UNPACKED_BYTES = 300 << 20
_MAX_ROWS = 1 << 20
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s[^<>]*ref=[\"']([^\"']+)")
_FILLED_COLUMN = re.compile(rb'<c r="([A-Z]{2,3})\d+"[^<>]*(?<!/)>')


@dataclass(frozen=True)
class Sheet:
    title: str
    rows: list[list[str]]
    """The rows, which are all equally long."""
    is_active: bool
    """Whether the workbook opens on this sheet."""


def require_few_cells(count: int, path: Path) -> None:
    if count > MAX_CELLS:
        raise CohortError(f"spans more than the {MAX_CELLS:,} cells allowed. Delete stray or unused columns.", path)


def read_sheets(content: bytes, path: Path) -> list[Sheet]:
    """Read the visible sheets."""
    import openpyxl

    try:
        # The warnings are about styles and extensions, which don't affect values.
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise CohortError(f"unpacks to more than the {_MAX_UNPACKED_BYTES >> 20} MB allowed.", path)
            if "content.xml" in archive.namelist() or "xl/workbook.bin" in archive.namelist():
                raise CohortError("is a kind of workbook that is not supported. Save it as .xlsx or CSV.", path)
            _require_quick_to_read(archive, path)
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return [
                Sheet(sheet.title, _rows(sheet, archive.read(sheet._worksheet_path), path), sheet is book.active)
                for sheet in book.worksheets
                if sheet.sheet_state == "visible"
            ]
    except CohortError:
        raise
    except Exception as error:  # the zip and XML layers each raise their own kinds
        raise CohortError(f"is not a readable .xlsx file ({error}). Save it again, or as CSV.", path) from error


def _require_quick_to_read(archive: zipfile.ZipFile, path: Path) -> None:
    parts = (archive.read(name) for name in archive.namelist() if name.endswith(".xml"))
    if sum(xml.count(tag) for xml in parts for tag in (b"<c ", b"<c>", b":c r=")) > _MAX_STORED_CELLS:
        cause = f"has more than the {_MAX_STORED_CELLS:,} cells allowed in a workbook."
        raise CohortError(f"{cause} Save the sheet as CSV, or delete unused sheets and columns.", path)


def _rows(sheet: Any, xml: bytes, path: Path) -> list[list[str]]:
    """Read a sheet's rows. Its size and merged cells come from its `xml`, because openpyxl is slow to give them."""
    from openpyxl.utils import column_index_from_string, range_boundaries

    width = max((column_index_from_string(name.decode()) for name in set(_FILLED_COLUMN.findall(xml))), default=1)
    require_few_cells(xml.count(b"</row>") * width, path)
    sheet.reset_dimensions()  # some programs record a wrong size
    rows: list[list[str]] = []
    percentages: dict[int, dict[int, float]] = {}
    width = 1
    for cells in sheet.iter_rows():
        row = [_shown(cell.value, cell.number_format) for cell in cells]
        for column, cell in enumerate(cells):
            if isinstance(cell.value, int | float) and (cell.number_format or "").endswith("0%"):
                percentages.setdefault(column, {})[len(rows)] = cell.value
        while row and not row[-1]:  # these cells have only a colour or a border
            row.pop()
        rows.append(row)
        width = max(width, len(row))
        require_few_cells(len(rows) * width, path)
        if len(rows) > _MAX_ROWS:
            raise ValueError("it has more rows than a sheet can")
    rows = [row + [""] * (width - len(row)) for row in rows]
    _show_percentages(rows, percentages)
    for reference in set(_MERGED.findall(xml)):
        left, top, _, bottom = range_boundaries(reference.decode())
        # Merged cells are filled only downwards, because a title that spans columns does not name each of them.
        for row in rows[top:bottom] if left <= width else []:
            row[left - 1] = rows[top - 1][left - 1]
    return rows


def _show_percentages(rows: list[list[str]], percentages: dict[int, dict[int, float]]) -> None:
    """Write 45% and not the 0.45 that the cell stores, in each column where someone also typed a number such as 30."""
    for column, fractions in percentages.items():
        typed = read_numbers(row[column] for index, row in enumerate(rows) if index not in fractions)[0]
        if max(typed.values(), default=0) > 1:
            for index, fraction in fractions.items():
                rows[index][column] = f"{100 * fraction:.10g}%"


def _shown(value: object, number_format: str | None) -> str:
    """Format a cell as the spreadsheet shows it. For example, 7 in the format 000 is 007."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        digits = len(number_format) if number_format and set(number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value).strip()
