"""Making a case's report as one page. It uses only the plain HTML that Qt can also lay out as a PDF."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import NamedTuple

from napari_mvh.progress import raise_if_cancelled
from napari_mvh.regions.extent import Span
from napari_mvh.regions.roi import Roi
from napari_mvh.results import wording
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases import wording as case_wording
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.composition import composition
from napari_mvh.results.nodes import as_rois
from napari_mvh.results.remarks import now
from napari_mvh.results.reports.pages import embedded, page
from napari_mvh.results.reports.pictures import outlined_picture
from napari_mvh.results.reports.slide_report import tissue_bounds
from napari_mvh.results.review import Review
from napari_mvh.slides.reduced import square_around
from napari_mvh.slides.slide import Slide

_OVERVIEW_PX = 260
_FINDING_PX = 110
_PIXELS_PER_POINT = 2
_LEAST_FIELD_UM = 250
_PICTURED = 3
_LISTED = 15


class _Picture(NamedTuple):
    url: str
    width: int
    height: int


class _Line(NamedTuple):
    number: int
    roi: Roi
    area: str
    length: str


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
    findings: list[_Line] = field(default_factory=list)
    rulers: list[_Line] = field(default_factory=list)
    not_listed: int = 0
    rejected: int = 0
    overview: _Picture | None = None
    close_ups: dict[int, _Picture] = field(default_factory=dict)


def slide_part(reading: SlideReading, analysis: Analysis | None, review: Review, slide: Slide | None) -> SlidePart:
    """Collect what the report shows of one slide. Without `slide`, there are no pictures."""
    part = SlidePart(reading)
    pixel_um = analysis.layout.pixel_um if analysis and analysis.layout else None
    if pixel_um is None or reading.status == "outdated":
        pixel_um = (review.mpp, review.mpp) if review.mpp else slide.pixel_size if slide else None
    rois = review.rois(analysis)
    lines = [_Line(number, roi, *wording.roi_size(roi, pixel_um)) for number, roi in enumerate(rois, 1)]
    part.rulers = [line for line in lines if line.roi.is_ruler and line.roi.state != "rejected"]
    lines = [line for line in lines if not line.roi.is_ruler]
    not_rejected = [line for line in lines if line.roi.state != "rejected"]
    not_rejected.sort(key=lambda line: -line.roi.diameter_um(pixel_um or (1, 1)))
    listed = {line.number for line in not_rejected[:_LISTED]}
    part.findings = not_rejected[:_LISTED] + [line for line in lines if line.roi.comment and line.number not in listed]
    part.rejected = len(lines) - len(not_rejected)
    part.not_listed = sum(not line.roi.comment for line in not_rejected[_LISTED:])
    if analysis is not None:
        _describe(part, analysis, review)
    if reading.accepted_mm is not None and (reading.deposits is None or reading.is_left_out):
        part.deposit = f"Largest deposit {case_wording.millimetres(reading.accepted_mm)}, accepted."
    if analysis is not None and slide is not None:
        span = None if reading.deposits is None else reading.deposits.largest
        shown = [line.roi for line in (*not_rejected, *part.rulers)]
        part.overview = _picture(
            slide, tissue_bounds(slide, analysis, shown), _OVERVIEW_PX, [*as_rois(analysis.nodes), *shown], span
        )
        for line in not_rejected[:_PICTURED]:
            raise_if_cancelled()
            around = square_around(line.roi.outline.bounds, _LEAST_FIELD_UM / (pixel_um or (1, 1))[0])
            part.close_ups[line.number] = _picture(slide, around, _FINDING_PX, [line.roi])
    return part


def _describe(part: SlidePart, analysis: Analysis, review: Review) -> None:
    card = analysis.card
    part.verdict = wording.verdict(analysis)
    part.probabilities = wording.probabilities(analysis)
    part.model = card.name
    part.about_the_model = f"{card.name}: {card.purpose} {card.validation} Checksum {card.digest[:12] or 'unknown'}."
    part.warnings = list(filter(None, [analysis.error, wording.calibration(analysis), *analysis.warnings]))
    if part.reading.deposits is not None:
        part.deposit = case_wording.deposit_answer(part.reading.deposits, analysis)
    if (found := composition(analysis, review)) is not None:
        part.facts = [f"{name}: {text}" for name, text in wording.composition(found).items()]


def _picture(
    slide: Slide, bounds: tuple[float, ...], side_px: int, rois: Sequence[Roi], span: Span | None = None
) -> _Picture:
    pixels = outlined_picture(slide, bounds, _PIXELS_PER_POINT * side_px, rois)
    height, width = (side // _PIXELS_PER_POINT for side in pixels.shape[:2])
    return _Picture(embedded(pixels, "JPEG"), width, height)


def case_page(case: Case, parts: Sequence[SlidePart]) -> str:
    return page(
        "case_report.html",
        case=replace(case, slides=[part.reading for part in parts]),
        parts=parts,
        models=list(dict.fromkeys(part.about_the_model for part in parts if part.model)),
        made=wording.moment(now()),
        wording=wording,
        case_wording=case_wording,
        version=version("napari-mvh"),
    )
