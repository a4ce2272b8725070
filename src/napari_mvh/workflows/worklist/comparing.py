"""Comparing this user's opinion on a case with one that was received."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from napari_mvh.errors import MvhError
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.opinions.disagreements import Disagreement, disagreements
from napari_mvh.results.opinions.opinion import Opinion
from napari_mvh.results.opinions.wording import not_compared
from napari_mvh.results.store.opinion_store import OpinionStore
from napari_mvh.text import counted
from napari_mvh.workflows.worklist.entry import Entry, Stored
from napari_mvh.workflows.worklist.sending import OwnOpinion

_CACHED_OPINIONS = 8


@dataclass(frozen=True)
class Comparison:
    case: Case
    opinions: list[Opinion]
    """All that were received on the case, the last to arrive first."""
    theirs: Opinion
    disagreements: list[Disagreement]
    kept: set[str]
    """The keys of the disagreements in which the reviewer keeps their own answer."""
    mine_since: set[str]
    """The keys of those that come from what the reviewer changed after sending the case."""
    caveat: str
    store: OpinionStore

    @property
    def tally(self) -> str:
        if not self.disagreements:
            return "No disagreement."
        kept = sum(each.key in self.kept for each in self.disagreements)
        return counted(len(self.disagreements), "disagreement") + (
            f", in {kept} of which you keep yours." if kept else "."
        )

    @property
    def unsettled(self) -> list[Disagreement]:
        """The disagreements that the reviewer has not answered. Figures count only if nothing else explains them."""
        causes = [each for each in self.disagreements if each.can_be_taken] or self.disagreements
        return [each for each in causes if each.key not in self.kept]

    def slide_of(self, disagreement: Disagreement) -> str:
        """Return the name here of the slide that a disagreement is about, or "" if it is about the case."""
        return next((slide.name for slide in self.case.slides if slide.slide_key == disagreement.slide_key != ""), "")

    def standing(self, disagreement: Disagreement) -> str:
        if disagreement.key in self.kept:
            return "Kept mine"
        if disagreement.key in self.mine_since:
            return "Mine is newer"
        return "" if disagreement.can_be_taken else "Follows from the rest"

    def sentence(self, disagreement: Disagreement) -> str:
        """Put a disagreement into words for a reader who is neither of the two."""
        place = self.slide_of(disagreement).rpartition("/")[2]
        subject = "outline" if disagreement.outlines else disagreement.subject
        start = f"{place}, {subject[0].lower()}{subject[1:]}" if place else subject
        mine, theirs = disagreement.mine.rstrip("."), disagreement.theirs.rstrip(".")
        return f"{start}. This report: {mine}. {self.theirs.by}: {theirs}."

    def keep_mine(self, disagreement: Disagreement) -> None:
        self.store.keep_mine(self.theirs.id, disagreement.key, _keys(self.case))


class Comparer:
    """It is asked again after every edit, so it keeps what it has read."""

    def __init__(self, results: Path | None) -> None:
        self.store = OpinionStore(results)
        self._read = lru_cache(_CACHED_OPINIONS)(self.store.read)
        self._own = OwnOpinion()

    def compare(
        self, case: Case, entries: Mapping[str, Entry], on_screen: Mapping[str, Stored], opinion_id: str = ""
    ) -> Comparison | None:
        """Compare with the opinion that has this id, or else with the last to arrive. Return None if there is none."""
        keys = _keys(case)
        if not (opinions := list(map(self._read, self.store.received(keys)))):
            return None
        theirs = next((each for each in opinions if each.id == opinion_id), opinions[0])
        mine = self._own.on(case, entries, on_screen)
        found = disagreements(mine, theirs)
        since = set()
        for sent in map(self._read, self.store.sent(keys)[:1]):
            topics = {each.topic for each in disagreements(sent, theirs)}
            on_sent_slides = (each for each in found if sent.on(each.slide_key) or not each.slide_key)
            since = {each.key for each in on_sent_slides if each.topic not in topics and each.can_be_taken}
        kept = self.store.kept(theirs.id, keys)
        return Comparison(case, opinions, theirs, found, kept, since, not_compared(mine, theirs), self.store)


def second_opinions(case: Case, entries: Mapping[str, Entry], on_screen: Mapping[str, Stored]) -> list[Comparison]:
    """Compare a case with the newest opinion of each person who has sent one, for its report."""
    comparer = Comparer(results_folder(entries.values()))
    first = comparer.compare(case, entries, on_screen)
    newest = {each.by: each.id for each in sorted(first.opinions if first else [], key=lambda each: each.at)}
    return list(filter(None, (comparer.compare(case, entries, on_screen, each) for each in newest.values())))


def open_disagreements(case: Case, entries: Mapping[str, Entry], on_screen: Mapping[str, Stored]) -> list[str]:
    """Return what the reviewer should be told of the second opinions before a sign-off."""
    try:
        comparisons = second_opinions(case, entries, on_screen)
    except MvhError:
        return ["A second opinion was received, but could not be read or compared."]
    return [
        f"{counted(len(each.unsettled), 'disagreement')} with {each.theirs.by} to settle, under Opinion."
        for each in comparisons
        if each.unsettled
    ]


def results_folder(entries: Iterable[Entry]) -> Path | None:
    """Return the folder that these entries were listed from, if it is a folder of results."""
    return next((entry.results.parents[entry.name.count("/")] for entry in entries if entry.results), None)


def _keys(case: Case) -> list[str]:
    return [slide.slide_key for slide in case.slides if slide.slide_key]
