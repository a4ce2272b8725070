"""Matches slide names, from a table or from another folder, to files."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from napari_mvh.suffixes import ANNOTATION_SUFFIXES, FEATURE_SUFFIXES, SLIDE_SUFFIXES, UNSUPPORTED_SLIDE_SUFFIXES
from napari_mvh.text import tidy

_KNOWN_SUFFIXES = (*SLIDE_SUFFIXES, *UNSUPPORTED_SLIDE_SUFFIXES, ".ome", *FEATURE_SUFFIXES, *ANNOTATION_SUFFIXES)
_SUFFIXES = re.compile(f"(?:{'|'.join(map(re.escape, _KNOWN_SUFFIXES))}){{1,4}}$", re.IGNORECASE)
_MAX_DEPTH = 32


def _normalised(name: str) -> str:
    return tidy(name).replace("\\", "/").removeprefix("./").rstrip("/")


def name_key(name: str) -> str:
    """Return the form in which names are compared: tidied, in lower case, and without a suffix.

    Only known suffixes are removed, so "a.1.svs" and "a.2.svs" stay distinct.
    """
    return _SUFFIXES.sub("", _normalised(name)).casefold()


def base_name(name: str) -> str:
    """Return `name_key` of the name, without its folders."""
    return name_key(name).rpartition("/")[2]


def is_surely_a_path(name: str) -> bool:
    """Whether the name is clearly a path. The slash in an accession number, such as H23/1, separates no folders."""
    return "\\" in name or re.match(r"[/.~]|\w:/", name) is not None or _SUFFIXES.search(name) is not None


@dataclass(frozen=True)
class Name:
    """A name, which may include folders, and if known the full path that ends in it."""

    text: str
    path: str = ""

    @cached_property
    def whole(self) -> str:
        is_its_end = f"/{name_key(self.path)}".endswith(f"/{name_key(self.text)}")
        return _normalised(self.path if is_its_end else self.text)

    @cached_property
    def depth(self) -> int:
        return min(_MAX_DEPTH, name_key(self.text).count("/") + 1)

    @cached_property
    def parts(self) -> tuple[str, ...]:
        return tuple(name_key(self.whole).split("/")[-_MAX_DEPTH:])

    @cached_property
    def file_name(self) -> str:
        return self.whole.rpartition("/")[2]

    @cached_property
    def slide_suffix(self) -> str:
        found = _SUFFIXES.search(self.file_name)
        return next(
            (end for end in re.findall(r"\.\w+", found[0].lower() if found else "") if end in SLIDE_SUFFIXES), ""
        )


class Match(NamedTuple):
    """How well a name matches a file. A better match compares as greater, and earlier fields matter more."""

    shared_parts: int
    is_whole: bool
    """Whether the file's path has all of the name's folders."""
    has_same_case: bool
    has_no_other_suffix: bool
    files: tuple[str, ...]
    """The matching files. There are several if the name is ambiguous."""


class NameIndex:
    """Finds files by name, with or without folders and suffix. Where both have folders, these must agree."""

    def __init__(self, paths: Mapping[str, object]) -> None:
        """`paths` maps each file's name to its full path."""
        self._ending_in: dict[tuple[str, ...], list[Name]] = {}
        self._wholly_in: dict[tuple[str, ...], list[Name]] = {}
        for text, path in paths.items():
            file = Name(text, str(path))
            for count in range(1, len(file.parts) + 1):
                self._ending_in.setdefault(file.parts[-count:], []).append(file)
                if count >= file.depth:
                    self._wholly_in.setdefault(file.parts[-count:], []).append(file)

    def find(self, name: Name) -> Match | None:
        for count in range(len(name.parts), 0, -1):
            is_whole = count >= name.depth
            if files := (self._ending_in if is_whole else self._wholly_in).get(name.parts[-count:]):
                stem = _SUFFIXES.sub("", name.file_name)
                cased = [file for file in files if _SUFFIXES.sub("", file.file_name) == stem]
                closest = _closest(cased or files, name)
                suffixes = {name.slide_suffix, closest[0].slide_suffix} - {""}
                return Match(count, is_whole, bool(cased), len(suffixes) < 2, tuple(file.text for file in closest))
        return None

    def assign(self, names: Iterable[Name]) -> dict[Name, Match]:
        """Match the names to files. A name is left out if it has no file, or another name matches that file better."""
        matches = {name: match for name in dict.fromkeys(names) if (match := self.find(name))}
        best: dict[tuple[str, ...], Match] = {}
        for match in matches.values():
            best[match.files] = max(match, best.get(match.files, match))
        return {name: match for name, match in matches.items() if match == best[match.files]}


def _closest(files: list[Name], name: Name) -> list[Name]:
    """Narrow the candidate files to those with the name's suffix, and then to those with as many folders as it has."""
    typed = name.file_name.casefold()
    if _SUFFIXES.search(typed):
        files = [file for file in files if f"{file.file_name.casefold()}.".startswith(f"{typed}.")] or files
    return [file for file in files if file.depth == name.depth] or files


def first_few(items: Iterable[object], limit: int = 12) -> str:
    """List the first `limit` items for a message, and count the rest."""
    names = [str(item) for item in items]
    listed = ", ".join(names[:limit])
    return f"{listed} and {len(names) - limit} more" if len(names) > limit else listed
