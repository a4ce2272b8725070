"""Opening a colleague's case file. It fills only what nobody here has worked on, and is otherwise kept beside it."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from napari_mvh.cohorts.names import first_few
from napari_mvh.errors import MvhError, StorageError
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases.grouping import cases_of
from napari_mvh.results.cases.record import CaseRecord
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.opinions.disagreements import NOT_OPINIONS
from napari_mvh.results.opinions.opinion import Opinion, SlideOpinion
from napari_mvh.results.review import Review
from napari_mvh.results.store.opinion_file import read_opinion
from napari_mvh.results.store.opinion_store import OpinionStore
from napari_mvh.slides.tissue.tissue_map import TissueEdits
from napari_mvh.text import counted
from napari_mvh.workflows.worklist.comparing import results_folder
from napari_mvh.workflows.worklist.entry import Entry, edit_review, read_entry
from napari_mvh.workflows.worklist.grouping import EACH_ALONE, group_listing, rule_for
from napari_mvh.workflows.worklist.listing import Listing, list_folder

_BLANK = Review().state
_EACH_ONES_OWN = {"conclusion", "comment"}
"""These fields of a case are the opinion itself, so a colleague starts with none."""


@dataclass(frozen=True)
class Receipt:
    opinion: Opinion
    folder: Path | None = None
    slides: tuple[str, ...] = ()
    """The names here of the opinion's slides. If there are none, nothing was stored."""
    has_changed_the_list: bool = False
    message: str = ""

    def needs_listing_again(self, listed: Container[str]) -> bool:
        return self.has_changed_the_list or not all(name in listed for name in self.slides)


def receive_case(path: Path, folder: Path | None) -> Steps[Receipt]:
    """Find a case file's slides in a folder of slides or of results, by their content, and store it with them."""
    yield Progress("Reading the case")
    opinion = read_opinion(path)
    if OpinionStore().was_sent(opinion.id):
        raise StorageError("is the file that you sent. Open the one that your colleague saves with Send case.", path)
    if folder is None:
        return Receipt(opinion)
    listing = yield from list_folder(folder)
    entries = {}
    for done, entry in enumerate(listing.entries):
        yield Progress("Looking for the case's slides", done, len(listing.entries))
        entries[entry.name] = entry if entry.reading else read_entry(entry)
    theirs = {name: slide for name, entry in entries.items() if (slide := opinion.on(entry.key))}
    notes = _about_missing_slides(opinion, entries, theirs)
    if not theirs:
        return Receipt(opinion, listing.folder, message=" ".join(notes))
    store = OpinionStore(results_folder(entries.values()))
    keys = [entries[name].key for name in theirs]
    before = [entry.as_read.review_version for entry in entries.values()]
    has_filled_the_record = False
    new = {name: slide for name, slide in theirs.items() if not store.received([entries[name].key])}
    if new and not store.sent(keys):  # An answer to a case that was sent from here is only ever compared.
        notes += _take_over(listing, entries, opinion, new)
        has_filled_the_record = len(new) == len(theirs) and _fill_record(listing, entries, opinion)
    store.add_received(path, opinion.id, keys)
    has_changed = has_filled_the_record or before != [entry.as_read.review_version for entry in entries.values()]
    return Receipt(opinion, listing.folder, tuple(theirs), has_changed, " ".join(notes))


def _about_missing_slides(opinion: Opinion, entries: dict[str, Entry], found: dict[str, SlideOpinion]) -> list[str]:
    keys = {slide.key for slide in found.values()}
    missing = [slide.name for slide in opinion.slides if slide.key not in keys]
    others = {name.rpartition("/")[2].casefold() for name in entries.keys() - found.keys()}
    groups = {
        "Not in this folder": [name for name in missing if name.casefold() not in others],
        "The slide of this name here is not the one that they saw": [n for n in missing if n.casefold() in others],
    }
    return [f"{cause}: {first_few(names, len(names))}." for cause, names in groups.items() if names]


def _cases(listing: Listing, entries: dict[str, Entry]) -> list[Case]:
    """Group the slides as the window will."""
    try:
        grouping = group_listing(listing, rule_for(listing))
    except MvhError:
        grouping = group_listing(listing, EACH_ALONE)
    return cases_of(grouping, [entry.as_read for entry in entries.values()], listing.records.with_record)


def _moves(opinion: Opinion, cases: Sequence[Case], members: set[str]) -> dict[str, str]:
    """Return the case to move each slide to, so that they make one. No case that is settled here loses a slide."""
    holding = [case for case in cases if any(slide.name in members for slide in case.slides)]
    home = next((case for case in holding if _is_settled(case) or case.name == opinion.case), None)
    if {slide.name for slide in holding[0].slides} == members or (home is not None and home.record.sign_offs):
        return {}
    name = _free_name(opinion, cases) if home is None else home.name
    loose = (slide.name for case in holding if case is not home and not _is_settled(case) for slide in case.slides)
    return {slide: name for slide in loose if slide in members}


def _take_over(
    listing: Listing, entries: dict[str, Entry], opinion: Opinion, new: dict[str, SlideOpinion]
) -> list[str]:
    """Bring the slides into one case, and give their review to the `new` ones that have none. Return notes."""
    cases = _cases(listing, entries)
    moves = _moves(opinion, cases, {name for name, entry in entries.items() if opinion.on(entry.key)})
    signed = {slide.name for case in cases if case.record.sign_offs for slide in case.slides}
    blank = {name: new[name].review for name in new.keys() - signed if entries[name].review_state == _BLANK}
    notes = [f"Their outlines and decisions are now on {counted(len(blank), 'slide')}, for you to review."] * bool(
        blank
    )
    notes += [f"Your own work on {counted(len(new) - len(blank), 'slide')} is unchanged."] * (len(new) > len(blank))
    for name in sorted({*moves, *blank}):
        entries[name], notice = edit_review(entries[name], partial(_taking_over, blank.get(name), moves.get(name)))
        notes += [notice] if notice and notice not in notes else []
    return notes


def _is_settled(case: Case) -> bool:
    """Whether somebody here has written about the case, or has said which slides it has."""
    return case.record != CaseRecord() or any(slide.remarks.case for slide in case.slides)


def _free_name(opinion: Opinion, cases: Sequence[Case]) -> str:
    """Two labs may both have a case 1, and joining them would mix two patients."""
    taken = {case.name.casefold() for case in cases}
    names = (f"{opinion.case} ({number})" if number > 1 else opinion.case for number in count(1))
    return next(name for name in names if name and name.casefold() not in taken)


def _taking_over(theirs: Review | None, case: str | None, review: Review, _: Analysis | None) -> Review:
    """The tick "Reviewed" stays each person's own. So does the threshold, which could hide findings."""
    review = review.remarking(case=case) if case else review
    if theirs is None or review.state != _BLANK:
        return review
    entered = review.remarks.model_dump(exclude_defaults=True).keys()
    return replace(
        review.remarking(**theirs.remarks.model_dump(exclude={*NOT_OPINIONS, *entered})),
        kept=theirs.kept,
        replaced=theirs.replaced,
        tissue_edits=theirs.tissue_edits if review.tissue_edits == TissueEdits() else review.tissue_edits,
        mpp=review.mpp or theirs.mpp,
    )


def _fill_record(listing: Listing, entries: dict[str, Entry], opinion: Opinion) -> bool:
    """Enter what the case's record here leaves unspecified. Return whether there was anything to enter."""
    case, *others = (case for case in _cases(listing, entries) if any(opinion.on(s.slide_key) for s in case.slides))
    if others or case.record.sign_offs or not all(opinion.on(slide.slide_key) for slide in case.slides):
        return False
    entered = case.record.model_dump(exclude_defaults=True).keys()
    values = opinion.particulars.model_dump(exclude_defaults=True, exclude={*_EACH_ONES_OWN, *entered})
    listing.records.write(case, None, **values)
    listing.records.save()
    return bool(values)
