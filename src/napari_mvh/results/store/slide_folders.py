"""Finds a result's slide again without storing the names of its folders, which may name a patient.

A result holds a digest of the folder, which the user's own folder turns back into a path. For other users of the same
disk it also holds a route: one byte of the inode number of each folder on the way, which says nothing of their names.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from napari_mvh.errors import StorageError
from napari_mvh.features.origin import place_of
from napari_mvh.files import home_folder, replacing

_ROUTE_MODULUS = 251
"""Whole inode numbers would give away the salt of `place_of`."""


class FolderClue(BaseModel, frozen=True):
    place: str = Field(pattern="^[0-9a-f]{32}$")
    anchor: str
    """The root of the file system, or the drive."""
    route: tuple[int, ...]


def clue_to(folder: Path) -> FolderClue | None:
    """Describe a folder so that `folder_by` finds it. Return None if it does not exist."""
    real = Path(os.path.realpath(folder))
    if not (place := _place(real)):
        return None
    _remember(place, folder)
    route: list[int] = []
    with suppress(OSError, StopIteration):  # A folder on the way may not allow listing.
        route = [_mark_of(step) for step in [*reversed(real.parents), real][1:]]
    return FolderClue(place=place, anchor=real.anchor, route=tuple(route))


def folder_by(clue: FolderClue) -> Path | None:
    if not Path(clue.anchor).is_absolute():  # The result was made on another operating system.
        return None
    with suppress(OSError, ValueError):
        return Path(os.fsdecode(_own_file(clue.place).read_bytes()))
    for folder in _following(Path(clue.anchor), clue.route):
        if _place(folder) == clue.place:
            _remember(clue.place, folder)
            return folder
    return None


def _place(folder: Path) -> str:
    return place_of(folder / "slide")


def _mark_of(folder: Path) -> int:
    """The number is read from the parent's listing, as in the search, because `stat` gives another at a mount point."""
    with os.scandir(folder.parent) as entries:
        return next(entry for entry in entries if entry.name == folder.name).inode() % _ROUTE_MODULUS


def _following(folder: Path, route: Sequence[int]) -> Iterator[Path]:
    if not route:
        yield folder
        return
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_dir(follow_symlinks=False) and entry.inode() % _ROUTE_MODULUS == route[0]:
                    yield from _following(Path(entry.path), route[1:])


def _remember(place: str, folder: Path) -> None:
    with suppress(StorageError), replacing(_own_file(place)) as temporary:
        temporary.write_bytes(os.fsencode(folder))


def _own_file(place: str) -> Path:
    return home_folder() / "slide-folders" / f"{place}.txt"
