"""A batch's cases.csv, which each run makes anew from the results, the reviews and the case records."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from napari_mvh.cohorts.cases import Grouping, is_table
from napari_mvh.errors import StorageError
from napari_mvh.files import require_known_version, taking_turns, write_json
from napari_mvh.in_use import read_when_free
from napari_mvh.results.cases.grouping import describe_joined
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.store.slide_folders import FolderClue, clue_to, folder_by
from napari_mvh.results.store.tables import rewrite_table

CASES_FILE = "cases.csv"
GROUPING_FILE = "cases.json"
_GROUPING_VERSION = 1
_LEADING = ("case", "slides", "status")
_STAGING = ("largest_deposit_mm", "stage", "positive_nodes", "examined_nodes", "model_stage", "confirmed_stage")
_CLOSING = ("uncertain", "warnings", "slide_names", "reviewer_conclusion", "signed_off_by")
_BLOCKS = ("ajcc_category", "joined_slides")


def write_cases(folder: Path, cases: Sequence[Case], *, with_stages: bool) -> list[str]:
    """Write the table, and return notices for the user."""
    staging = _STAGING if with_stages else ()
    rows = [
        (
            *(case.name, len(case.slides), case.status, *(getattr(case, name) for name in staging)),
            str(case.is_uncertain).lower(),
            " ".join([*_about_the_range(case), *case.warnings]),
            "; ".join(slide.name for slide in case.slides),
            case.standing_conclusion,
            case.last_sign_off.by if case.last_sign_off and case.is_signed_off else "",
            *((case.category, "; ".join(describe_joined(case))) if with_stages else ()),
        )
        for case in cases
    ]
    with taking_turns(folder):
        return rewrite_table(folder / CASES_FILE, [*_LEADING, *staging, *_CLOSING, *_BLOCKS * with_stages], rows)


def _about_the_range(case: Case) -> list[str]:
    most = case.most_positive_nodes
    return [f"positive_nodes is the lower end of a range, {case.positive_nodes} to {most}."] if most else []


def write_grouping(folder: Path, grouping: Grouping) -> None:
    """Store the grouping, so that the window shows the same cases and stages. A table's folders are not named."""
    content = {"format_version": _GROUPING_VERSION, **asdict(grouping)}
    if is_table(grouping.rule):
        table = Path(grouping.rule)
        clue = clue_to(table.parent)
        content |= {"rule": table.name, "folder_of_table": clue and clue.model_dump()}
    write_json(folder / GROUPING_FILE, content)


def read_grouping(folder: Path) -> Grouping:
    path = folder / GROUPING_FILE
    try:
        content = json.loads(read_when_free(path))
        require_known_version(content["format_version"], _GROUPING_VERSION, path)
        if clue := content.get("folder_of_table"):
            content["rule"] = str(Path(folder_by(FolderClue(**clue)) or folder.absolute().parent, content["rule"]))
        return TypeAdapter(Grouping).validate_python(content)
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise StorageError("is missing or damaged. Run analyse with --cases again.", path) from error
