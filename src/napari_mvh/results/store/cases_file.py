"""A batch's cases.csv. It is made anew from the results, and keeps the columns that people add."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from napari_mvh.cohorts.cases import Grouping
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.cohorts.tables import column_key, read_table
from napari_mvh.errors import CohortError, StorageError
from napari_mvh.files import inert, keep_a_copy, require_known_version, taking_turns, write_csv, write_json
from napari_mvh.results.cases.staging import Case

CASES_FILE = "cases.csv"
GROUPING_FILE = "cases.json"
_GROUPING_VERSION = 1
_LEADING = ("case", "slides", "status")
_STAGING = ("largest_deposit_mm", "stage", "positive_nodes", "examined_nodes", "model_stage", "confirmed_stage")
_CLOSING = ("uncertain", "warnings", "slide_names", "reviewer_conclusion", "signed_off_by")


def write_cases(folder: Path, cases: Sequence[Case], *, with_stages: bool) -> list[str]:
    """Returns notices for the user."""
    path = folder / CASES_FILE
    staging = _STAGING if with_stages else ()
    with taking_turns(folder):
        try:
            added_titles, added = _added_cells(path, [case.name for case in cases])
            notices = []
        except CohortError as error:
            added_titles, added = [], {}
            notices = [f"{error} It is kept as {keep_a_copy(path).name}."]
        rows = [
            (
                *(case.name, len(case.slides), case.status, *(getattr(case, name) for name in staging)),
                str(case.is_uncertain).lower(),
                " ".join(case.warnings),
                "; ".join(slide.name for slide in case.slides),
                case.note.conclusion,
                case.note.signed_by if case.is_signed_off else "",
                *added.get(case.name, [""] * len(added_titles)),
            )
            for case in cases
        ]
        write_csv(path, [*_LEADING, *staging, *_CLOSING, *added_titles], rows)
    return notices


def write_grouping(folder: Path, grouping: Grouping) -> None:
    """Keep what the rule gave, so that the window shows the same cases and stages."""
    write_json(folder / GROUPING_FILE, {"format_version": _GROUPING_VERSION, **asdict(grouping)})


def read_grouping(folder: Path) -> Grouping:
    path = folder / GROUPING_FILE
    try:
        content = json.loads(path.read_bytes())
        require_known_version(content["format_version"], _GROUPING_VERSION, path)
        return TypeAdapter(Grouping).validate_python(content)
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise StorageError("is missing or damaged. Run analyse with --cases again.", path) from error


def _added_cells(path: Path, names: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The titles that a person added, and their cells by case. Raises `CohortError` if any would be lost."""
    if not path.is_file() or not path.stat().st_size:
        return [], {}
    table = read_table(path, _LEADING, verbatim=True)
    case, *_ = map(table.require, _LEADING)
    ours = set(map(column_key, (*_LEADING, *_STAGING, *_CLOSING)))
    columns = [place for place, title in enumerate(table.header) if column_key(title) not in ours]
    # A spreadsheet drops leading zeros, and so a name that has no exact match gets a loose one.
    exact = {inert(name): name for name in names}
    loose = {identifier_key(name): name for name in names}
    added: dict[str, list[str]] = {}
    for row in table.rows.values():
        if any(cells := [row[place] for place in columns]):
            name = exact.get(row[case]) or (len(loose) == len(names) and loose.get(identifier_key(row[case])))
            if not name or name in added:
                raise CohortError(f"has notes on '{row[case]}', which is not one of today's cases.", path)
            added[name] = cells
    return [table.header[place] for place in columns], added
