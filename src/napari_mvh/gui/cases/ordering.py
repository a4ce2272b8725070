"""The ways to sort and filter a worklist."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from napari_mvh.gui.cases.worklist_table import Row, is_single_slide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.results.cases.staging import Case
from napari_mvh.workflows.worklist.entry import Entry

_NUMBERS = re.compile(r"\d+")


def naturally(name: str) -> str:
    """Return a sort key that puts A2 before A10."""
    return _NUMBERS.sub(lambda number: number[0].zfill(12), name.casefold())


def _largest_mm(entry: Entry) -> float:
    deposits = entry.as_read.deposits
    return deposits.largest.length_mm if deposits and deposits.largest else 0


SORTS: dict[str, Callable[[Entry], Any]] = {
    "Most suspicious": lambda entry: math.inf if entry.priority is None else -entry.priority,
    "By name": lambda _: 0,
    "Largest deposit": lambda entry: -_largest_mm(entry),
    "Unreviewed first": lambda entry: ("not reviewed", "in review", "reviewed").index(entry.review_state),
}
"""Sort keys for slides. A case is sorted by whichever of its slides comes first."""
FILTERS: dict[str, Callable[[Case, Sequence[Entry]], bool]] = {
    "All": lambda *_: True,
    "To review": lambda case, _: not case.is_signed_off and not all(slide.is_reviewed for slide in case.slides),
    "To sign off": lambda case, _: not case.is_signed_off and all(slide.is_reviewed for slide in case.slides),
    "Signed off": lambda case, _: case.is_signed_off,
    "With warnings": lambda case, entries: case.status != "complete" or any(entry.warnings for entry in entries),
}


def rows_of(worklist: Worklist, sort: str, which: str, text: str) -> list[Row]:
    """Filter and sort whole cases. The open case is always listed, so that Page Down knows where to go on."""
    rank = SORTS[sort]
    text = text.strip().casefold()
    ranked = []
    for case in worklist.cases:
        entries = worklist.entries_of(case)
        names = [slide.name for slide in case.slides]
        has_text = any(text in name.casefold() for name in (case.name, *names))
        if entries and (worklist.cursor in names or (has_text and FILTERS[which](case, entries))):
            entries.sort(key=lambda entry: (rank(entry), naturally(entry.name)))
            rows = [] if is_single_slide(case) else [Row(case)]
            rows += [Row(case, entry.name) for entry in entries]
            rows += [Row(case, name) for name in names if name not in worklist.entries]
            ranked.append(((rank(entries[0]), naturally(case.name)), rows))
    ranked.sort(key=lambda pair: pair[0])
    return [row for _, rows in ranked for row in rows]
