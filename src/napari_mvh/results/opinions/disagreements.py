"""Where two opinions on a case disagree, and how to take over the other person's answer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import shapely
from pydantic import BaseModel

from napari_mvh.cohorts.outline_classes import class_key
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.files import digest_of
from napari_mvh.models.size_rules import AXILLA
from napari_mvh.regions.roi import Roi
from napari_mvh.results.cases.synopsis import CATEGORY_ELEMENT
from napari_mvh.results.opinions.opinion import Opinion, SlideOpinion
from napari_mvh.results.opinions.outline_pairs import pairs_of
from napari_mvh.results.opinions.wording import outline_text, value_text
from napari_mvh.results.remarks import Remarks
from napari_mvh.results.review import Review
from napari_mvh.text import tidy

NOT_OPINIONS = {"reviewer", "finished_at", "case", "case_note"}
"""The remarks that say nothing about the tissue."""
_SIZE_TOLERANCE = 0.05
"""Sizes that differ by less than this share agree, unless a limit between two categories lies between them."""
_PIXEL_TOLERANCE = 0.001


@dataclass(frozen=True)
class Disagreement:
    slide_key: str
    """It is empty for a disagreement about the case as a whole."""
    subject: str
    mine: str
    theirs: str
    values: Mapping[str, Any] = field(default_factory=dict)
    """The fields of the slide's remarks, or of the case's record, that taking theirs sets."""
    my_outline: Roi | None = None
    their_outline: Roi | None = None
    outcome: Roi | None = None
    """The outline that taking theirs puts in the place of mine."""
    mpp: float | None = None

    @property
    def topic(self) -> tuple[str, str]:
        """What is disagreed on, whatever my own answer is."""
        outline = self.their_outline or self.my_outline
        return self.slide_key, self.subject if outline is None else outline.id

    @property
    def key(self) -> str:
        """A digest that changes with either answer, so that a new answer is a new disagreement."""
        return digest_of(self.topic, self.mine, self.theirs)

    @property
    def outlines(self) -> list[Roi]:
        return [roi for roi in (self.my_outline, self.their_outline) if roi is not None]

    @property
    def can_be_taken(self) -> bool:
        """A figure of the synopsis cannot, because it follows from the rest."""
        return bool(self.values or self.outcome or self.mpp)

    def taken_into(self, review: Review) -> Review:
        if self.outcome is not None:
            return review.changing(filter(None, [self.my_outline]), [self.outcome])
        return replace(review.remarking(**self.values), mpp=self.mpp or review.mpp)


def disagreements(mine: Opinion, theirs: Opinion) -> list[Disagreement]:
    """List the case's disagreements, each slide's, and the counts that follow. What they have left open is none."""
    shared = [(slide, other) for slide in mine.slides if (other := theirs.on(slide.key))]
    own_figures = dict(mine.figures) if len(shared) == len(mine.slides) == len(theirs.slides) else {}
    figures = [Disagreement("", name, own_figures.get(name, said), said) for name, said in theirs.figures]
    figures = [each for each in figures if each.mine != each.theirs]
    found = [each for each in figures if each.subject == CATEGORY_ELEMENT]
    found += _in_fields("", mine.particulars, theirs.particulars, theirs.by)
    for slide, other in shared:
        found += _in_fields(slide.key, *_with_counts(slide, other), theirs.by)
        found += _in_pixel_size(slide, other)
        pairs = pairs_of(slide.review.kept, other.review.kept)
        found += filter(None, (_in_outlines(slide, other, *pair, theirs.by) for pair in pairs))
    return found + [each for each in figures if each.subject != CATEGORY_ELEMENT]


def _with_counts(mine: SlideOpinion, theirs: SlideOpinion) -> tuple[Remarks, Remarks]:
    """Return both slides' remarks with their counts of nodes. A model's count is compared only with another count."""
    own, other = mine.review.remarks, theirs.review.remarks
    if mine.nodes is None:
        return own, other
    return own.model_copy(update={"nodes": mine.nodes}), other.model_copy(update={"nodes": theirs.nodes})


def _in_fields(slide_key: str, mine: BaseModel, theirs: BaseModel, author: str) -> Iterator[Disagreement]:
    """Compare every field that a model has, so that a new one needs no code here."""
    for name, about in type(theirs).model_fields.items():
        own, other = getattr(mine, name), getattr(theirs, name)
        if name in NOT_OPINIONS or other is None or other == "":
            continue
        wanted = _joined(own, other, author) if name == "comment" else other
        if _comparable(name, own) != _comparable(name, wanted):
            subject = about.title or name.replace("_", " ").capitalize()
            yield Disagreement(slide_key, subject, value_text(own), value_text(other), {name: wanted})


def _comparable(name: str, value: object) -> object:
    if not isinstance(value, str):
        return value
    return identifier_key(value) if name == "node" else tidy(value).casefold().replace("tumour", "tumor")


def _joined(mine: str, theirs: str, author: str) -> str:
    """Return a comment that holds both, because taking theirs must not lose mine."""
    return mine if theirs in mine else theirs if mine in theirs else f"{mine} {author}: {theirs}"


def _in_pixel_size(mine: SlideOpinion, theirs: SlideOpinion) -> list[Disagreement]:
    own, other = (slide.pixel_um[0] if slide.pixel_um else 0.0 for slide in (mine, theirs))
    if not other or not (own or theirs.review.mpp) or abs(own - other) <= _PIXEL_TOLERANCE * other:
        return []
    return [Disagreement(mine.key, "Pixel size", f"{own:.4g} µm" if own else "unknown", f"{other:.4g} µm", mpp=other)]


def _in_outlines(
    slide: SlideOpinion, other: SlideOpinion, mine: Roi | None, theirs: Roi | None, author: str
) -> Disagreement | None:
    pixel_um = slide.pixel_um or other.pixel_um  # One scale for both, since the scales are compared by themselves.
    subject, outcome = "", theirs
    if theirs is None:
        assert mine is not None
        if mine.state == "accepted" and (mine.is_finding or mine.is_count):
            subject, outcome = "Only I have it", replace(mine, state="rejected")
    elif mine is None:
        subject = "" if theirs.state == "rejected" else "Only they have it"
    else:
        comment = _joined(mine.comment, theirs.comment, author)
        subject, judged = _judged_otherwise(mine, theirs, pixel_um)
        subject = subject or "Comment on a finding" * (comment != mine.comment)
        outcome = replace(judged, comment=comment)
    if not subject:
        return None
    my_text, their_text = (outline_text(roi, pixel_um) for roi in (mine, theirs))
    return Disagreement(slide.key, subject, my_text, their_text, my_outline=mine, their_outline=theirs, outcome=outcome)


def _judged_otherwise(mine: Roi, theirs: Roi, pixel_um: tuple[float, float] | None) -> tuple[str, Roi]:
    """Return how their decision on an outline differs, and the outline as they would have it."""
    if theirs.state == "open":
        return "", mine
    if theirs.state == "rejected":
        return "Decision" * (mine.state != "rejected"), replace(mine, state="rejected")
    if mine.state != theirs.state:
        return "Decision", theirs
    if class_key(mine.class_name) != class_key(theirs.class_name):
        return "Class", theirs
    if mine.is_count:
        is_same = shapely.get_num_coordinates(mine.outline) == shapely.get_num_coordinates(theirs.outline)
        return ("", mine) if is_same else ("Count of cells", theirs)
    return ("", mine) if _is_same_size(mine, theirs, pixel_um) else ("Size", theirs)


def _is_same_size(mine: Roi, theirs: Roi, pixel_um: tuple[float, float] | None) -> bool:
    if mine.outline.equals_exact(theirs.outline, 0.01):
        return True
    own, other = (roi.diameter_um(pixel_um or (1.0, 1.0)) / 1000 for roi in (mine, theirs))
    is_across_a_limit = pixel_um is not None and AXILLA.category(own) != AXILLA.category(other)
    return abs(own - other) <= _SIZE_TOLERANCE * max(own, other) and not is_across_a_limit
