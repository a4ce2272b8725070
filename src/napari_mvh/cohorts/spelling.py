"""When two cells mean the same, and when a cell means nothing."""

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
"""Not "None" or "NA", which are real labels in some cohorts."""
_DITTOS = {"ditto", "dito", "dto.", "do.", "idem", "id.", "s.o.", "s. o.", "same", "as above", "same as above", "同上"}
_DITTO_MARKS = re.compile("-? ?(?:[\"〃″“”„»^↑]+|''|,,|//|\u2019\u2019) ?-?")
_MINUS_SIGNS = str.maketrans("\u2010\u2011\u2012–—−", "------")


def plain_signs(cell: str) -> str:
    """With ordinary digits, spaces and minus signs."""
    return unicodedata.normalize("NFKC", cell).translate(_MINUS_SIGNS)


def label_key(label: str) -> str:
    """What all spellings of one class have in common: `1` and `1.0`, or `No_Tumour` and `no tumor`."""
    key = plain_signs(label).strip().casefold().lstrip("'")
    if number := _WHOLE_NUMBER.fullmatch(key):
        return number[1] + number[2]
    return key.replace("tumour", "tumor").replace("_", " ")


def identifier_key(identifier: str) -> str:
    """What all spellings of one patient or site have in common: `P-007` and `p7`, or `12` and `12.0`.

    It errs towards sameness: two patients who are kept in one fold do no harm, and one who is in two does.
    """
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", identifier.casefold())).strip("' ")
    parts = re.findall(r"\d+|[^\W\d_]+", label_key(plain))
    marked = (f"{part.lstrip('0')}." if part.isdigit() else part for part in parts)
    return "".join(marked) or plain


def is_ditto(cell: str) -> bool:
    return cell.casefold() in _DITTOS or _DITTO_MARKS.fullmatch(cell) is not None


def is_placeholder(cell: str) -> bool:
    """Whether a cell only says that it has no value: empty, dashes, a spreadsheet's error, "not available"."""
    key = cell.casefold().strip("[]")
    return key in _NOTHING or _SPREADSHEET_ERROR.fullmatch(key) is not None or not re.search(r"[^\W_]|[+±]", key)


def names_nobody(cell: str) -> bool:
    """Whether a patient's or a site's cell has no value, for which R writes NA and Python None."""
    return is_placeholder(cell) or cell in ("NA", "None")


def is_rounded_number(cell: str) -> bool:
    """Whether a spreadsheet has made a long identifier into the like of 1.23457E+11."""
    return _ROUNDED_NUMBER.fullmatch(cell) is not None


def spellings_by_key(cells: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    """Each value's spellings, the commonest first and then the shortest."""
    counts = Counter(cells)
    spellings: dict[str, list[str]] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], len(cell))):
        spellings.setdefault(key(cell), []).append(cell)
    return spellings


def labels_meant(cells: Iterable[str]) -> dict[str, str]:
    """For each cell of a column, its class in one spelling, or "" if it gives none."""
    spellings = spellings_by_key(cells, label_key)
    signs = {"-"} if "+" in spellings else set()  # beside plus signs, a dash means negative
    return {
        cell: usual if key in signs or not (is_placeholder(usual) or is_ditto(usual)) else ""
        for key, (usual, *others) in spellings.items()
        for cell in (usual, *others)
    }
