"""Files that list slides: a path on each line, or a table with a column of paths."""

import re
from contextlib import suppress
from pathlib import Path

from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.tables import read_content, read_table
from napari_mvh.errors import CohortError
from napari_mvh.suffixes import SLIDE_SUFFIXES
from napari_mvh.text import decode_text

_TEXT_SUFFIXES = (".txt", ".list", ".lst")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_PATH_COLUMNS = ("path", "slide_path", "file_path", "wsi", "file", "filename", "slide", "slide_id", "image")


def is_list_file(path: Path) -> bool:
    return path.suffix.lower() in (*_TEXT_SUFFIXES, *_TABLE_SUFFIXES) and not path.is_dir()


def read_list(path: Path, notes: list[str] | None = None) -> list[Path]:
    """Return the paths that a file lists.

    Relative ones start at the list's own folder or, if they are not there, at the working folder.
    """
    names = _lines(path, [] if notes is None else notes) if path.suffix.lower() in _TEXT_SUFFIXES else _column(path)
    if not names:
        raise CohortError("lists no slides. Write one slide's path on each line.", path)
    if any("\0" in name for name in names):
        raise CohortError("is not a list of paths. Save it as text in UTF-8.", path)
    return [_located(Path(name), path.parent) for name in names]


def _exists(path: Path) -> bool:
    with suppress(OSError, ValueError):  # An impossible name is reported later, as a failed slide.
        return path.exists()
    return False


def _located(name: Path, folder: Path) -> Path:
    return name if _exists(name) and not _exists(folder / name) else folder / name


def _lines(path: Path, notes: list[str]) -> list[str]:
    text = decode_text(read_content(path), path, CohortError, "Save it as text in UTF-8.")
    # Windows' "Copy as path" adds the quotes.
    lines = [line.strip().strip('"') for line in re.split("[\r\n]", text)]
    # A slide may well be called #12.svs.
    comments = dict.fromkeys(
        line for line in lines if line.startswith("#") and not _exists(_located(Path(line), path.parent))
    )
    if doubtful := [line for line in comments if line.lower().endswith(SLIDE_SUFFIXES) and not line.startswith("# ")]:
        notes.append(f"Taken for comments in {path.name}, since no such files exist: {first_few(doubtful)}.")
    return [line for line in lines if line and line not in comments]


def _column(path: Path) -> list[str]:
    table = read_table(path, _PATH_COLUMNS, verbatim=True)
    column = table.find(*_PATH_COLUMNS)
    if column is None:
        raise CohortError(f"has no column 'path'. Its columns are: {table.describe_columns()}.", path)
    mpp = table.find("mpp")
    if mpp is not None and any(row[mpp] for row in table.rows.values()):
        raise CohortError("has pixel sizes, which a list cannot give. Run the slides of each size with --mpp.", path)
    return [row[column] for row in table.rows.values() if row[column]]
