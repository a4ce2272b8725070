"""Reading the notes and sign-offs of release 0.2, which kept a copy of a case's note in each slide's review.

Such a sign-off holds only a digest of what was signed. That digest is computed here as 0.2 did, and must not change.
"""

from collections.abc import Sequence

from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.files import digest_of
from napari_mvh.models.size_rules import Category, SizeRules
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import CaseRecord, SignOff, SlideState
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.pathology_terms import categories_allowed
from napari_mvh.results.remarks import CaseNote

_SIGNED_REMARKS = {"conclusion", "comment", "reviewer", "finished_at", "node", "nodes", "positive_nodes"}


def old_note(case: Case) -> CaseNote | None:
    """Return the latest of the copies that the case's slides hold."""
    notes = {note.written_at: note for slide in case.slides if (note := slide.remarks.case_note).written_at}
    members = notes and digest_of(sorted(slide.slide_key or slide.name for slide in case.slides))
    times = [time for time, note in notes.items() if note.case == case.name or note.members == members]
    return notes[max(times)] if times else None


def old_sign_off(case: Case, note: CaseNote) -> SignOff | None:
    """Convert a note's signature. If the case is no longer as it was signed, only the name and the time are known."""
    if note.signed_at is None:
        return None
    digest = digest_of(case.name, note.conclusion, note.comment, sorted(map(_digest_of_slide, case.slides)))
    if digest != note.signed_on or any(slide.is_edited for slide in case.slides):
        return SignOff(by=note.signed_by, at=note.signed_at)
    signed = Case(case.name, case.slides, CaseRecord(comment=note.comment)).signed(note.signed_by, note.conclusion)
    counted = [slide for slide in case.slides if not slide.is_left_out]
    measured = [slide.deposits for slide in counted if slide.deposits and _status(slide) == "complete"]
    then: dict[str, object] = {"at": note.signed_at, "synopsis": None, "most_positive_nodes": None}
    if measured and len(measured) == len(counted):
        rules = measured[0].rules
        gravest = max(each.category_of(each.largest) for each in measured)
        then |= _as_staged_then(counted, rules, gravest)
        # That release left some accepted deposits out of its stage, and nobody has signed for those.
        accepted = [rules.category(slide.accepted_mm) for slide in case.slides] + [each.category for each in measured]
        then |= {"slides": ()} if max(accepted) > gravest else {}
    return signed.model_copy(update=then)


def _as_staged_then(counted: Sequence[SlideReading], rules: SizeRules, gravest: Category) -> dict[str, object]:
    """Return the figures that the signer saw. Release 0.2 took the worst level of each block, and asked nothing."""
    blocks: dict[str | int, list[SlideState]] = {}
    for place, slide in enumerate(counted):
        blocks.setdefault(_block(slide) or place, []).append(slide.state)
    positive = sum(max(level.positive_nodes for level in levels) for levels in blocks.values())
    return {
        "stage": rules.stage([gravest] * max(1, positive)),
        "positive_nodes": positive,
        "examined_nodes": sum(max(level.nodes for level in levels) for levels in blocks.values()),
        "largest_deposit_mm": max(slide.largest_deposit_mm or 0.0 for slide in counted),
    }


def _block(slide: SlideReading) -> str:
    return identifier_key(slide.remarks.node) or slide.node


def _status(slide: SlideReading) -> str:
    allowed = categories_allowed(slide.remarks.conclusion)
    if slide.deposits and slide.deposits.largest is None and allowed and Category.NEGATIVE not in allowed:
        return "unmeasured"
    return "missing" if slide.status == "failed" else slide.status


def _digest_of_slide(slide: SlideReading) -> str:
    counts = {"nodes": slide.nodes, "positive_nodes": slide.positive_nodes()}
    remarks = slide.remarks.model_copy(update=counts).model_dump_json(include=_SIGNED_REMARKS)
    checked = (slide.is_reviewed, slide.unchecked)
    return digest_of(_status(slide), slide.scores_key, *checked, slide.largest_deposit_mm, _block(slide), remarks)
