"""Where the window keeps a slide's review: in the user's own folder, or in a results folder that they opened."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_mvh.errors import StorageError
from napari_mvh.files import copy_file, home_folder, keep_a_copy, write_text
from napari_mvh.results.review import REVIEW_FILE, Review
from napari_mvh.results.store.result_files import RESULT_FILE
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE
from napari_mvh.slides.files.keys import earlier_key

_POINTER_FILE = "results-folder.txt"
SHOWS_OWN_RESULT = "shows-own-result"
"""A file that is there while the window shows a result of its own in place of the opened folder's."""


def own_folder(slide_key: str) -> Path:
    """The slide's folder among the user's own. One that release 0.1 made gets today's key for its name."""
    folder = home_folder() / "cases" / slide_key
    earlier = folder.with_name(earlier_key(slide_key))
    if not folder.exists() and earlier.is_dir():
        try:
            earlier.rename(folder)
        except OSError:
            return earlier if earlier.is_dir() else folder
    return folder


def review_folder(slide_key: str) -> Path:
    adopted = _adopted_folder(slide_key)
    return adopted if adopted is not None and adopted.is_dir() else own_folder(slide_key)


def point_to(slide_key: str, results: Path) -> None:
    write_text(own_folder(slide_key) / _POINTER_FILE, str(results.absolute()))


def copy_result_home(slide_key: str, results: Path) -> None:
    """Bring the result of a folder that cannot be written into the user's own."""
    copy_file(results / SNAPSHOT_FILE, own_folder(slide_key) / SNAPSHOT_FILE)
    (own_folder(slide_key) / RESULT_FILE).unlink(missing_ok=True)  # it spoke for the result that was there


def _adopted_folder(slide_key: str) -> Path | None:
    with suppress(OSError, ValueError):
        return Path((own_folder(slide_key) / _POINTER_FILE).read_text(encoding="utf-8"))
    return None


class ReviewFile:
    """A review on disk. Saving never destroys a version that this object has not read."""

    def __init__(self, slide_key: str) -> None:
        self.slide_key = slide_key
        self.path = review_folder(slide_key) / REVIEW_FILE
        self._own_folder = own_folder(slide_key)
        adopted = _adopted_folder(slide_key)
        self.missing_folder = None if adopted == self.path.parent else adopted
        """The results folder that held the review, if it has been moved or its drive is not there."""
        self._known_version: tuple[int, int] | None = None

    def read(self) -> Review:
        version = self._version()
        review = Review.read(self.path, self.slide_key)
        self._known_version = version
        return review

    def save(self, review: Review, pixel_um: tuple[float, float] | None, qupath_origin: tuple[int, int]) -> str:
        """Write the review. Returns a notice for the user, or ""."""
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
        return f"Another version of this review was in the way. It is kept as {keep_a_copy(self.path)}."

    def _move_home(self) -> None:
        if not (self._own_folder / SHOWS_OWN_RESULT).exists():
            with suppress(StorageError):  # with the analysis, so that the layers still come back
                copy_result_home(self.slide_key, self.path.parent)
        self.path = self._own_folder / REVIEW_FILE
