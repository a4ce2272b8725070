"""Grouping a folder's results into cases. Earlier runs count too, or a case could be staged on some slides only."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from napari_mvh.cohorts.cases import Grouping, group
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.stains import Stain
from napari_mvh.errors import MvhError, SettingsError, SlideError, StorageError
from napari_mvh.models.card import ModelCard
from napari_mvh.models.size_rules import SizeRules
from napari_mvh.progress import Event, Notice, Progress, Steps
from napari_mvh.results.cases.grouping import cases_of, describe_joined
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
from napari_mvh.workflows.batch.batches import Item
from napari_mvh.workflows.batch.geometry import geometry_of

STAGE = "Reading the cases"
_SLIDE_IS_GONE = "Its file has been moved or deleted, but its result still counts. If it should not, remove the result."


@dataclass(frozen=True)
class CaseStaged(Event):
    case: Case


def plan_cases(
    sources: Mapping[str, Path], earlier: Sequence[str], out: Path, rule: str | None, chosen: ModelCard
) -> Grouping | None:
    """Group these slides and the `earlier` results. Without a `rule`, that of the folder's last run applies."""
    stored = None
    if (out / GROUPING_FILE).exists():
        with suppress(StorageError) if rule is not None else nullcontext():
            stored = read_grouping(out)
    if rule is not None:
        grouping = _group(sources, earlier, out, rule)
    elif stored is None:
        return None
    elif stored.rule:
        grouping = _group(sources, earlier, out, stored.rule)
    elif sources.keys() <= {slide for slides in stored.cases.values() for slide in slides}:
        grouping = stored
    else:
        raise SettingsError("has cases, but not the rule that made them. Give --cases for the new slides.", out)
    before = set(stored.given_to_cytokeratin if stored else ()) & {*earlier, *sources}
    return replace(grouping, given_to_cytokeratin=sorted(before.union(sources if chosen.reads_chromogen else ())))


def _group(sources: Mapping[str, Path], earlier: Sequence[str], out: Path, rule: str) -> Grouping:
    if Path(rule).resolve() == (out / CASES_FILE).resolve():
        raise SettingsError("is where the cases' answers are written. Give your table another name.", rule)
    slides = dict(sources)
    damaged = []
    for name in earlier:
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
    return f"Cases ({len(grouping.cases)}): {first_few(listed)}."


def with_proposals(items: Sequence[Item], grouping: Grouping, out: Path) -> Steps[list[Item]]:
    """Give each slide what its case proposes. That depends on the reviews, which may move slides or hold a sign-off."""
    readings = []
    for done, item in enumerate(items):
        yield Progress(STAGE, done, len(items))
        reading = SlideReading(item.name, "missing")
        with suppress(MvhError):  # The slide's job will report what is wrong with it.
            key = slide_key_of(item.slide or item.source)
            reading = replace(reading, slide_key=key, remarks=ResultStore(out / item.name).review_of(key)[0].remarks)
        readings.append(reading)
    cases = cases_of(grouping, readings, CaseRecords(out).with_record)
    proposals = {slide.name: slide.proposal for case in cases for slide in case.slides}
    return [replace(item, proposal=proposals[item.name]) for item in items]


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
    cases = cases_of(grouping, readings, records.with_record)
    records.save()
    if joined := [text for case in cases for text in describe_joined(case)]:
        yield Notice(f"Joined as sections of one block, whose nodes count once: {first_few(joined, len(joined))}.")
    if stained := [slide.name for case in cases for slide in case.slides if slide.analysed_as == Stain.CYTOKERATIN]:
        yield Notice(f"Analysed as cytokeratin stains: {first_few(stained, len(stained))}.")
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
