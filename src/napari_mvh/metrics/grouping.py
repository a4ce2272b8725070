"""Rows by their patient, site or fold."""

from collections.abc import Iterable


def rows_by(keys: Iterable[str]) -> dict[str, list[int]]:
    """The places of each key, in the order in which the keys first occur."""
    rows: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return rows
