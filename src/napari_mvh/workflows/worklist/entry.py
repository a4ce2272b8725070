"""One slide of the worklist: what is stored for it, and changing its review without opening it."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from napari_mvh.errors import MvhError, OtherSlideError, SlideError, StorageError
from napari_mvh.features.bag import Layout
from napari_mvh.results import wording
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases.reading import SlideReading
from napari_mvh.results.review import REVIEW_FILE, Review, rescored
from napari_mvh.results.store.result_files import read_failure
from napari_mvh.results.store.result_store import ResultStore
from napari_mvh.results.store.review_file import ReviewFile, own_folder, review_folder
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE
from napari_mvh.results.store.window_store import WindowStore
from napari_mvh.slides.files.keys import slide_key_of

ReviewChange = Callable[[Review, Analysis | None], Review]


class Stored(NamedTuple):
    analysis: Analysis | None
    review: Review
    failure: str = ""
    """Why a run failed after the analysis was finished."""


@dataclass(frozen=True)
class Entry:
    """A row of the worklist."""

    name: str
    slide: Path
    results: Path | None = None
    """The folder that `analyse` wrote, where that is what was opened."""
    reading: SlideReading | None = None
    """None until the store has been asked."""
    model: str = ""
    verdict: str = ""
    probability: float | None = None
    """For a detector, of any finding; for a subtyper, of its verdict."""
    priority: float | None = None
    """That probability or, where the model gives one, the risk, the measurement or the expected grade."""
    warnings: tuple[str, ...] = ()
    error: str = ""
    review_state: str = Review().state
    stamp: str = ""
    """What the file system said of its files before they were read."""

    @property
    def key(self) -> str:
        return "" if self.reading is None else self.reading.slide_key

    @property
    def as_read(self) -> SlideReading:
        return self.reading or SlideReading(self.name, "missing")

    def showing(self, stored: Stored) -> "Entry":
        analysis, review, failure = stored
        bare = Entry(self.name, self.slide, self.results, review_state=review.state)
        if analysis is None:
            return replace(bare, reading=SlideReading.without_result(self.name, "missing", review))
        probability = priority = None
        if analysis.output is not None and analysis.prediction is not None:
            answer = (analysis.output.probabilities, analysis.output.class_index)
            probability = None if analysis.scope.problems else analysis.card.task.shown_probability(*answer)
            priority = analysis.card.task.priority(*answer)
        reading = replace(SlideReading.of(self.name, analysis, review), slide_key=review.slide_key)
        entry = replace(
            bare,
            reading=reading,
            model=analysis.card.name,
            verdict=wording.verdict(analysis),
            probability=probability,
            priority=priority,
            warnings=tuple(analysis.warnings),
            error=analysis.error,
            review_state=replace(review, finished=reading.is_reviewed).state,
        )
        return entry.failed(failure) if failure else entry

    def failed(self, error: str) -> "Entry":
        return replace(self, error=error, stamp="", reading=replace(self.as_read, status="failed", deposits=None))


def load(entry: Entry) -> Stored:
    """What opening the slide would show. The review has the slide's key, if that is known."""
    store = WindowStore(slide_key_of(entry.slide)) if entry.results is None else ResultStore(entry.results)
    analysis = store.latest()
    key = store.slide_key if isinstance(store, WindowStore) else _key_of(analysis)
    review = Review()
    with suppress(OtherSlideError):
        review = Review.read(_review_file(entry, key), key)
    review = replace(review, slide_key=key)
    if analysis is None:
        return Stored(None, review)
    review = replace(review, kept=tuple(rescored(review.kept, analysis))).as_of(analysis)
    source = entry.slide if entry.results is None else analysis.source
    return Stored(replace(analysis, source=source), review, read_failure(store.folder))


def placed_result(entry: Entry, at_hand: Mapping[str, Stored]) -> tuple[Analysis, Layout, Review] | None:
    """None unless the slide has a readable result whose tiles have places. `at_hand` stands in for what is stored."""
    with suppress(MvhError):
        analysis, review, _ = at_hand.get(entry.name) or load(entry)
        if analysis is not None and analysis.layout is not None:
            return analysis, analysis.layout, review
    return None


def read_entry(entry: Entry) -> Entry:
    try:
        key = entry.key if entry.results else slide_key_of(entry.slide)
        stamp = stamp_of(entry, key)
        stored = load(entry)
    except MvhError as error:
        return entry.failed(str(error))
    if key != stored.review.slide_key:  # a result has to be read before it says whose it is
        stamp = stamp_of(entry, stored.review.slide_key)
    shown = replace(entry, slide=stored.analysis.source) if stored.analysis else entry
    return replace(shown.showing(stored), stamp=stamp)


def stamp_of(entry: Entry, key: str) -> str:
    """It changes with the slide, its result and its review. Our files are replaced, which their folders notice."""
    folders = [own_folder(key), review_folder(key)] if key else []
    paths = [entry.results / SNAPSHOT_FILE, entry.results] if entry.results else [entry.slide]
    facts = []
    for path in dict.fromkeys([*paths, *folders, _review_file(entry, key)]):
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 (twice as fast, for thousands of slides)
            facts.append(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    return " ".join(facts)


def edit_review(entry: Entry, change: ReviewChange) -> tuple[Entry, str]:
    """Change the review of a slide that is not open. Returns the entry as it is then, and a notice or ""."""
    analysis, review, _ = load(entry)
    if not review.slide_key:
        raise StorageError("is not at hand, so nothing can be noted on it.", entry.slide)
    notice = ""
    if entry.results is not None and analysis is not None and analysis.slide_key:
        notice = WindowStore.adopt(review.slide_key, entry.results)
    file = ReviewFile(review.slide_key)
    with suppress(OtherSlideError):  # which saving then sets aside
        file.read()
    layout = None if analysis is None else analysis.layout
    frame = (None, (0, 0)) if layout is None else (layout.pixel_um, layout.bounds_origin)
    notice = file.save(change(review, analysis).after(review), *frame) or notice
    return read_entry(entry), notice


def _key_of(analysis: Analysis | None) -> str:
    if analysis is not None:
        with suppress(SlideError):
            return analysis.slide_key or slide_key_of(analysis.source)
    return ""


def _review_file(entry: Entry, key: str) -> Path:
    """A results folder's own review goes before one that is kept elsewhere, as when the slide is opened."""
    if entry.results is not None and (not key or (entry.results / REVIEW_FILE).exists()):
        return entry.results / REVIEW_FILE
    return review_folder(key) / REVIEW_FILE
