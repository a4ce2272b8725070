"""Files that list slides: a path on each line, or a table with a column of paths."""

import re
from contextlib import suppress
from pathlib import Path

from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.spelling import is_missing_value, plain_signs
from napari_mvh.cohorts.tables import read_content, read_table
from napari_mvh.errors import CohortError
from napari_mvh.slides.slide import MAX_MPP, MIN_MPP
from napari_mvh.suffixes import SLIDE_SUFFIXES
from napari_mvh.text import decode_text

_TEXT_SUFFIXES = (".txt", ".list", ".lst")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_PATH_COLUMNS = ("path", "slide_path", "file_path", "wsi", "file", "filename", "slide", "slide_id", "image")
_SIZE_COLUMNS = ("mpp", "pixel_size", "pixel_size_um", "microns_per_pixel", "um_per_px", "um_per_pixel")
_SIZE = re.compile(r"\+?(\d*[.,]?\d+(?:e[-+]?\d+)?) ?(?:[uμ]m(?:/px|/pixel)?)?", re.IGNORECASE)


def is_list_file(path: Path) -> bool:
    return path.suffix.lower() in (*_TEXT_SUFFIXES, *_TABLE_SUFFIXES) and not path.is_dir()


def read_list(path: Path, notes: list[str] | None = None) -> list[tuple[Path, float | None]]:
    """Return the paths that a file lists, each with its pixel size if the file gives one.

    Relative ones start at the list's own folder or, if they are not there, at the working folder.
    """
    if path.suffix.lower() in _TEXT_SUFFIXES:
        rows: list[tuple[str, float | None]] = [(line, None) for line in _lines(path, [] if notes is None else notes)]
    else:
        rows = _rows(path)
    if not rows:
        raise CohortError("lists no slides. Write one slide's path on each line.", path)
    if any("\0" in name for name, _ in rows):
        raise CohortError("is not a list of paths. Save it as text in UTF-8.", path)
    return [(_located(Path(name), path.parent), mpp) for name, mpp in rows]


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


def _rows(path: Path) -> list[tuple[str, float | None]]:
    table = read_table(path, _PATH_COLUMNS, verbatim=True)
    column = table.find(*_PATH_COLUMNS)
    if column is None:
        raise CohortError(f"has no column 'path'. Its columns are: {table.describe_columns()}.", path)
    sizes = table.find(*_SIZE_COLUMNS)
    rows: list[tuple[str, float | None]] = []
    for number, row in table.rows.items():
        if row[column] and (sizes is None or is_missing_value(row[sizes])):
            rows.append((row[column], None))
        elif row[column] and sizes is not None:
            size = _SIZE.fullmatch(plain_signs(row[sizes]).strip("' "))
            if size is None or not MIN_MPP <= (mpp := float(size[1].replace(",", "."))) <= MAX_MPP:
                advice = f"Give microns per pixel, from {MIN_MPP} to {MAX_MPP:g}."
                raise CohortError(f"{table.describe_cell(number, sizes)} holds '{row[sizes]}'. {advice}", path)
            rows.append((row[column], mpp))
    return rows
