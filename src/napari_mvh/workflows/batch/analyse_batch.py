"""Many slides or feature files to a folder of results. Loads no torch until there is work."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from napari_mvh.errors import DiskFullError, ModelError, StorageError
from napari_mvh.features.feature_files import is_feature_file
from napari_mvh.features.origin import Origin, place_of
from napari_mvh.features.placement import ImportSettings, coordinate_files
from napari_mvh.files import file_digest
from napari_mvh.models.card import ModelCard, read_card
from napari_mvh.progress import Steps
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.reports.slide_report import REPORT_FILE
from napari_mvh.results.review import REVIEW_FILE, Review, read_if_sound
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.results.store.result_files import read_origin, read_outcome
from napari_mvh.results.store.slide_folder import save_case
from napari_mvh.results.store.summary import Outcome
from napari_mvh.slides.discovery import fingerprint
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.batch.batches import Item, Work, is_output_of, run_batch
from napari_mvh.workflows.batch.inputs import gather
from napari_mvh.workflows.extraction.imported import slides_for

if TYPE_CHECKING:
    from napari_mvh.models.model import Model


def analyse_batch(
    inputs: Iterable[Path],
    out: Path,
    model_file: Path,
    settings: AnalysisSettings,
    imports: ImportSettings,
    workers: WorkerSettings,
) -> Steps[list[Outcome]]:
    """Write a folder for each slide, and summary.csv. The inputs are checked at once, before the task starts."""
    card, model_file = read_card(model_file), model_file.absolute()
    work = _Analysing(
        out.absolute(), settings.anchored(), model_file, file_digest(model_file), card, imports.anchored()
    )
    sources = gather(
        inputs, out, features_too=True, owns=lambda name, path: is_output_of(read_origin(out / name), path)
    )
    slides = slides_for({name: path for name, path in sources.items() if is_feature_file(path)}, imports)
    return run_batch(work, [Item(name, path, slides.get(name)) for name, path in sources.items()], workers)


@dataclass(frozen=True)
class _Analysing(Work):
    settings: AnalysisSettings
    model_file: Path
    model_digest: str
    card: ModelCard
    imports: ImportSettings

    @property
    def classes(self) -> Sequence[str]:
        return self.card.classes

    def depends_on(self, item: Item) -> tuple[object, ...]:
        review = None  # it corrects the tissue, and its findings are in the report
        with suppress(OSError):
            review = file_digest(self.out / item.name / REVIEW_FILE)
        if not is_feature_file(item.source):
            return self.model_digest, review
        companions = [*coordinate_files(item.source, self.imports.coords), *filter(None, [item.slide])]
        return self.model_digest, review, self.imports.tile_size, [fingerprint(file) for file in companions]

    def stored_origin(self, name: str) -> Origin | None:
        return read_origin(self.out / name)

    def stored_outcome(self, name: str) -> Outcome | None:
        return read_outcome(self.out / name, name) if (self.out / name / REPORT_FILE).exists() else None

    def make(self, item: Item, origin: Origin) -> Steps[Outcome]:
        from napari_mvh.workflows.analysis.analyse import analyse, analyse_features
        from napari_mvh.workflows.extraction.slide_features import announce_device

        yield announce_device(self.settings)
        model, review = _loaded(self.model_file, self.model_digest, self.settings), self._review(item)
        if is_feature_file(item.source):
            analysis = yield from analyse_features(item.source, model, self.settings, self.imports, item.slide)
        else:
            analysis = yield from analyse(item.source, model, self.settings, edits=review.tissue_edits)
        save_case(analysis, self.out / item.name, review, origin)
        return Outcome.of(item.name, analysis)

    def failed(self, item: Item, error: str, *, outdates: bool) -> Outcome:
        analysis, before = (
            Analysis(item.source, self.card, self.settings, "failed", error=error),
            self.stored_origin(item.name),
        )
        if outdates or before is None:
            # The name stays its slide's, since a review may lie in the folder.
            origin = Origin(place=place_of(item.source), content=before.content if before else "")
            try:
                save_case(analysis, self.out / item.name, self._review(item), origin)
            except StorageError as trouble:  # the summary still has the reason
                if isinstance(trouble, DiskFullError):
                    raise
        return Outcome.of(item.name, analysis)

    def _review(self, item: Item) -> Review:
        return read_if_sound(self.out / item.name, item.slide or item.source)


@lru_cache(maxsize=1)
def _loaded(file: Path, digest: str, settings: AnalysisSettings) -> "Model":
    from napari_mvh.workflows.analysis.analyse import load_model

    with suppress(OSError):
        if file_digest(file) == digest:
            return load_model(file, settings)
    raise ModelError("has changed since the batch began, or a worker cannot see it. Run the batch again.", file)
