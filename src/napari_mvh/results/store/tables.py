"""Rewriting a table that a person may have opened in a spreadsheet, without losing what they typed into it."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from napari_mvh.errors import DiskFullError, StorageError
from napari_mvh.files import copy_file, dated_name, remove, replacing, write_csv
from napari_mvh.in_use import read_when_free, when_free


def own_copy(path: Path) -> Path:
    """Return the hidden file that holds a table as we last wrote it."""
    return path.with_name(f".{path.name}")


def rewrite_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Write a table, and return notices for the user. An edited version is kept under another name."""
    ours = own_copy(path)
    last_shown = ours.with_suffix(".shown")  # It exists only while the table is behind our own copy.
    before = next((read_when_free(file) for file in (last_shown, ours) if file.exists()), b"")
    write_csv(ours, header, rows)
    notices = []
    try:
        if path.is_file() and read_when_free(path) not in (before, read_when_free(ours), b""):
            kept = when_free(path, partial(path.rename, dated_name(path)))
            notices.append(f"{path} was changed after we wrote it. That version is kept as {kept.name}.")
        copy_file(ours, path)
        remove(last_shown)
    except (OSError, StorageError) as error:
        if isinstance(error, DiskFullError) or not path.is_file():
            raise
        with replacing(last_shown) as temporary:
            temporary.write_bytes(before)
        notices.append(f"{path} cannot be written. Close it if it is open, and run the same command again.")
    return notices
