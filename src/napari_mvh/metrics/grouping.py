"""Groups rows by their patient, site or fold."""

from collections.abc import Iterable


def rows_by(keys: Iterable[str]) -> dict[str, list[int]]:
    """Return the indices at which each key occurs. The keys are in the order of their first occurrence."""
    rows: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return rows
