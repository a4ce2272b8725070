"""A slide's folder of results. Only the store writes them, and decides what is stale and what may be replaced."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from napari_mvh.errors import MvhError, StorageError
from napari_mvh.features.origin import Origin, place_of
from napari_mvh.files import file_digest, replacing_together
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.reports.slide_report import REPORT_FILE, write_slide_report
from napari_mvh.results.review import REVIEW_FILE, Review
from napari_mvh.results.store import result_files
from napari_mvh.results.store.heatmap_file import HEATMAP_FILE, write_heatmap
from napari_mvh.results.store.result_files import FAILURE_FILE, RESULT_FILE
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE, load_snapshot
from napari_mvh.results.store.summary import Outcome
from napari_mvh.slides.discovery import content_key
from napari_mvh.slides.opening import open_slide


class ResultStore:
    """The result in one folder, and the review beside it, which the store reads and never writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def review_file(self) -> Path:
        return self.folder / REVIEW_FILE

    def review_of(self, slide: Path) -> Review:
        """The slide's review, or an empty one. A damaged one is reported when a person opens the slide, not here."""
        with suppress(MvhError):
            if self.review_file.exists():
                return Review.read(self.review_file, content_key(slide))
        return Review()

    def origin(self) -> Origin | None:
        return result_files.read_origin(self.folder)

    def latest(self) -> Analysis | None:
        """The stored analysis, however stale. Raises `StorageError` if it is damaged."""
        if not (self.folder / SNAPSHOT_FILE).exists():
            return None
        analysis = load_snapshot(self.folder / SNAPSHOT_FILE)
        if failure := result_files.read_failure(self.folder):
            note = f"A later analysis failed, so this result may be outdated: {failure}"
            analysis = replace(analysis, notes=(note, *analysis.notes))
        return analysis

    def current(self, inputs: str) -> Analysis | None:
        """The stored analysis, if it is whole and was made from these very inputs."""
        origin = self.origin()
        if origin is None or origin.inputs != inputs or result_files.read_outcome(self.folder, "") is None:
            return None
        with suppress(StorageError):
            return load_snapshot(self.folder / SNAPSHOT_FILE)
        return None

    def finished_outcome(self, name: str, inputs: str) -> Outcome | None:
        """The row for a batch's summary, if the result is current and nothing is left to write."""
        origin = self.origin()
        if origin is None or origin.inputs != inputs or not self.is_up_to_date():
            return None
        return result_files.read_outcome(self.folder, name)

    def is_up_to_date(self) -> bool:
        """Whether the report is there and shows the review as it is now, and no failure is on record."""
        origin = self.origin()
        has_report = (self.folder / REPORT_FILE).exists()
        has_failure = (self.folder / FAILURE_FILE).exists()
        return origin is not None and origin.review == self._review_digest() and has_report and not has_failure

    def save(self, analysis: Analysis, origin: Origin | None = None) -> None:
        """Write the result's files, all or none. Without `origin`, no later run takes them as current."""
        self._write(self.folder, analysis, origin)

    def record_failure(self, failed: Analysis) -> None:
        """Note why a run failed. A finished result stays, with the failure beside it."""
        if self._finished(self.folder) is not None:
            result_files.write_failure(self.folder, failed.error)
            return
        before = self.origin()
        # The folder stays its slide's, since a review may lie in it.
        self.save(failed, Origin(place=place_of(failed.source), content=before.content if before else ""))

    @staticmethod
    def _finished(folder: Path) -> Analysis | None:
        with suppress(StorageError):
            analysis = load_snapshot(folder / SNAPSHOT_FILE)
            return None if analysis.status == "failed" else analysis
        return None

    def _review_digest(self) -> str:
        with suppress(OSError):
            return file_digest(self.review_file)
        return ""

    def _write(self, folder: Path, analysis: Analysis, origin: Origin | None) -> None:
        origin = origin or Origin(place=place_of(analysis.source), content=analysis.slide_key)
        origin = origin.model_copy(update={"review": self._review_digest()})
        review = self.review_of(analysis.source)
        # A heatmap that an earlier run asked for is drawn again, or else removed: it must not outlive its result.
        keeps_heatmap = (folder / HEATMAP_FILE).exists() and analysis.can_be_drawn
        with (
            open_slide(analysis.source, analysis.settings.mpp) if analysis.slide_key else nullcontext() as slide,
            replacing_together(folder, RESULT_FILE, obsolete=(HEATMAP_FILE, FAILURE_FILE)) as staging,
        ):
            result_files.write_analysis(analysis, staging, origin)
            write_slide_report(staging / REPORT_FILE, analysis, review, slide)
            if keeps_heatmap and not (staging / HEATMAP_FILE).exists():
                write_heatmap(staging / HEATMAP_FILE, analysis)
