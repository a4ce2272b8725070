"""A list of changes that is only ever added to. Reviews and case records are both stored as one.

Two copies of a history are merged by taking the changes of both. So it does not matter which copy was written last,
who wrote it, or whether one of them was out of reach for a while.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from pydantic import AwareDatetime, BaseModel, TypeAdapter

from napari_mvh.files import digest_of
from napari_mvh.results.remarks import now


class Change(BaseModel, frozen=True):
    id: str
    at: AwareDatetime
    by: str | None
    """The reviewer's name, which may be empty. It is None for what was found in a file without a history."""
    values: dict[str, Any]
    """The new value of each field that changed. None removes a field."""


_CHANGES = TypeAdapter(tuple[Change, ...])


@dataclass(frozen=True)
class History:
    changes: tuple[Change, ...] = ()
    """The oldest comes first."""

    @classmethod
    def from_json(cls, content: object) -> "History":
        return cls() | cls(_CHANGES.validate_python(content))

    def to_json(self) -> object:
        return _CHANGES.dump_python(self.changes, mode="json")

    def __or__(self, other: "History") -> "History":
        """Merge two histories. A change that was found twice keeps its earlier time, since a copied file looks new."""
        merged: dict[str, Change] = {}
        for change in sorted((*self.changes, *other.changes), key=lambda change: (change.at, change.id)):
            merged.setdefault(change.id, change)
        return History(tuple(merged.values()))

    def adding(self, values: Mapping[str, Any], by: str | None, at: datetime | None = None) -> "History":
        """Add a change. It is dated after all earlier ones, even if another computer's clock was ahead of ours."""
        if not values:
            return self
        at = max([at or now(), *(last.at + timedelta(microseconds=1) for last in self.changes[-1:])])
        identifier = digest_of(sorted(self.ids), json.dumps(values, sort_keys=True))
        return History((*self.changes, Change(id=identifier, at=at, by=by, values=dict(values))))

    @cached_property
    def ids(self) -> frozenset[str]:
        return frozenset(change.id for change in self.changes)

    @cached_property
    def values(self) -> dict[str, Any]:
        """The latest value of each field."""
        latest = {name: value for change in self.changes for name, value in change.values.items()}
        return {name: value for name, value in latest.items() if value is not None}

    @property
    def is_edited(self) -> bool:
        return any(change.by is not None for change in self.changes)

    def group(self, prefix: str) -> dict[str, Any]:
        """Return the latest values of the fields named "`prefix`/…", by the rest of their names."""
        start = f"{prefix}/"
        return {name.removeprefix(start): value for name, value in self.values.items() if name.startswith(start)}

    @cached_property
    def version(self) -> str:
        """A digest of the latest values. It rests on what is stored alone, so it is the same in every release."""
        return digest_of(json.dumps(self.values, sort_keys=True)) if self.values else ""
