"""What a case needs to know of one of its slides."""

from dataclasses import dataclass, field, replace

from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.cohorts.stains import Stain
from napari_mvh.files import digest_of
from napari_mvh.models.card import ModelCard
from napari_mvh.models.size_rules import Category
from napari_mvh.results.analysis import GUESSING, Analysis
from napari_mvh.results.cases.deposits import (
    Deposits,
    accepted_deposits,
    count_nodes,
    count_positive_nodes,
    deposits_on,
    largest_among,
    unknown_classes,
)
from napari_mvh.results.cases.record import SlideState
from napari_mvh.results.conclusion import conclusion_of, unchecked_among
from napari_mvh.results.pathology_terms import ANY_DEPOSIT, categories_allowed
from napari_mvh.results.remarks import Remarks
from napari_mvh.results.review import Review, finding_meant, outline_classes
from napari_mvh.results.wording import conclusion_text


@dataclass(frozen=True)
class SlideReading:
    name: str
    status: str
    """The analysis's status, or else "missing", "outdated", "out_of_scope" or "unmeasured"."""
    node: str = ""
    """The node that a table of cases gives the slide. A name that the reviewer typed overrides it."""
    deposits: Deposits | None = None
    is_uncertain: bool = True
    is_reviewed: bool = False
    warnings: tuple[str, ...] = ()
    scores_key: str = ""
    """A digest of the tiles' scores, which the sign-offs of release 0.2 cover."""
    slide_key: str = ""
    result_version: str = ""
    """A digest of what decides the model's ROIs, by which a sign-off knows whether the result has changed."""
    review_version: str = ""
    is_edited: bool = False
    remarks: Remarks = field(default_factory=Remarks)
    conclusion: str = ""
    unchecked: int = 0
    """How many findings nobody has accepted or rejected."""
    accepted_mm: float | None = None
    """The largest deposit that a person accepted or drew. It counts whatever became of the analysis."""
    obstacles: tuple[str, ...] = ()
    """What in the review cannot be accounted for, and so keeps the case from having a stage."""
    contradiction: str = ""
    """How the reviewer's conclusion disagrees with the outlines."""
    is_recalibrated: bool = False
    """Whether its sizes rest on a pixel size that the reviewer entered."""
    out_of_scope: str = ""
    """Why the model could not judge it, in brief."""

    @classmethod
    def without_result(
        cls, name: str, status: str, review: Review, card: ModelCard | None, pixel_um: tuple[float, float] | None
    ) -> "SlideReading":
        """Read a review by itself. `card` is the model that was tried on the slide, if any was."""
        known = cls(name, status, is_reviewed=review.finished, slide_key=review.slide_key, remarks=review.remarks)
        said = review.remarks.conclusion
        known = replace(known, conclusion=said, review_version=review.version, is_edited=review.is_edited)
        if card is not None and card.size_rules is None:
            return known
        pixel_um = (review.mpp, review.mpp) if review.mpp else pixel_um
        accepted = accepted_deposits(review, card)
        largest = None if pixel_um is None else largest_among(accepted, pixel_um)
        obstacles = ["has a deposit that cannot be measured without a pixel size"] if accepted and not largest else []
        if unknown := unknown_classes(review, card):
            cause = f"has outlines that may or may not be deposits: {first_few(unknown)}"
            obstacles.append(f"{cause}. Relabel them, for example as tumour, normal or other")
        allowed = _allowed_by(said, card)
        if said and allowed is None:
            obstacles.append(f"has the conclusion '{said}', which is not understood. Move it to the comment")
        elif allowed and Category.NEGATIVE not in allowed and not accepted and review.remarks.nodes == 0:
            obstacles.append("is called positive, but has no outline to measure")
        return replace(known, accepted_mm=largest and largest.length_mm, obstacles=tuple(obstacles))

    @classmethod
    def of(
        cls, name: str, analysis: Analysis, review: Review, pixel_um: tuple[float, float] | None = None
    ) -> "SlideReading":
        """`pixel_um` is the slide's own pixel size, which is needed only if the analysis has none."""
        review = replace(review.as_of(analysis), slide_key=analysis.slide_key)
        card = analysis.card
        pixel_um = (analysis.layout and analysis.layout.pixel_um) or pixel_um
        if review.is_ahead_of(analysis):
            return cls.without_result(name, "outdated", review, card, pixel_um)
        rois = review.rois(analysis)
        deposits = deposits_on(analysis, review, rois)
        reading = replace(
            cls.without_result(name, analysis.status, review, card, pixel_um),
            deposits=deposits,
            is_uncertain=analysis.uncertain,
            warnings=() if deposits is None else deposits.warnings,
            scores_key=analysis.key,
            result_version=digest_of(analysis.status, analysis.key, analysis.threshold),
            is_recalibrated=review.mpp is not None,
            conclusion=conclusion_text(card, conclusion_of(review, analysis, rois), review.remarks),
            unchecked=0 if card.task.is_composition else unchecked_among(rois),
        )
        if analysis.scope.problems:
            # Once a person has reviewed the slide, their outlines count, although the model could not judge it.
            status = "out_of_scope" if reading.status == "complete" and not review.finished else reading.status
            reading = replace(reading, status=status, out_of_scope=analysis.scope.in_brief)
        if card.is_guessing:
            reading = replace(reading, warnings=(GUESSING, *reading.warnings))
        if analysis.tiles_skipped:
            reading = replace(reading, warnings=(*reading.warnings, analysis.screening_warning))
        if deposits is None:
            return reading
        said = review.remarks.conclusion
        if (allowed := _allowed_by(said, card)) and deposits.category not in allowed:
            if deposits.largest is None:
                return replace(reading, status="unmeasured")
            contradiction = f"is called '{said}', but its outlines give {deposits.category.text}"
            return replace(reading, contradiction=contradiction)
        if deposits.question_of_joining and not review.finished:
            reading = replace(reading, is_uncertain=True, warnings=(*reading.warnings, deposits.question_of_joining))
        if (at_odds := analysis.disagreement) and not review.finished:
            return replace(reading, is_uncertain=True, warnings=(*reading.warnings, at_odds))
        return reading

    def failed(self) -> "SlideReading":
        """Return the reading after a failed analysis, when an earlier result may no longer be relied on."""
        return replace(self, status="failed", deposits=None, is_uncertain=True)

    @property
    def nodes(self) -> int:
        return count_nodes(self.deposits, self.remarks)

    def positive_nodes(self, *, by_the_model: bool = False) -> int:
        return count_positive_nodes(self.deposits, self.remarks, by_the_model=by_the_model)

    @property
    def largest_deposit_mm(self) -> float | None:
        return self.deposits.largest.length_mm if self.deposits and self.deposits.largest else None

    @property
    def is_left_out(self) -> bool:
        """Whether the slide adds no node to its case. Only a person can leave out a slide that is not complete."""
        return self.remarks.nodes == 0 or (self.status == "complete" and self.nodes == 0)

    @property
    def block(self) -> str:
        """Slides with the same block are levels of the same nodes. Without a block, a slide's nodes are its own."""
        return identifier_key(self.remarks.node) or self.node

    @property
    def level(self) -> str:
        return self.remarks.level

    @property
    def stain(self) -> Stain:
        return self.remarks.stain or Stain.HE

    @property
    def state(self) -> SlideState:
        is_positive = self.deposits is not None and self.deposits.category.is_positive
        return SlideState(
            name=self.name,
            slide_key=self.slide_key,
            result_version=self.result_version,
            review_version=self.review_version,
            block=self.block,
            nodes=self.nodes,
            positive_nodes=min(self.nodes, self.positive_nodes()) if is_positive else 0,
            largest_deposit_mm=self.largest_deposit_mm,
        )


def _allowed_by(conclusion: str, card: ModelCard | None) -> frozenset[Category] | None:
    """Return the categories that agree with a conclusion in the field's words, or in the model's own."""
    if (allowed := categories_allowed(conclusion)) or card is None or not conclusion:
        return allowed
    if finding_meant(conclusion, card):
        return ANY_DEPOSIT
    return frozenset({Category.NEGATIVE}) if outline_classes(card).role_of(conclusion) == "cut out" else None
