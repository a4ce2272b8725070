"""Matching the slide names of a table to files."""

import re
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from napari_mvh.cohorts.tables import tidy
from napari_mvh.suffixes import ANNOTATION_SUFFIXES, FEATURE_SUFFIXES, SLIDE_SUFFIXES

T = TypeVar("T")

_KNOWN_SUFFIXES = (*SLIDE_SUFFIXES, ".ome", *FEATURE_SUFFIXES, *ANNOTATION_SUFFIXES)
_SUFFIXES = re.compile(f"({'|'.join(map(re.escape, _KNOWN_SUFFIXES))})+$")


def _normal(name: str) -> str:
    return tidy(name).casefold().replace("\\", "/").removeprefix("./")


def name_key(name: str) -> str:
    """The form in which names are compared: tidied, in one case, and without a suffix.

    Only real suffixes go: "a.1.svs" and "a.2.svs" stay apart.
    """
    return _SUFFIXES.sub("", _normal(name))


def base_name(name: str) -> str:
    """The name's key, without folders."""
    return name_key(name).rpartition("/")[2]


class NameIndex(Generic[T]):
    """Finds items by their relative paths, given with or without folders and suffix."""

    def __init__(self, items: Mapping[str, T]) -> None:
        self._exact = {_normal(name): item for name, item in items.items()}
        self._by_base: dict[str, list[tuple[str, T]]] = {}
        for name, item in items.items():
            self._by_base.setdefault(base_name(name), []).append((name_key(name), item))

    def find(self, name: str) -> list[T]:
        """The items that `name` could mean. More than one means that it is ambiguous."""
        if _normal(name) in self._exact:
            return [self._exact[_normal(name)]]
        key = name_key(name)
        named = self._by_base.get(base_name(name), [])
        same = [item for path, item in named if path == key]
        return same or [item for path, item in named if f"/{path}".endswith(f"/{key}") or key.endswith(f"/{path}")]


def first_few(items: Iterable[object], limit: int = 12) -> str:
    """List the first `limit` items for a message, and count the rest."""
    names = [str(item) for item in items]
    listed = ", ".join(names[:limit])
    return f"{listed} and {len(names) - limit} more" if len(names) > limit else listed
