"""Where the window keeps a slide's result: in the user's own folder, or in a results folder that they opened."""

from dataclasses import replace
from pathlib import Path

from napari_mvh.errors import DiskFullError, StorageError
from napari_mvh.features.origin import Origin
from napari_mvh.files import copy_file, remove, write_text
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.review import REVIEW_FILE
from napari_mvh.results.store.result_store import ResultStore
from napari_mvh.results.store.review_file import SHOWS_OWN_RESULT, copy_result_home, own_folder, point_to, review_folder
from napari_mvh.slides.files.keys import is_same_slide

_ADDED_BY_THE_WINDOW = {"mpp", "device", "encoder_folder", "heatmap", "grad_cam"}
"""Settings in which the window's analysis may differ from a batch's, and still be that batch's analysis."""


class WindowStore(ResultStore):
    """The store of a slide that is known by its content, so that it follows a slide which is moved or renamed.

    In a folder that a batch wrote, the window replaces the result only with that same analysis, brought up to date with
    the review's corrections. Any other is kept in the user's own folder.
    """

    def __init__(self, slide_key: str) -> None:
        self.slide_key = slide_key
        self._own = own_folder(slide_key)
        self._with_review = review_folder(slide_key)
        super().__init__(self._own if (self._own / SHOWS_OWN_RESULT).exists() else self._with_review)

    @classmethod
    def adopt(cls, slide_key: str, results: Path) -> str:
        """From now on, show the result in `results` and keep the review there. Returns a notice, or ""."""
        before = review_folder(slide_key)
        notice = ""
        remove(own_folder(slide_key) / SHOWS_OWN_RESULT)
        if (before / REVIEW_FILE).exists() and before.resolve() != results.resolve():
            if (results / REVIEW_FILE).exists():
                notice = f"This is the review in {results}. Another review of this slide stays in {before}."
            else:
                try:
                    copy_file(before / REVIEW_FILE, results / REVIEW_FILE)
                except StorageError:  # read-only, so the result comes to the user's own folder instead
                    copy_result_home(slide_key, results)
                    write_text(own_folder(slide_key) / SHOWS_OWN_RESULT, "")
                    return ""
        point_to(slide_key, results)
        return notice

    @property
    def review_file(self) -> Path:
        return self._with_review / REVIEW_FILE

    @property
    def taught_model(self) -> Path:
        """The file of the model that was last taught on this slide."""
        return self._own / "taught.mvh"

    @property
    def shows_a_batchs_result(self) -> bool:
        return self.folder != self._own

    def latest(self) -> Analysis | None:
        analysis = super().latest()
        # A results folder may since have been filled from another slide of the same name.
        return analysis if analysis is not None and is_same_slide(analysis.slide_key, self.slide_key) else None

    def save(self, analysis: Analysis, origin: Origin | None = None) -> None:
        if self._with_review == self._own or self._may_replace_the_batchs(analysis):
            try:
                self._write(self._with_review, analysis, origin)
            except StorageError as error:
                if self._with_review == self._own or isinstance(error, DiskFullError):
                    raise
            else:
                remove(self._own / SHOWS_OWN_RESULT)
                self.folder = self._with_review
                return
        self._write(self._own, analysis, origin)
        write_text(self._own / SHOWS_OWN_RESULT, "")
        self.folder = self._own

    def add_grad_cam(self, analysis: Analysis) -> None:
        """Store an analysis's Grad-CAM with it, unless another has taken its place meanwhile."""
        stored = self._finished(self.folder)
        if stored is not None and stored.key == analysis.key:
            self.save(replace(stored, source=analysis.source, grad_cam=analysis.grad_cam), self.origin())

    def _may_replace_the_batchs(self, analysis: Analysis) -> bool:
        theirs = self._finished(self._with_review)
        if theirs is None:
            origin = ResultStore(self._with_review).origin()
            return origin is None or not origin.slide_key or is_same_slide(origin.slide_key, self.slide_key)
        settings = [each.settings.model_dump(exclude=_ADDED_BY_THE_WINDOW) for each in (theirs, analysis)]
        if self._readable_review(analysis.source) is None or analysis.tiles_unreadable > theirs.tiles_unreadable:
            return False
        # Not of a feature file, which has no tissue.
        is_of_the_slide = is_same_slide(theirs.slide_key, self.slide_key) and theirs.tissue is not None
        return is_of_the_slide and theirs.card.is_same_model(analysis.card) and settings[0] == settings[1]
