"""Decides when two cells of a table mean the same, and when a cell has no value."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

_WHOLE_NUMBER = re.compile(r"\+?(-?)0*(\d+)(?:[.,]00?)?")
_SPREADSHEET_ERROR = re.compile(r"#[¡¿]?[^\W\d](?:[^\W\d]|[/. ]|(?<=/)0)*[!?]?|err:\d+")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+e\+\d+", re.IGNORECASE)
_NOTHING = {
    *("n/a", "n.a.", "n.a", "<na>", "n/d", "n.d.", "k.a.", "nan", "nat", "null", "\\n", "(blank)", "tbd", "tbc"),
    *("missing", "unknown", "pending", "not available", "not applicable", "not reported", "not evaluated"),
}
"""Texts that mean a missing value. "None" and "NA" are not among them, since they are real labels in some cohorts."""
_DITTOS = {"ditto", "dito", "dto.", "do.", "idem", "id.", "s.o.", "s. o.", "same", "as above", "same as above", "同上"}
_DITTO_MARKS = re.compile("-? ?(?:[\"〃″“”„»^↑]+|''|,,|//|\u2019\u2019) ?-?")
_MINUS_SIGNS = str.maketrans("\u2010\u2011\u2012–—−", "------")


def plain_signs(cell: str) -> str:
    """Replace Unicode variants of digits, spaces and minus signs with the ordinary ones."""
    return unicodedata.normalize("NFKC", cell).translate(_MINUS_SIGNS)


def label_key(label: str) -> str:
    """Return a key that all spellings of a class share, such as `1` and `1.0`, or `No_Tumour` and `no tumor`."""
    key = plain_signs(label).strip().casefold().lstrip("'")
    if number := _WHOLE_NUMBER.fullmatch(key):
        return number[1] + number[2]
    return key.replace("tumour", "tumor").replace("_", " ")


def identifier_key(identifier: str) -> str:
    """Return a key that all spellings of a patient or site share, such as `P-007` and `p7`, or `12` and `12.0`.

    It errs towards merging. Keeping two patients in one fold is harmless, but splitting one patient leaks data.
    """
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", identifier.casefold())).strip("' ")
    parts = re.findall(r"\d+|[^\W\d_]+", label_key(plain))
    marked = (f"{part.lstrip('0')}." if part.isdigit() else part for part in parts)
    return "".join(marked) or plain


def is_ditto(cell: str) -> bool:
    return cell.casefold() in _DITTOS or _DITTO_MARKS.fullmatch(cell) is not None


def is_placeholder(cell: str) -> bool:
    """Whether a cell marks a missing value, such as a blank, dashes, a spreadsheet error or "not available"."""
    key = cell.casefold().strip("[]")
    return key in _NOTHING or _SPREADSHEET_ERROR.fullmatch(key) is not None or not re.search(r"[^\W_]|[+±]", key)


def is_missing_value(cell: str) -> bool:
    """Whether a cell is a placeholder, or the NA or None that R and Python write for a missing value."""
    return is_placeholder(cell) or cell in ("NA", "None")


def is_rounded_number(cell: str) -> bool:
    """Whether a spreadsheet has rounded a long identifier to a form such as 1.23457E+11."""
    return _ROUNDED_NUMBER.fullmatch(cell) is not None


def spellings_by_key(cells: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    """Group the distinct cells by key. Within a group, the commonest spelling comes first, and then the shortest."""
    counts = Counter(cells)
    spellings: dict[str, list[str]] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], len(cell))):
        spellings.setdefault(key(cell), []).append(cell)
    return spellings


def labels_meant(cells: Iterable[str]) -> dict[str, str]:
    """Map each cell of a column to the usual spelling of its class, or to "" if it gives no class."""
    spellings = spellings_by_key(cells, label_key)
    signs = {"-"} if "+" in spellings else set()  # beside plus signs, a dash means negative
    return {
        cell: usual if key in signs or not (is_placeholder(usual) or is_ditto(usual)) else ""
        for key, (usual, *others) in spellings.items()
        for cell in (usual, *others)
    }
