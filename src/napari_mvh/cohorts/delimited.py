"""Reads CSV and other delimited text as rows of cells."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from napari_mvh.errors import CohortError
from napari_mvh.text import decode_text

SEPARATORS = "\t;,|"
_MAX_LINES = 1_100_000
_SAMPLED_CHARACTERS = 500_000


class DelimitedText:
    def __init__(self, content: bytes, path: Path) -> None:
        self._path = path
        self._text = decode_text(content, path, CohortError, "Save it as .xlsx, or as CSV in UTF-8.")
        self.line_count = max(self._text.count("\r"), self._text.count("\n"))
        if self.line_count > _MAX_LINES:
            raise CohortError(f"has {self.line_count:,} lines, and the limit is {_MAX_LINES:,}.", path)

    def first_rows(self, separator: str, count: int) -> list[list[str]]:
        """Return up to `count` rows. Stop quietly at a parsing error, because the separator may be a wrong guess."""
        rows: list[list[str]] = []
        end = self._text.find("\n", _SAMPLED_CHARACTERS)
        with suppress(csv.Error):
            rows.extend(islice(_split(self._text if end < 0 else self._text[:end], separator), count))
        return rows

    def cell_count(self, separator: str) -> int:
        return self._text.count(separator) + self.line_count

    def rows(self, separator: str) -> list[list[str]]:
        try:
            # An unclosed quote swallows the rest of the file. It is detected because it swallows this added line too.
            *rows, last = _split(f"{self._text}\nend", separator)
            if last != ["end"]:
                raise csv.Error(f"row {len(rows) + 1} never ends")
        except csv.Error as error:
            cause = f"cannot be read as a table ({error}). Look for an unclosed quote."
            raise CohortError(cause, self._path) from error
        if '"' in self._text:
            self._refuse_lone_quotes(rows, separator)
        return rows

    def _refuse_lone_quotes(self, rows: list[list[str]], separator: str) -> None:
        """Refuse ditto marks (") in cells, because CSV pairs them up as quotes and swallows the rows between them."""
        edges = (separator, "\n", "\r")
        for number, row in enumerate(rows, 1):
            for cell in row:
                is_cut_at_cells = cell.startswith(edges) and cell.rstrip(" ").endswith(edges)
                if is_cut_at_cells and separator in cell and ("\n" in cell or "\r" in cell):
                    cause = f'row {number} has a lone quote (") for a cell. Write out the value that it stands for.'
                    raise CohortError(cause, self._path)


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
