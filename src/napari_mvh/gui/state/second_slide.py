"""The slide beside the open one: its outlines, and how the two line up."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from qtpy.QtCore import QObject, Signal

from napari_mvh.arrays import Floats
from napari_mvh.errors import AlignmentError, CancelledError, MvhError
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.progress import Control, finish
from napari_mvh.regions.roi import Roi
from napari_mvh.slides.alignment.alignment import Alignment
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.slide import Slide
from napari_mvh.workflows.worklist.entry import Entry, load

_REMEMBERED_PAIRS = 32
_WORKING = "Lining the slides up…"
_NO_MATCH = "These slides do not match. To line them up by hand, untick Move together."
_NO_SCALE = "A pixel size is unknown, so the two are not lined up and may differ in magnification."


class _Loaded(NamedTuple):
    slide: Slide
    key: str
    rois: list[Roi]
    problem: str


class SecondSlide(QObject):
    changed = Signal()

    def __init__(self, current: CurrentSlide, parent: QObject) -> None:
        super().__init__(parent)
        self._current = current
        self.entry: Entry | None = None
        self.slide: Slide | None = None
        self.rois: list[Roi] = []
        self.selected: Roi | None = None
        self.alignment: Alignment | None = None
        """From the open slide to this one. It is None only while there is no second slide."""
        self.notice = ""
        """Why the two are not lined up automatically, or "" if they are."""
        self.problem = ""
        """Why this slide's outlines cannot be shown."""
        self._automatic: Alignment | None = None
        self._pair: tuple[object, object] = None, None
        self._key = ""
        self._known: LRUCache[tuple[object, object], tuple[Alignment, Alignment]] = LRUCache(_REMEMBERED_PAIRS)
        """The automatic and the corrected alignment of pairs that were shown, so that going back loses neither."""
        self._control = Control()
        self._loader = CallQueue(self)
        self._aligner = CallQueue(self)
        self._loader.failed.connect(self._on_failure)
        self._aligner.failed.connect(self._on_failure)
        current.analysis_changed.connect(self._line_up)  # This follows every change of the pixel size.
        current.selection_changed.connect(self._on_selection)

    @property
    def is_working(self) -> bool:
        return self.notice == _WORKING

    def open(self, entry: Entry | None) -> None:
        """Show a slide, or none. For the slide that is shown already, this only reads its outlines again."""
        self._loader.drop()
        if entry is None or self.entry is None or entry.slide != self.entry.slide:
            self._stop_aligning()
            self.slide = self.selected = self.alignment = None
            self.rois = []
            self.problem = ""
            self.notice = "" if entry is None else _WORKING
        self.entry = entry
        if entry is not None:
            self._loader.submit(partial(_load, entry, self.slide), self._on_loaded)
        self.changed.emit()

    def select(self, roi: Roi | None) -> None:
        """Select one of this slide's ROIs. Only one pane has a selection, so that it is clear what is pointed to."""
        if roi is not None and self._current.selected is not None:
            self._current.select(None)
        self.selected = roi
        self.changed.emit()

    def correct(self, probes: Floats, linear: Floats, shift: Floats) -> None:
        if self.alignment is not None:
            self._adopt(self.alignment.corrected(probes, linear, shift))

    def undo_corrections(self) -> None:
        if self._automatic is not None:
            self._adopt(self._automatic)

    def _adopt(self, alignment: Alignment) -> None:
        assert self._automatic is not None
        self.alignment = alignment
        if not self.is_working:
            self._known[self._pair] = self._automatic, alignment
            self._known[self._pair[::-1]] = self._automatic.reversed, alignment.reversed
        self.changed.emit()

    def _on_loaded(self, loaded: _Loaded) -> None:
        self.slide, self._key, self.rois, self.problem = loaded
        self.selected = next((r for r in self.rois if self.selected and r.identity == self.selected.identity), None)
        self._line_up()
        self.changed.emit()

    def _line_up(self) -> None:
        first, frame, second = self._current.slide, self._current.frame, self.slide
        if first is None or frame is None or second is None:
            return
        pair = (self._current.key or first.path, frame.pixel_um), (self._key or second.path, second.pixel_size)
        if pair == self._pair:
            return
        self._stop_aligning()
        self._pair = pair
        own_um = frame.pixel_um or (1.0, 1.0)
        pixel_um = own_um, second.pixel_size if frame.pixel_um and second.pixel_size else own_um
        middles = (np.array([slide.width, slide.height]) / 2 for slide in (first, second))
        self._automatic = self.alignment = Alignment.of_middles(next(middles), next(middles), pixel_um)
        if frame.pixel_um is None or second.pixel_size is None:
            self.notice = _NO_SCALE
        elif pair in self._known:
            self._automatic, self.alignment = self._known[pair]
            self.notice = "" if any(match.trust.any() for match in self._automatic.matches) else _NO_MATCH
        else:
            self.notice = _WORKING
            mpp = None if frame.pixel_um == first.pixel_size else frame.pixel_um[0]
            self._aligner.submit(partial(_align, first.path, mpp, second, self._control), self._on_aligned)
        self.changed.emit()

    def _on_aligned(self, found: Alignment | None) -> None:
        assert self.alignment is not None
        self.notice = _NO_MATCH if found is None else ""
        self._automatic = found or self._automatic
        self._adopt(found or self.alignment)

    def _stop_aligning(self) -> None:
        self._aligner.drop()
        self._control.cancel()
        self._control = Control()
        self._pair = None, None

    def _on_selection(self) -> None:
        if self._current.selected is not None and self.selected is not None:
            self.select(None)

    def _on_failure(self, cause: str) -> None:
        self.notice = cause
        self.changed.emit()


def _load(entry: Entry, opened: Slide | None) -> _Loaded:
    """Read a slide's outlines, and open it unless it is open with the right pixel size."""
    try:
        analysis, review, _ = load(entry)
    except MvhError as error:
        return _Loaded(opened or open_slide(entry.slide), "", [], f"Its outlines are not shown. {error}")
    mpp = review.mpp or (None if analysis is None else analysis.settings.mpp)
    if opened is None or mpp not in (None, opened.mpp):
        opened = open_slide(entry.slide if analysis is None else analysis.source, mpp)
    return _Loaded(opened, review.slide_key, [roi for roi in review.rois(analysis) if roi.state != "rejected"], "")


def _align(path: Path, mpp: float | None, second: Slide, control: Control) -> Alignment | None:
    from napari_mvh.slides.alignment.matching import align_slides  # Showing the panel need not wait for SciPy.

    try:
        with open_slide(path, mpp) as first:
            return finish(control.steer(align_slides(first, second)))
    except (AlignmentError, CancelledError):
        return None
