"""What a case needs to know of one of its slides."""

from dataclasses import dataclass, field, replace

from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.files import digest_of
from napari_mvh.results.analysis import GUESSING, Analysis
from napari_mvh.results.cases.deposits import Deposits, deposits_on
from napari_mvh.results.conclusion import conclusion_of, unchecked_among
from napari_mvh.results.remarks import Remarks
from napari_mvh.results.review import Review, finding_meant, outline_classes


@dataclass(frozen=True)
class SlideReading:
    name: str
    status: str
    """An analysis's, or else "missing", "outdated" or "unmeasured"."""
    node: str = ""
    """As a table has it. The reviewer's goes first."""
    deposits: Deposits | None = None
    is_uncertain: bool = True
    is_reviewed: bool = False
    warnings: tuple[str, ...] = ()
    scores_key: str = ""
    """The same for copies of one slide."""
    slide_key: str = ""
    remarks: Remarks = field(default_factory=Remarks)
    conclusion: str = ""
    unchecked: int = 0
    """How many findings nobody has accepted or rejected."""
    is_contradicted: bool = False
    """Whether the reviewer calls it negative, and yet has left deposits standing."""
    is_recalibrated: bool = False
    """Whether its sizes rest on a pixel size that the reviewer entered."""

    @classmethod
    def without_result(cls, name: str, status: str, review: Review) -> "SlideReading":
        known = cls(name, status, is_reviewed=review.finished, slide_key=review.slide_key, remarks=review.remarks)
        return replace(known, conclusion=review.remarks.conclusion)

    @classmethod
    def of(cls, name: str, analysis: Analysis, review: Review) -> "SlideReading":
        review = replace(review.as_of(analysis), slide_key=analysis.slide_key)
        if review.is_ahead_of(analysis):
            return cls.without_result(name, "outdated", review)
        card = analysis.card
        rois = review.rois(analysis)
        deposits = deposits_on(analysis, review, rois)
        reading = replace(
            cls.without_result(name, analysis.status, review),
            deposits=deposits,
            is_uncertain=analysis.uncertain,
            warnings=() if deposits is None else deposits.warnings,
            scores_key=analysis.key,
            is_recalibrated=review.mpp is not None,
            conclusion=conclusion_of(review, analysis, rois),
            unchecked=0 if card.task.is_composition else unchecked_among(rois),
        )
        if card.is_guessing:
            reading = replace(reading, warnings=(GUESSING, *reading.warnings))
        if analysis.tiles_skipped:
            reading = replace(reading, warnings=(*reading.warnings, analysis.screening_warning))
        if deposits is None:
            return reading
        said = review.remarks.conclusion
        if deposits.largest is None and finding_meant(said, card):
            return replace(reading, status="unmeasured")
        if deposits.largest is not None and said and outline_classes(card).role_of(said) == "cut out":
            warning = f"The conclusion is '{said}', yet a deposit is outlined. Reject it, or change the conclusion."
            return replace(reading, is_contradicted=True, warnings=(*reading.warnings, warning))
        has_rois = deposits.by_the_model is not None
        at_odds = analysis.prediction and card.task.disagreement(analysis.prediction, has_rois=has_rois)
        if at_odds and not review.finished:
            return replace(reading, is_uncertain=True, warnings=(*reading.warnings, at_odds))
        return reading

    @property
    def block(self) -> str:
        """Slides with the same one are levels of the same nodes. Without it, the slide's nodes are its own."""
        return identifier_key(self.remarks.node) or self.node

    @property
    def state_key(self) -> str:
        """A digest of all in it that a signature stands for."""
        largest = self.deposits and self.deposits.largest and self.deposits.largest.length_mm
        remarks = self.remarks.model_dump_json(exclude={"case_note", "case"})
        # Why a slide has no result is not stored, and is known again only once it has been tried again.
        status = "missing" if self.status == "failed" else self.status
        return digest_of(status, self.scores_key, self.is_reviewed, self.unchecked, largest, self.block, remarks)
