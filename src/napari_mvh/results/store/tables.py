"""Rewriting a table that a person may have opened in a spreadsheet, without losing what they typed into it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_mvh.errors import DiskFullError, StorageError
from napari_mvh.files import copy_file, dated_name, write_csv


def own_copy(path: Path) -> Path:
    """Return the hidden file that holds a table as we last wrote it."""
    return path.with_name(f".{path.name}")


def rewrite_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Write a table, and return notices for the user. An edited version is kept under another name."""
    ours = own_copy(path)
    before = ours.read_bytes() if ours.exists() else b""
    write_csv(ours, header, rows)
    notices = []
    try:
        if path.is_file() and path.read_bytes() not in (before, ours.read_bytes(), b""):
            kept = path.rename(dated_name(path))
            notices.append(f"{path} was changed after we wrote it. That version is kept as {kept.name}.")
        copy_file(ours, path)
    except (OSError, StorageError) as error:
        if isinstance(error, DiskFullError) or not path.is_file():
            raise
        notices.append(f"{path} cannot be written. Close it if it is open, and run the same command again.")
    return notices
