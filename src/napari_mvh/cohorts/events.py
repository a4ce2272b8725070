"""Decides which cells of a survival table's event column mean that the event happened."""

import re

from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.spelling import is_ditto, is_missing_value, label_key
from napari_mvh.cohorts.tables import Table
from napari_mvh.errors import CohortError

_MEANINGS = {
    **dict.fromkeys(("1", "true", "yes", "y"), "yes"),
    **dict.fromkeys(("0", "false", "no", "n"), "no"),
    **dict.fromkeys(("event", "dead", "died", "death", "deceased", "1:deceased"), "event"),
    **dict.fromkeys(("censored", "alive", "living", "0:living"), "censored"),
}
_NAMES_THE_EVENT = re.compile(
    r"event|dead|death|died|decease|mortal|relaps|recur|progress|metasta|fail|status|outcome|observed|"
    r"\b(e|evt|stat|fustat|delta|os|dss|dfs|dfi|efs|rfs|pfs|pfi)\b"
)
_MAY_NAME_ITS_ABSENCE = re.compile(
    r"alive|\bliv|leb|viv[aeo]\b|vivant|surviv(ed|or|ing|es)|free|cens|zens|cnsr|remission|lost|"
    r"\b(no|non|not|never|without|0)\b|\b(non?|un)(event|relaps|recur|progress|metasta)"
)


def read_events(table: Table, column: int, event_value: str | None) -> dict[str, bool | None]:
    """Map each cell that is understood to whether the event happened, or to None if its value is missing.

    1 and "yes" mean the event only under a title that names one. Under any other, `event_value` must say so.
    """
    title = table.header[column]
    cells = dict.fromkeys(row[column] for row in table.rows.values())
    # "None" may well mean that there was no event, so it does not count as missing.
    missing = [cell for cell in cells if is_missing_value(cell) and not is_ditto(cell) and cell != "None"]
    meanings = {cell: _meaning(cell) for cell in cells if cell not in missing and not is_ditto(cell)}
    found = set(meanings.values())
    listed = first_few(f"'{cell}'" for cell in meanings)
    if event_value is not None:
        if _meaning(event_value) not in found or len(found) > 2:
            cause = f"needs '{event_value}' for the event and one other value in '{title}', but has {listed}."
            raise CohortError(f"{cause} Correct the cells, or --event-value.", table.path)
        events = {cell: meaning == _meaning(event_value) for cell, meaning in meanings.items()}
    elif found & {"yes", "no"} and not _names_the_event(title):
        cause = f"does not make clear which value of '{title}' is the event, such as death: {listed}."
        raise CohortError(f"{cause} Name that value with --event-value.", table.path)
    else:
        known = {cell: meaning for cell, meaning in meanings.items() if meaning in _MEANINGS.values()}
        events = {cell: meaning in ("yes", "event") for cell, meaning in known.items()}
    if len(found) == 1 and missing:
        cause = f"has only {listed} in '{title}', so its empty cells may mean the opposite."
        raise CohortError(f"{cause} Fill them in, or remove their rows.", table.path)
    return {**dict.fromkeys(missing), **events}


def _meaning(cell: str) -> str:
    key = label_key(cell).replace(" ", "")
    return _MEANINGS.get(key, key)


def _names_the_event(title: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", title).casefold()
    return _NAMES_THE_EVENT.search(words) is not None and _MAY_NAME_ITS_ABSENCE.search(words) is None
