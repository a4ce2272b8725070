"""Noticing when a slide's stain is changed, since the slide may then need another model."""

from qtpy.QtCore import QObject, Signal

from napari_mvh.cohorts.sections import NO_PROPOSAL
from napari_mvh.cohorts.stains import Stain
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.worklist import Worklist
from napari_mvh.results.cases.reading import SlideReading


class StainWatcher(QObject):
    listed_changed = Signal(list)
    """Emitted with the readings of the listed slides whose stains have changed."""
    unlisted_changed = Signal(object)
    """Emitted with the reading of an open slide that is in no list."""

    def __init__(self, worklist: Worklist, current: CurrentSlide, parent: QObject) -> None:
        super().__init__(parent)
        self._worklist = worklist
        self._current = current
        self._known: dict[str, object] | None = None
        self._entered: Stain | None = None
        worklist.changed.connect(self._compare_listed)
        current.opened.connect(self._on_open)
        current.saved.connect(self._compare_unlisted)

    def pause(self) -> None:
        """Stop while a folder is read, because a stain that is only being loaded has not changed."""
        self._known = None

    def resume(self) -> None:
        self._known = {slide.name: self._said_of(slide) for case in self._worklist.cases for slide in case.slides}

    def _said_of(self, slide: SlideReading) -> object:
        """Colours are left out, so that no analysis can set off another. In a batch's results, only a person can."""
        entry = self._worklist.entries.get(slide.name)
        proposal = NO_PROPOSAL if entry is None or entry.results else slide.proposal or NO_PROPOSAL
        return slide.remarks.stain, proposal.listed.stain, proposal.named.stain

    def _compare_listed(self) -> None:
        if (before := self._known) is None:
            return
        self.resume()
        if self._known != before:
            slides = (slide for case in self._worklist.cases for slide in case.slides)
            listed = (slide for slide in slides if slide.name in self._worklist.entries)
            self.listed_changed.emit([slide for slide in listed if self._said_of(slide) != before.get(slide.name)])

    def _on_open(self) -> None:
        self._entered = self._current.review.remarks.stain

    def _compare_unlisted(self) -> None:
        before, self._entered = self._entered, self._current.review.remarks.stain
        if before != self._entered and not self._worklist.open_name:
            self.unlisted_changed.emit(self._worklist.open_section)
