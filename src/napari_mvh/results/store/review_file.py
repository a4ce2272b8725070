"""Where a slide's analysis and review are kept: in the user's own folder, or in a results folder that they opened."""

import shutil
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from napari_mvh.errors import StorageError
from napari_mvh.features.origin import Origin, place_of
from napari_mvh.files import home_folder, replacing, replacing_together, write_text
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.reports.slide_report import REPORT_FILE, write_slide_report
from napari_mvh.results.review import REVIEW_FILE, Review
from napari_mvh.results.store.heatmap_file import HEATMAP_FILE, write_heatmap
from napari_mvh.results.store.result_files import RESULT_FILE, write_analysis
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE
from napari_mvh.slides.opening import open_slide

_POINTER_FILE = "results-folder.txt"


def case_folder(slide_key: str) -> Path:
    """Slides are known by their content, so a review follows a slide that is moved or renamed."""
    adopted = _adopted_folder(slide_key)
    return adopted if adopted is not None and adopted.is_dir() else _own_folder(slide_key)


def _adopted_folder(slide_key: str) -> Path | None:
    with suppress(OSError, ValueError):
        return Path((_own_folder(slide_key) / _POINTER_FILE).read_text(encoding="utf-8"))
    return None


def _own_folder(slide_key: str) -> Path:
    return home_folder() / "cases" / slide_key


def adopt_folder(slide_key: str, results: Path) -> str:
    """From now on keep this slide's case in `results`. Returns something to tell the user, if there is anything."""
    before, notice = case_folder(slide_key), ""
    if (before / REVIEW_FILE).exists() and before.resolve() != results.resolve():
        if (results / REVIEW_FILE).exists():
            notice = f"This is the review in {results}. Another review of this slide stays in {before}."
        else:
            try:
                _copy(before / REVIEW_FILE, results / REVIEW_FILE)
            except StorageError:  # read-only, so the results come to the review instead
                _copy(results / SNAPSHOT_FILE, before / SNAPSHOT_FILE)
                return ""
    write_text(_own_folder(slide_key) / _POINTER_FILE, str(results.absolute()))
    return notice


def save_case(analysis: Analysis, folder: Path, review: Review, origin: Origin | None = None) -> None:
    """The result files and the report, all or none. The review's own file is left alone."""
    with (
        open_slide(analysis.source, analysis.settings.mpp) if analysis.slide_key else nullcontext() as slide,
        replacing_together(folder, RESULT_FILE) as staging,
    ):
        write_analysis(analysis, staging, origin or Origin(place=place_of(analysis.source), content=analysis.slide_key))
        write_slide_report(staging / REPORT_FILE, analysis, review, slide)
        # A heatmap that an earlier run asked for must not outlive its result.
        if (folder / HEATMAP_FILE).exists() and not (staging / HEATMAP_FILE).exists():
            if analysis.can_be_drawn:
                write_heatmap(staging / HEATMAP_FILE, analysis)
            else:
                (folder / HEATMAP_FILE).unlink()


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


class ReviewFile:
    """A review on disk. Saving never destroys a version that this object has not read."""

    def __init__(self, slide_key: str) -> None:
        self.slide_key, self.path = slide_key, case_folder(slide_key) / REVIEW_FILE
        self._own_folder = _own_folder(slide_key)
        adopted = _adopted_folder(slide_key)
        self.missing_folder = None if adopted == self.path.parent else adopted
        """The results folder that held the review, if it has been moved or its drive is not there."""
        self._known_version: tuple[int, int] | None = None

    def read(self) -> Review:
        version, review = self._version(), Review.read(self.path, self.slide_key)
        self._known_version = version
        return review

    def save(self, review: Review, pixel_um: tuple[float, float] | None, qupath_origin: tuple[int, int]) -> str:
        """Returns something to tell the user, if there is anything."""
        try:
            notice = self._set_aside_unread()
            replace(review, slide_key=self.slide_key).save(self.path, pixel_um, qupath_origin)
        except StorageError:
            if self.path.parent == self._own_folder:
                raise
            unwritable = self.path.parent
            self._move_home()
            self.save(review, pixel_um, qupath_origin)
            return f"{unwritable} cannot be written, so the review is now kept in {self._own_folder}."
        self._known_version = self._version()
        if self.path.parent == self._own_folder:
            with suppress(OSError):  # a results folder that comes back must not hide this newer review
                (self._own_folder / _POINTER_FILE).unlink()
        return notice

    def _version(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = self.path.stat()
            return status.st_mtime_ns, status.st_size
        return None

    def _set_aside_unread(self) -> str:
        if self._version() in (None, self._known_version):
            return ""
        copy = self.path.with_stem(f"{self.path.stem}-{time.strftime('%Y%m%d-%H%M%S')}")
        _copy(self.path, copy)
        return f"Another version of this review was in the way. It is kept as {copy}."

    def _move_home(self) -> None:
        with suppress(StorageError):  # with the analysis, so that the layers still come back
            _copy(self.path.with_name(SNAPSHOT_FILE), self._own_folder / SNAPSHOT_FILE)
        self.path = self._own_folder / REVIEW_FILE
