"""Notices a column that seems to name the patients, though its title is none of the usual ones."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from napari_mvh.cohorts.spelling import identifier_key, is_missing_value, label_key
from napari_mvh.cohorts.tables import Table, column_key

_PERSON = (
    "pa[tcz]ient(?:[ae]n?|in|s)?|pacjenta?|pat|pt|subj(?:ect)?|participant|proband(?:en)?|person|individual|donor|"
    "animal|mouse|case|fall|mrn|(?:medical)?record|nhs|accession|pseudonym|hasta|пациента?|患者|病人|환자"
)
_IDENTIFIER = (
    "u?u?id|identifier|code?|codigo|código|codice|kod|n[or]?|num(?:ber|mer|ero|éro)?|name|key|ref|barcode|"
    "study|anon|bcr|submitter|unique|de[l]?|du|of|编号|番号|번호"
)
_TITLE = re.compile(f"(?:{_IDENTIFIER}){{0,3}}(?:{_PERSON})(?:{_IDENTIFIER}){{0,3}}|hospital(?:no|number)")
_CODE = re.compile(r"\d{5,}|(?=.*[^\W\d_])(?=.*\d)\S+")
_FEWEST_PATIENTS = 8
_MOST_SLIDES_EACH = 8
_NEARLY_ALL = 0.9
_UNLIKELY = 1e-3


def likely_patient_column(table: Table, taken: Collection[int | None], target: int | None) -> int | None:
    """Return the column that most likely names the patients, judged by its title or else by how its cells repeat."""
    rows = list(table.rows.values())
    free = [column for column in range(len(table.header)) if column not in taken]
    for column in free:
        if _TITLE.fullmatch(column_key(table.header[column])) and len({row[column] for row in rows} - {""}) > 2:
            return column
    fewest = max(_FEWEST_PATIENTS, len(rows) / _MOST_SLIDES_EACH)
    grouping = {}
    for column in free:
        cells = [row[column] for row in rows]
        if fewest <= len(set(cells)) < len(cells):
            grouping[column] = ["" if is_missing_value(cell) else cell for cell in cells]
    labels = [] if target is None else [label_key(row[target]) for row in rows]
    by_codes = (column for column, cells in grouping.items() if _are_repeated_codes(cells))
    by_labels = (column for column, cells in grouping.items() if labels and _share_labels(cells, labels))
    return next(by_codes, next(by_labels, None))


def _are_repeated_codes(cells: Sequence[str]) -> bool:
    """Whether the cells are codes such as P017 or 4820913, of which several rows have the same."""
    counts = Counter(filter(None, cells))
    codes = [count for cell, count in counts.items() if _CODE.fullmatch(cell)]
    return len(codes) >= max(_FEWEST_PATIENTS, _NEARLY_ALL * len(counts)) and sum(count > 1 for count in codes) > 2


def _share_labels(cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether rows with the same cell have the same label far more often than by chance, as a patient's rows do."""
    first: dict[str, str] = {}
    agreements = []
    for cell, label in zip(cells, labels, strict=True):
        if cell and label:
            if (key := identifier_key(cell)) in first:
                agreements.append(first[key] == label)
            first.setdefault(key, label)
    chance = sum((count / len(labels)) ** 2 for count in Counter(labels).values())
    is_finer = len(first) > 2 * len(set(labels))
    return is_finer and all(agreements) and chance ** len(agreements) < _UNLIKELY
