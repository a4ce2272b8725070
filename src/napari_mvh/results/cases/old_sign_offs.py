"""Reading the notes and sign-offs of release 0.2, which kept a copy of a case's note in each slide's review.

Such a sign-off holds only a digest of what was signed. That digest is computed here as 0.2 did, and must not change.
"""

from napari_mvh.files import digest_of
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.cases.record import CaseRecord, SignOff
from napari_mvh.results.cases.staging import Case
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
    as_noted = Case(case.name, case.slides, CaseRecord(comment=note.comment))
    return as_noted.signed(note.signed_by, note.conclusion).model_copy(update={"at": note.signed_at})


def _digest_of_slide(slide: SlideReading) -> str:
    counts = {"nodes": slide.nodes, "positive_nodes": slide.positive_nodes()}
    remarks = slide.remarks.model_copy(update=counts).model_dump_json(include=_SIGNED_REMARKS)
    status = "missing" if slide.status == "failed" else slide.status
    largest = slide.largest_deposit_mm
    return digest_of(status, slide.scores_key, slide.is_reviewed, slide.unchecked, largest, slide.block, remarks)
