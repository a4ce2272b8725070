"""All that one person makes of a case at one time. It is what a case file holds, and it never changes."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import shapely

from napari_mvh.cohorts.stains import Stain
from napari_mvh.regions.formats.reading import plain_text
from napari_mvh.regions.roi import Roi, joined_area
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases.particulars import IDENTIFIERS, Particulars
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.cases.synopsis import CATEGORY_ELEMENT, Line
from napari_mvh.results.remarks import CaseNote, now
from napari_mvh.results.review import Review
from napari_mvh.slides.files.keys import is_same_slide

_COMPUTED_ELEMENTS = ("Total nodes", "Nodes with", "Largest deposit", CATEGORY_ELEMENT)


@dataclass(frozen=True)
class SlideOpinion:
    name: str
    """The slide's name without its folders."""
    review: Review
    """It stands without a result: it holds the model's findings, and the block, level and stain that were proposed."""
    pixel_um: tuple[float, float] | None
    nodes: int | None
    """The count of nodes, whether it is the reviewer's or the model's."""

    @property
    def key(self) -> str:
        return self.review.slide_key

    @classmethod
    def of(cls, slide: SlideReading, review: Review, pixel_um: tuple[float, float] | None) -> "SlideOpinion":
        """`review` comes from `standing_alone`."""
        is_stain_known = slide.stated.stain or slide.colours or slide.stain != Stain.HE
        section = {"node": slide.block_name, "level": slide.level, "stain": slide.stain if is_stain_known else None}
        review = review.remarking(**section, case="", case_note=CaseNote())
        return cls(
            plain_text(slide.name.rpartition("/")[2]),
            replace(review, slide_key=slide.slide_key, finished=slide.is_reviewed),
            (review.mpp, review.mpp) if review.mpp else pixel_um,
            slide.remarks.nodes if slide.deposits is None else slide.nodes,
        )


def standing_alone(review: Review, analysis: Analysis | None) -> Review:
    """Return a review that keeps all its ROIs. A finding that was deleted shows as rejected, so that it can be seen."""
    rois = review.rois(analysis)
    areas = [roi for roi in rois if roi.is_area]
    tree = shapely.STRtree([roi.outline for roi in areas])
    deleted: list[Roi] = []
    redrawn: list[Roi] = []
    for roi in {roi.identity: roi for roi in review.replaced}.values():
        nearby = [areas[index] for index in tree.query(roi.outline)]
        (redrawn if _was_redrawn(roi, nearby) else deleted).append(roi)
    rejected = [replace(roi, source="model", state="rejected") for roi in deleted]
    return replace(review, kept=(*rois, *rejected), replaced=tuple(redrawn))


def _was_redrawn(gone: Roi, nearby: list[Roi]) -> bool:
    """Whether other outlines cover most of a finding that is gone, or a person has drawn a smaller one inside it."""
    drawn = (roi.outline for roi in nearby if roi.source == "person")
    is_covered = (gone.outline & joined_area(nearby)).area > gone.outline.area / 2
    return is_covered or any((gone.outline & outline).area > outline.area / 2 for outline in drawn)


class Signature(NamedTuple):
    by: str
    at: datetime
    conclusion: str
    reason: str


@dataclass(frozen=True)
class Opinion:
    by: str
    at: datetime
    case: str
    particulars: Particulars
    figures: tuple[Line, ...]
    """The lines of the synopsis that follow from the slides. There are none unless the case has a category."""
    signatures: tuple[Signature, ...]
    is_signed_off: bool
    slides: tuple[SlideOpinion, ...]
    id: str = ""
    """The checksum of its file, if it has one."""

    @classmethod
    def of(cls, case: Case, slides: list[SlideOpinion], by: str) -> "Opinion":
        synopsis = case.synopsis
        lines = synopsis.lines if synopsis is not None and synopsis.category else ()
        # The file may travel by email, and a colleague who has the slides does not need the identifiers.
        entered = case.record.model_dump(include=Particulars.model_fields.keys() - IDENTIFIERS.keys())
        return cls(
            by,
            now(),
            plain_text(case.name.rpartition("/")[2]),
            Particulars(**entered | {"conclusion": case.standing_conclusion}),
            tuple(line for line in lines if line.element.startswith(_COMPUTED_ELEMENTS)),
            tuple(Signature(each.by, each.at, each.conclusion, each.reason) for each in case.record.sign_offs),
            case.is_signed_off,
            tuple({slide.key: slide for slide in reversed(slides)}.values())[::-1],  # Copies of a slide count once.
        )

    @property
    def category(self) -> str:
        return dict(self.figures).get(CATEGORY_ELEMENT, "")

    def on(self, slide_key: str) -> SlideOpinion | None:
        return next((slide for slide in self.slides if slide_key and is_same_slide(slide.key, slide_key)), None)
