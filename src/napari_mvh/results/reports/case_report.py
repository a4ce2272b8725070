"""Making a case's report as one page. It uses only the plain HTML that Qt can also lay out as a PDF."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import NamedTuple

from napari_mvh.regions.polygons import Area
from napari_mvh.regions.roi import Roi
from napari_mvh.results import wording
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases import wording as case_wording
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.cases.synopsis import CATEGORY_ELEMENT, Line
from napari_mvh.results.composition import composition
from napari_mvh.results.nodes import where_it_lies
from napari_mvh.results.remarks import now
from napari_mvh.results.reports.case_pictures import Numbered, Picture, SlidePictures, kind_of
from napari_mvh.results.reports.pages import page
from napari_mvh.results.review import Review
from napari_mvh.slides.slide import Slide
from napari_mvh.text import counted

_LISTED = 5
"""How many of a slide's findings are listed by size. Any other is listed only if it has a picture or a comment."""
_CAUTIONS_ON_FIRST_PAGE = 5
_LONGEST_UNBROKEN = 22
_STATES = {"open": "unchecked", "accepted": "accepted", "rejected": "rejected"}


class _Row(NamedTuple):
    number: int
    what: str
    area: str
    length: str
    review: str
    drawn_by: str
    comment: str


class SecondOpinion(NamedTuple):
    summary: str
    caveat: str = ""
    """What could not be compared."""
    disagreements: Sequence[str] = ()


@dataclass
class SlidePart:
    """What the report shows of one slide. It is kept instead of the analysis, so that only one is in memory."""

    reading: SlideReading
    verdict: str = "no result"
    probabilities: str = ""
    model: str = ""
    about_the_model: str = ""
    deposit: str = ""
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rows: list[_Row] = field(default_factory=list)
    not_listed: str = ""
    pictures: list[Picture] = field(default_factory=list)
    thumbnail: Picture | None = None
    """The only picture of a slide that has nothing to show closer."""

    @property
    def has_own_section(self) -> bool:
        return bool(self.rows or self.facts)


def slide_part(reading: SlideReading, analysis: Analysis | None, review: Review, slide: Slide | None) -> SlidePart:
    """Collect what the report shows of one slide. Without `slide`, there are no pictures."""
    part = SlidePart(reading)
    pixel_um = analysis.layout.pixel_um if analysis and analysis.layout else None
    if pixel_um is None or review.mpp:
        pixel_um = (review.mpp, review.mpp) if review.mpp else slide.pixel_size if slide else None
    if analysis is not None:
        _describe(part, analysis, review)
    if reading.accepted_mm is not None and (reading.deposits is None or reading.is_left_out):
        part.deposit = f"Largest deposit {wording.millimetres(reading.accepted_mm)}, accepted."

    everything = [Numbered(*each) for each in enumerate(review.rois(analysis), 1)]
    rejected = [each for each in everything if each.roi.state == "rejected"]
    marks = [each for each in everything if each.roi.state != "rejected" and not each.roi.is_finding]
    findings = [each for each in everything if each.roi.state != "rejected" and each.roi.is_finding]
    findings.sort(key=lambda each: -each.roi.diameter_um(pixel_um or (1, 1)))
    listed = {number for number, _ in (*findings[:_LISTED], *marks)} | {n for n, roi in everything if roi.comment}
    if slide is None:
        part.warnings += ["Its file cannot be opened, so it has no pictures."] * (reading.status != "failed")
    else:
        largest = None if reading.deposits is None else reading.deposits.largest
        pictures = SlidePictures(slide, analysis, pixel_um, findings, marks, largest)
        if listed or part.facts:
            part.pictures = pictures.all()
            listed.update(number for picture in part.pictures for number in picture.numbers)
        else:
            part.thumbnail = pictures.thumbnail()
    nodes = analysis.nodes if analysis else None
    part.rows = [_row(*each, pixel_um, nodes) for each in (*findings, *marks, *rejected) if each.number in listed]
    rest = [roi for number, roi in everything if number not in listed and roi.is_finding]
    part.not_listed = _the_rest(rest, pixel_um)
    return part


def _row(number: int, roi: Roi, pixel_um: tuple[float, float] | None, nodes: Sequence[Area] | None) -> _Row:
    place = where_it_lies(roi.outline, nodes) if roi.is_finding else ""
    what = ", ".join(filter(None, [kind_of(roi), roi.name, place]))
    state = _STATES[roi.state] if roi.is_finding or roi.state == "rejected" else ""
    return _Row(number, what, *wording.roi_size(roi, pixel_um), state, roi.source, roi.comment)


def _the_rest(findings: Sequence[Roi], pixel_um: tuple[float, float] | None) -> str:
    """Sum up the findings that are not listed, of which a cytokeratin stain may have hundreds."""
    standing = [roi for roi in findings if roi.state != "rejected"]
    parts = []
    if standing:
        states = Counter(_STATES[roi.state] for roi in standing)
        size = f" of up to {wording.length(max(roi.diameter_um(pixel_um) for roi in standing))}" if pixel_um else ""
        by_state = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
        parts.append(f"Not listed: {counted(len(standing), 'further finding')}{size} ({by_state}).")
    if rejected := len(findings) - len(standing):
        parts.append(f"{counted(rejected, 'finding')} rejected.")
    return " ".join(parts)


def _describe(part: SlidePart, analysis: Analysis, review: Review) -> None:
    card = analysis.card
    part.verdict = wording.verdict(analysis)
    part.probabilities = wording.probabilities(analysis)
    part.model = card.name
    part.about_the_model = f"{card.purpose} {card.validation} Checksum {card.digest[:12] or 'unknown'}."
    part.warnings = list(filter(None, [analysis.error, wording.calibration(analysis), *analysis.warnings]))
    if (deposits := part.reading.deposits) is not None:
        part.deposit = case_wording.deposit_answer(deposits, analysis)
        for node in deposits.in_nodes or ():
            if node.category and (len(deposits.in_nodes or ()) > 1 or node.cells.marked or node.is_set):
                part.facts.append(f"Node {node.number}: {case_wording.node_answer(deposits, node)}.")
    if (found := composition(analysis, review)) is not None:
        part.facts += [f"{name}: {text}." for name, text in wording.composition(found).items()]


def case_page(case: Case, parts: Sequence[SlidePart], opinions: Sequence[SecondOpinion] = ()) -> str:
    case = replace(case, slides=[part.reading for part in parts])
    names = [slide.name for slide in case.slides]
    # The reasons that name a slide are already among the warnings, or are summed up as what is unchecked.
    reasons = [reason for reason in case.reasons_to_ask if not _slide_named(reason, names)]
    cautions = _joined([*reasons, *case.warnings], names)
    plain = (part for part in parts if not part.has_own_section)
    notes = _joined([f"{part.reading.name}: {warning}" for part in plain for warning in part.warnings], names)
    return page(
        "case_report.html",
        case=case,
        standing=_standing(case),
        unchecked=_unchecked(case),
        lines=_without_synopsis(case) if case.synopsis is None else case.synopsis.lines,
        category_element=CATEGORY_ELEMENT,
        first_cautions=cautions[:_CAUTIONS_ON_FIRST_PAGE],
        later_cautions=cautions[_CAUTIONS_ON_FIRST_PAGE:],
        stains=", ".join(f"{count} {stain}" for stain, count in Counter(s.stain for s in case.slides).items()),
        parts=parts,
        notes=notes,
        opinions=opinions,
        models={(part.model, part.about_the_model): None for part in parts if part.model},
        made=wording.moment(now()),
        wording=wording,
        case_wording=case_wording,
        counted=counted,
        breakable=_breakable,
        version=version("napari-mvh"),
    )


def _slide_named(sentence: str, names: Sequence[str]) -> str:
    """Return the name of the slide with which a sentence begins, or ""."""
    return max((name for name in names if sentence.startswith((f"{name} ", f"{name}:"))), key=len, default="")


def _joined(sentences: Sequence[str], names: Sequence[str]) -> list[str]:
    """Join the sentences that say the same of several slides."""
    subjects: dict[str, list[str]] = {}
    for sentence in dict.fromkeys(sentences):
        name = _slide_named(sentence, names)
        subjects.setdefault(sentence.removeprefix(name), []).append(name)
    return ["Each of " * (len(slides) > 1) + ", ".join(slides) + said for said, slides in subjects.items()]


def _breakable(name: str) -> str:
    """Let a name that is too long for a column wrap at its separators, and not in the middle of a word."""
    return name if len(name) <= _LONGEST_UNBROKEN else re.sub("([_/.-])", "\\1\u200b", name)


def _standing(case: Case) -> str:
    if case.is_signed_off:
        return "Amended report" if case.record.signed_amendments else "Signed report"
    return "Unsigned draft" if case.last_sign_off is None else "Unsigned amendment"


def _unchecked(case: Case) -> str:
    counted_slides = [slide for slide in case.slides if not slide.is_left_out]
    parts = []
    if unread := sum(not slide.is_reviewed for slide in counted_slides):
        parts.append(f"{unread} of {counted(len(case.slides), 'slide')} not reviewed")
    if findings := sum(slide.unchecked for slide in counted_slides):
        parts.append(f"{counted(findings, 'finding')} neither accepted nor rejected")
    return ", and ".join(parts)


def _without_synopsis(case: Case) -> list[Line]:
    """Return the first page's lines for a case that no model has staged."""
    record = case.record
    responses = {
        "Case": case.name,
        **record.identifiers,
        "Largest deposit so far": case.largest_deposit_mm and wording.millimetres(case.largest_deposit_mm),
        "Reviewer's conclusion": record.conclusion,
        "Comment": record.comment,
    }
    return [Line(element, response) for element, response in responses.items() if response]
