"""Grouping a folder's results into cases. Earlier runs count too, or a case could be staged on some slides only."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from napari_mvh.cohorts.cases import Grouping, group
from napari_mvh.cohorts.names import first_few
from napari_mvh.errors import SettingsError, SlideError, StorageError
from napari_mvh.models.size_rules import SizeRules
from napari_mvh.progress import Event, Notice, Progress, Steps
from napari_mvh.results.cases.grouping import cases_of
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.review import Review
from napari_mvh.results.store.case_records import CaseRecords
from napari_mvh.results.store.cases_file import CASES_FILE, GROUPING_FILE, read_grouping, write_cases, write_grouping
from napari_mvh.results.store.result_files import read_failure
from napari_mvh.results.store.result_store import ResultStore
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE, slide_of
from napari_mvh.results.store.summary import Outcome
from napari_mvh.slides.files.discovery import unlisted_beside
from napari_mvh.slides.files.keys import slide_key_of
from napari_mvh.workflows.batch.geometry import geometry_of
from napari_mvh.workflows.batch.renamed import earlier_results

STAGE = "Reading the cases"
_SLIDE_IS_GONE = "Its file has been moved or deleted, but its result still counts. If it should not, remove the result."


@dataclass(frozen=True)
class CaseStaged(Event):
    case: Case


def plan_cases(sources: Mapping[str, Path], out: Path, rule: str | None) -> Grouping | None:
    """Group these slides and those of earlier runs. Without a `rule`, that of the folder's last run applies."""
    if rule is None:
        if not (out / GROUPING_FILE).exists():
            return None
        if not (rule := (stored := read_grouping(out)).rule):
            if sources.keys() <= {slide for slides in stored.cases.values() for slide in slides}:
                return stored
            raise SettingsError("has cases, but not the rule that made them. Give --cases for the new slides.", out)
    if Path(rule).resolve() == (out / CASES_FILE).resolve():
        raise SettingsError("is where the cases' answers are written. Give your table another name.", rule)
    slides = dict(sources)
    damaged = []
    for name in earlier_results(sources, out):
        try:
            slides[name], _ = slide_of(out / name / SNAPSHOT_FILE)
        except StorageError:
            damaged.append(name)
    if damaged:
        cause = f"holds damaged results, which could be of any case: {first_few(damaged)}."
        raise StorageError(f"{cause} Give their slides too, or remove their folders.", out)
    return group(dict(sorted(slides.items())), rule, unlisted_beside(slides.values()))


def describe(grouping: Grouping) -> str:
    listed = (f"{case} ({first_few(slides, 5)})" for case, slides in grouping.cases.items())
    levels: dict[tuple[str, str], list[str]] = {}
    for case, slides in grouping.cases.items():
        for slide in filter(grouping.nodes.get, slides):
            levels.setdefault((case, grouping.nodes[slide]), []).append(slide)
    joined = [" + ".join(slides) for slides in levels.values() if len(slides) > 1]
    text = f"Cases ({len(grouping.cases)}): {first_few(listed)}."
    return f"{text} Joined as levels of one node: {first_few(joined, len(joined))}." if joined else text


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
    with suppress(StorageError, SlideError):
        if (analysis := store.latest()) is None:
            return SlideReading(name, "failed" if has_failed else "missing")
        is_there = analysis.source.exists()
        key = analysis.slide_key or (slide_key_of(analysis.source) if is_there else "")
        review = store.review_of(key)[0] if key else Review()
        pixel_um = geometry_of(analysis.source, analysis, review).pixel_um
        reading = replace(SlideReading.of(name, analysis, review, pixel_um), slide_key=key)
        reading = reading if is_there else replace(reading, warnings=(*reading.warnings, _SLIDE_IS_GONE))
        return reading.failed() if has_failed or read_failure(store.folder) else reading
    return SlideReading(name, "failed")
