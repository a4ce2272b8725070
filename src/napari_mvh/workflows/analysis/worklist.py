"""The slides of a folder, with what is known of each. Listing them loads no torch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from napari_mvh.errors import AnnotationError, FeatureError, MvhError, SlideError, StorageError
from napari_mvh.features.feature_files import is_feature_file
from napari_mvh.files import find_whole
from napari_mvh.progress import Progress, Steps, within
from napari_mvh.results import wording
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.review import Review
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.results.store.result_store import ResultStore
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE
from napari_mvh.results.store.summary import SUMMARY_FILE
from napari_mvh.results.store.window_store import WindowStore
from napari_mvh.slides.files.identity import content_key
from napari_mvh.workflows.analysis.request import ModelFile, Request, analyse_slide
from napari_mvh.workflows.batch.inputs import gather

LISTING_STAGE = "Looking for slides"
"""Its note says which files were passed over."""


@dataclass(frozen=True)
class Entry:
    """A row of the worklist."""

    name: str
    slide: Path
    results: Path | None = None
    """The folder that `analyse` wrote, where that is what was opened."""
    model: str = ""
    verdict: str = ""
    probability: float | None = None
    """For a detector, of any finding; for a subtyper, of its verdict."""
    warnings: Sequence[str] = ()
    error: str = ""
    review_state: str = Review().state

    @property
    def rank(self) -> tuple[float, str]:
        """A key that sorts the most suspicious first, and those without a result last."""
        return 1 if self.probability is None else -self.probability, self.name

    def with_result(self, analysis: Analysis, review: Review) -> "Entry":
        probability = None
        if analysis.prediction is not None:
            probability = analysis.card.task.priority(analysis.probabilities, analysis.prediction)
        verdict = wording.headline(analysis).removeprefix("Prediction: ")
        result = replace(self, model=analysis.card.name, verdict=verdict, probability=probability)
        return replace(
            result, warnings=analysis.warnings, error=analysis.error, review_state=review.as_of(analysis).state
        )


@dataclass(frozen=True)
class Begun:
    """Says which slide the work has come to."""

    slide: Path


def is_results_folder(folder: Path) -> bool:
    return (folder / SNAPSHOT_FILE).is_file()


def list_folder(folder: Path) -> Steps[list[Entry]]:
    """The results in a folder that `analyse` wrote, or else the slides in the folder."""
    yield Progress(LISTING_STAGE)
    snapshots = find_whole(folder, SNAPSHOT_FILE) if (folder / SUMMARY_FILE).is_file() else []
    if not snapshots:
        notes: list[str] = []
        slides = gather([folder], notes=notes)
        yield Progress(LISTING_STAGE, note=" ".join(notes))
        return [Entry(name, slide) for name, slide in slides.items()]
    entries = []
    for done, snapshot in enumerate(snapshots):
        yield Progress("Reading results", done, len(snapshots))
        entry = Entry(snapshot.parent.relative_to(folder).as_posix(), snapshot, snapshot.parent)
        try:
            store = ResultStore(snapshot.parent)
            if (analysis := store.latest()) is None:
                continue
            review = Review()
            with suppress(AnnotationError):  # which is reported when the slide is opened
                review = Review.read(store.review_file, analysis.slide_key)
            entries.append(replace(entry, slide=analysis.source).with_result(analysis, review))
        except MvhError as error:
            entries.append(replace(entry, error=str(error)))
    return [entry for entry in entries if not is_feature_file(entry.slide)]


def work_through(
    entries: Sequence[Entry], model_file: Path, settings: AnalysisSettings, *, replace_others: bool
) -> Steps[None]:
    """Bring each slide's result up to date, and yield its entry.

    Unless `replace_others`, a finished result of another model, or of a batch, is left as it is.
    """
    model = ModelFile.read(model_file)

    def result_of(entry: Entry) -> Steps[Entry]:
        store = WindowStore(content_key(entry.slide))
        review = store.review_of(entry.slide) or Review()
        analysis = None
        with suppress(StorageError):
            analysis = store.latest()
        if analysis is None or analysis.is_provisional or analysis.status == "failed":
            is_kept = False
        else:
            is_others = store.shows_a_batchs_result or not analysis.card.is_same_model(model.card)
            is_kept = is_others and not replace_others
        if analysis is None or not is_kept:
            # As in the panel, a pixel size that a batch was given holds until a person corrects it.
            mpp = review.mpp or (analysis and analysis.settings.mpp)
            request = Request(entry.slide, model, settings.model_copy(update={"mpp": mpp}))
            analysis = yield from analyse_slide(request, store)
        return entry.with_result(analysis, review)

    for done, entry in enumerate(entries):
        stage = f"Slide {done + 1} of {len(entries)}"
        yield Progress(stage, partial=Begun(entry.slide))
        try:
            result = yield from within(stage, result_of(entry))
        except (SlideError, FeatureError, StorageError) as error:
            result = replace(entry, error=str(error))
        yield Progress(stage, partial=result)
