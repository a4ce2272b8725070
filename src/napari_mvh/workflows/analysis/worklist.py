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
from napari_mvh.results.review import REVIEW_FILE, Review, read_if_sound
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.results.store.slide_folder import case_folder, save_case
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE, load_snapshot
from napari_mvh.results.store.summary import SUMMARY_FILE
from napari_mvh.slides.discovery import content_key
from napari_mvh.workflows.batch.inputs import gather


@dataclass(frozen=True)
class Entry:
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
        """The most suspicious first, then those without a result."""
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


def is_results_folder(folder: Path) -> bool:
    return (folder / SNAPSHOT_FILE).is_file()


def list_folder(folder: Path) -> Steps[list[Entry]]:
    """The results in a folder that `analyse` wrote, or else the slides in the folder."""
    yield Progress("Looking for slides")
    snapshots = find_whole(folder, SNAPSHOT_FILE) if (folder / SUMMARY_FILE).is_file() else []
    if not snapshots:
        return [Entry(name, slide) for name, slide in gather([folder]).items()]
    entries = []
    for done, snapshot in enumerate(snapshots):
        yield Progress("Reading results", done, len(snapshots))
        entry = Entry(snapshot.parent.relative_to(folder).as_posix(), snapshot, snapshot.parent)
        try:
            analysis, review = load_snapshot(snapshot), Review()
            with suppress(AnnotationError):  # which is reported when the slide is opened
                review = Review.read(snapshot.with_name(REVIEW_FILE), analysis.slide_key)
            entries.append(replace(entry, slide=analysis.source).with_result(analysis, review))
        except MvhError as error:
            entries.append(replace(entry, error=str(error)))
    return [entry for entry in entries if not is_feature_file(entry.slide)]


def work_through(
    entries: Sequence[Entry], model_file: Path, settings: AnalysisSettings, *, replace_others: bool
) -> Steps[None]:
    """Analyse each slide that has no result, or with `replace_others` none of this model. Entries are yielded."""
    yield Progress("Loading the model")
    from napari_mvh.workflows.analysis.analyse import analyse, load_model

    model = load_model(model_file, settings)

    def result_of(entry: Entry) -> Steps[Entry]:
        folder = case_folder(key := content_key(entry.slide))
        review = read_if_sound(folder, entry.slide)
        mpp = review.mpp
        with suppress(StorageError):
            if (stored := load_snapshot(folder / SNAPSHOT_FILE)).slide_key == key:
                if (stored.card.is_same_model(model.card) or not replace_others) and stored.status != "partial":
                    return entry.with_result(stored, review)
                mpp = mpp or stored.settings.mpp
        own_settings = settings.model_copy(update={"mpp": mpp})
        analysis = yield from analyse(entry.slide, model, own_settings, edits=review.tissue_edits)
        save_case(analysis, folder, review)
        return entry.with_result(analysis, review)

    for done, entry in enumerate(entries):
        stage = f"Slide {done + 1} of {len(entries)}"
        try:
            result = yield from within(stage, result_of(entry))
        except (SlideError, FeatureError, StorageError) as error:
            result = replace(entry, error=str(error))
        yield Progress(stage, partial=result)
