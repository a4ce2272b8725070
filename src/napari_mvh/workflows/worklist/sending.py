"""Writing the file that hands a case to a colleague."""

from collections.abc import Mapping
from pathlib import Path

from napari_mvh.cohorts.names import first_few
from napari_mvh.errors import StorageError
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.opinions.opinion import Opinion, SlideOpinion, standing_alone
from napari_mvh.results.review import Review
from napari_mvh.results.store.opinion_file import write_opinion
from napari_mvh.results.store.opinion_store import OpinionStore
from napari_mvh.text import counted
from napari_mvh.workflows.batch.geometry import geometry_of
from napari_mvh.workflows.worklist.entry import Entry, Stored, load


class OwnOpinion:
    """Puts together this user's opinion on a case. Slides that have not changed since the last time are not read."""

    def __init__(self) -> None:
        self._read: dict[tuple[str, ...], tuple[Review, tuple[float, float] | None]] = {}

    def on(self, case: Case, entries: Mapping[str, Entry], on_screen: Mapping[str, Stored], by: str = "") -> Opinion:
        """A slide that has no key, because its file could not be read, is left out."""
        earlier, self._read = self._read, {}
        slides = []
        for slide in case.slides:
            if slide.slide_key and (entry := entries.get(slide.name)):
                version = (slide.slide_key, slide.result_version, slide.review_version)
                if (known := None if slide.name in on_screen else earlier.get(version)) is None:
                    analysis, review, _ = on_screen.get(slide.name) or load(entry)
                    known = standing_alone(review, analysis), geometry_of(entry.slide, analysis, review).pixel_um
                self._read |= {} if slide.name in on_screen else {version: known}
                slides.append(SlideOpinion.of(slide, *known))
        return Opinion.of(case, slides, by)


def send_case(
    path: Path, case: Case, entries: Mapping[str, Entry], on_screen: Mapping[str, Stored], by: str
) -> Steps[str]:
    """Write the case file, and return a message for the user."""
    yield Progress("Saving the case")
    opinion = OwnOpinion().on(case, entries, on_screen, by)
    if not opinion.slides:
        raise StorageError("has no slide that can be read, so it cannot be sent.", case.name)
    OpinionStore().add_sent(path, write_opinion(path, opinion), [slide.key for slide in opinion.slides])
    left_out = [slide.name for slide in case.slides if not slide.slide_key]
    note = f" It lacks {first_few(left_out)}, which could not be read." if left_out else ""
    return f"Saved {path.name}, with the outlines and decisions of {counted(len(opinion.slides), 'slide')}.{note}"
