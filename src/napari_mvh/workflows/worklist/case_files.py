"""Collecting the findings of a case's slides, and making the case's report."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from napari_mvh.errors import MvhError, without_folders
from napari_mvh.progress import Progress, Steps
from napari_mvh.regions.roi import Roi
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.opinions.wording import in_brief
from napari_mvh.results.reports.case_report import SecondOpinion, SlidePart, case_page, slide_part
from napari_mvh.slides.files.keys import is_same_slide, slide_key_of
from napari_mvh.slides.opening import open_slide
from napari_mvh.workflows.worklist.comparing import second_opinions
from napari_mvh.workflows.worklist.entry import Entry, Stored, load, outlines_of


@dataclass(frozen=True)
class Finding:
    entry: str
    slide: Path
    roi: Roi
    pixel_um: tuple[float, float] | None

    @property
    def diameter_um(self) -> float:
        return self.roi.diameter_um(self.pixel_um or (1, 1))


def findings_of(entries: Sequence[Entry], on_screen: Mapping[str, Stored]) -> tuple[list[Finding], list[str]]:
    """Return every slide's ROIs, and the names of the slides that have no result."""
    found = []
    lacking = []
    for entry in entries:
        if (result := outlines_of(entry, on_screen)) is None:
            lacking.append(entry.name)
            continue
        slide, rois, geometry = result
        found += [Finding(entry.name, slide, roi, geometry.pixel_um) for roi in rois if roi.is_finding]
    return found, lacking


def fit_to_share(message: str, entry: Entry) -> str:
    """Remove from a message the slide's folder, and the folder of the file that an error begins by naming."""
    named = Path(message.partition(": ")[0])
    return without_folders(message, entry.slide.parent, *[named.parent] * named.is_absolute())


def case_report(case: Case, entries: Mapping[str, Entry], on_screen: Mapping[str, Stored]) -> Steps[str]:
    """Make the report's HTML from the stored results. Those in `on_screen` are used instead of the stored ones."""
    parts = []
    for done, reading in enumerate(case.slides):
        yield Progress("Making the report", done, len(case.slides))
        if (entry := entries.get(reading.name)) is None:
            parts.append(SlidePart(reading))
            continue
        try:
            parts.append(_part(entry, on_screen.get(entry.name), reading))
        except MvhError as error:
            parts.append(SlidePart(reading.failed(), warnings=[fit_to_share(str(error), entry)]))
    return case_page(case, parts, _second_opinions(case, entries, on_screen))


def _second_opinions(case: Case, entries: Mapping[str, Entry], on_screen: Mapping[str, Stored]) -> list[SecondOpinion]:
    try:
        comparisons = second_opinions(case, entries, on_screen)
    except MvhError:
        return [SecondOpinion("An opinion was received.", caveat="It could not be read or compared.")]
    return [
        SecondOpinion(
            in_brief(each.theirs),
            each.caveat,
            list(map(each.sentence, each.disagreements)),
        )
        for each in comparisons
    ]


def _part(entry: Entry, on_screen: Stored | None, in_case: SlideReading) -> SlidePart:
    stored = on_screen or load(entry)
    shown = entry.showing(stored)
    reading = (shown.failed(entry.error) if entry.error else shown).as_read.placed_as(in_case)
    reading = replace(reading, warnings=tuple(dict.fromkeys([*reading.warnings, *in_case.warnings])))
    with ExitStack() as stack:
        slide = None
        with suppress(MvhError):
            path = entry.slide if stored.analysis is None else stored.analysis.source
            if is_same_slide(stored.review.slide_key, slide_key_of(path)):
                slide = stack.enter_context(open_slide(path))
        part = slide_part(reading, stored.analysis, stored.review, slide)
    warnings = filter(None, [entry.error, stored.failure, *part.warnings])
    part.warnings = list(dict.fromkeys(fit_to_share(warning, entry) for warning in warnings))
    return part
