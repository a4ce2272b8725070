"""Grouping a folder's results into cases. Earlier runs count too, or a case could be staged on some slides only."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_mvh.cohorts.cases import Grouping, group
from napari_mvh.cohorts.names import first_few
from napari_mvh.errors import SettingsError, StorageError
from napari_mvh.files import find_whole
from napari_mvh.models.size_rules import SizeRules
from napari_mvh.progress import Event, Notice, Progress, Steps
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.staging import Case, cases_of
from napari_mvh.results.review import Review
from napari_mvh.results.store.case_records import CaseRecords
from napari_mvh.results.store.cases_file import CASES_FILE, write_cases, write_grouping
from napari_mvh.results.store.result_files import read_failure
from napari_mvh.results.store.result_store import ResultStore
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE, slide_of
from napari_mvh.results.store.summary import SUMMARY_FILE, Outcome

STAGE = "Reading the cases"


@dataclass(frozen=True)
class CaseStaged(Event):
    case: Case


def plan_cases(sources: Mapping[str, Path], out: Path, rule: str) -> Grouping:
    if Path(rule).resolve() == (out / CASES_FILE).resolve():
        raise SettingsError("is where the cases' answers are written. Give your table another name.", rule)
    slides = dict(sources)
    damaged = []
    for snapshot in find_whole(out, SNAPSHOT_FILE):
        name = snapshot.parent.relative_to(out)
        is_another_batchs = any((out / parent / SUMMARY_FILE).exists() for parent in name.parents[:-1])
        if name.as_posix() not in slides and name.parts and not is_another_batchs:
            try:
                slides[name.as_posix()], _ = slide_of(snapshot)
            except StorageError:
                damaged.append(name.as_posix())
    if damaged:
        cause = f"holds damaged results, which could be of any case: {first_few(damaged)}."
        raise StorageError(f"{cause} Give their slides too, or remove their folders.", out)
    return group(dict(sorted(slides.items())), rule)


def describe(grouping: Grouping) -> str:
    listed = (f"{case} ({first_few(slides, 5)})" for case, slides in grouping.cases.items())
    return f"Cases ({len(grouping.cases)}): {first_few(listed)}."


def conclude_cases(grouping: Grouping, outcomes: Sequence[Outcome], out: Path, rules: SizeRules | None) -> Steps[None]:
    """Write cases.csv. Each case is also reported as an event."""
    if rules is not None:
        yield Notice(f"Stages follow {rules.name}. The count of nodes is a proposal, which a review can correct.")
    failed = {outcome.name for outcome in outcomes if outcome.status == "failed"}
    names = [slide for slides in grouping.cases.values() for slide in slides]
    readings = []
    for done, name in enumerate(names):
        yield Progress(STAGE, done, len(names))
        readings.append(_reading(name, out, has_failed=name in failed))
    if moved := [f"{each.name} to {each.remarks.case}" for each in readings if each.remarks.case]:
        yield Notice(f"Reviews have moved slides to other cases: {first_few(moved)}.")
    records = CaseRecords(out)
    cases = [records.with_record(case) for case in cases_of(grouping, readings)]
    records.save()
    for case in cases:
        yield CaseStaged(case)
    write_grouping(out, grouping)
    for notice in (*records.problems, *write_cases(out, cases, with_stages=rules is not None)):
        yield Notice(notice, is_warning=True)


def _reading(name: str, out: Path, *, has_failed: bool) -> SlideReading:
    store = ResultStore(out / name)
    with suppress(StorageError):
        if (analysis := store.latest()) is None:
            return SlideReading(name, "failed" if has_failed else "missing")
        review = store.review_of(analysis.slide_key)[0] if analysis.slide_key else Review()
        reading = SlideReading.of(name, analysis, review)
        return reading.failed() if has_failed or read_failure(store.folder) else reading
    return SlideReading(name, "failed")
