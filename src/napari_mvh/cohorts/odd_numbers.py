"""Finds the cells of a column that read as numbers, but probably mean something else."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from napari_mvh.cohorts.spelling import plain_signs

_MISSING_CODE = re.compile(r"-?(9{2,}(\.9+)?|9{2,}[78]|8{3,}|7{3,})|-(9|88|77)")
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d|[0-3]?\d[0-3]\d(19|20)\d\d")
_DAYS_OF_A_CENTURY = 36_525
_FEW_VALUES = 10


def odd_measurements(cells: Sequence[str], values: Mapping[str, float], *, are_times: bool) -> dict[str, str]:
    """Return what is wrong with each such cell. `values` holds the number of each cell that has one."""
    return _fractions(values) | _dates(values, are_times=are_times) | missing_codes(cells, values)


def missing_codes(cells: Sequence[str], values: Mapping[str, float]) -> dict[str, str]:
    """Find codes such as 999 and -99 that lie far from the other values, or are far commoner than any of them."""
    counts = Counter(values[cell] for cell in cells if cell in values)
    codes = {value for value in counts if _MISSING_CODE.fullmatch(_written(value))}
    codes |= {-1.0} if len(counts) > _FEW_VALUES else set()
    if len(others := counts.keys() - codes) < 2:
        return {}
    low, high = min(others), max(others)
    usual_count = max(counts[value] for value in others)
    odd = {
        code
        for code in codes
        if code < 0 <= low
        or (code != -1 and not 2 * low - high <= code <= 2 * high - low)
        or (abs(code) > 100 and counts[code] > 2 * usual_count)
    }
    cause = "which looks like a code for a missing value. Empty the cell or, if it is a real value, write it as"
    return {
        cell: f"{cause} {_written(value)}e0."
        for cell, value in values.items()
        if value in odd and "e" not in cell.casefold()
    }


def _dates(values: Mapping[str, float], *, are_times: bool) -> dict[str, str]:
    if are_times:
        # A spreadsheet's own number for any date since 2000 is also more than a century of days.
        are_years = len(values) > 2 and all(1950 <= value <= 2100 and value.is_integer() for value in values.values())
        cause = "which looks like a date. Give the time since the start of follow-up, in days, months or years."
        return {cell: cause for cell, value in values.items() if value > _DAYS_OF_A_CENTURY or are_years}
    dates = {cell for cell, value in values.items() if _DATE.fullmatch(_written(value))}
    largest = max((abs(value) for cell, value in values.items() if cell not in dates), default=0)
    cause = "which looks like a date. Write a measurement, or empty the cell."
    return {cell: cause for cell in dates if values[cell] > 100 * largest}


def _fractions(values: Mapping[str, float]) -> dict[str, str]:
    """Find the cells such as 0.45 in a column that also has percentages."""
    bare = {cell: abs(value) for cell, value in values.items() if not plain_signs(cell).endswith("%")}
    if (percentage := next((cell for cell in values if cell not in bare), None)) is None:
        return {}
    largest = max(bare.values(), default=0)
    cause = f"which may be a fraction or a percentage, since the column also has '{percentage}'. Write all alike."
    return {cell: cause for cell, value in bare.items() if 0 < value < 1 or value == largest == 1}


def _written(value: float) -> str:
    return repr(value).removesuffix(".0")
