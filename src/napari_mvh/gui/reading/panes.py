"""What the two panes show: the open slide as napari's camera sees it, and the same place on the second slide."""

from dataclasses import replace

import napari
import numpy as np
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.second_slide import SecondSlide
from napari_mvh.regions.roi import Roi
from napari_mvh.results import wording
from napari_mvh.results.reports.views import View
from napari_mvh.slides.alignment.alignment import Alignment, Placement, Trust
from napari_mvh.workflows.align.carrying import carry

_PROBES = np.stack(np.meshgrid(*[np.linspace(0.35, 0.65, 5)] * 2), -1).reshape(-1, 2)
"""The places in the view, as shares of its size, whose piece of tissue the second pane follows."""
_TURN_REACH_UM = 700
"""The turn is measured over this distance, so that it does not waver with every small bend."""
_POINTER_MARGIN_UM = 120
"""The ring leaves room for the usual error of an alignment."""
_POINTER_COLOURS = {Trust.SURE: (0, 255, 230), Trust.UNSURE: (255, 170, 0)}


class Panes:
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide, second: SecondSlide) -> None:
        self._viewer = viewer
        self._current = current
        self._second = second
        self.shows_marks = True
        self._pointed: tuple[Roi, Alignment, Roi | None] | None = None

    def main(self) -> View | None:
        slide, frame = self._current.slide, self._current.frame
        height, width = map(int, self._viewer.canvas.size)
        if slide is None or frame is None or not width * height:
            return None
        corners = np.c_[frame.view_corners(self._viewer)[:3], np.ones(3)]
        to_screen = np.linalg.solve(corners, np.array([(0, 0, 1), (width, 0, 1), (width, height, 1)])).T
        if not self.shows_marks:
            return View(slide, to_screen, (width, height), frame.pixel_um)
        return View(slide, to_screen, (width, height), frame.pixel_um, self._current.rois, self.main_pointer)

    def side(self, width: int) -> View | None:
        """Return the second slide at the same magnification, turned and mirrored to lie as the open one does."""
        main, slide, alignment = self.main(), self._second.slide, self._second.alignment
        if main is None or slide is None or alignment is None or not width:
            return None
        size = width, main.size[1]
        own_um, other_um = np.array(alignment.pixel_um)
        probes = self.probes(main)
        around = probes.mean(0) + _TURN_REACH_UM / own_um * np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)])
        there = alignment.place(probes).carry(around)
        # This is the rotation or reflection that is nearest to the warp, so the tissue is never shown distorted.
        left, _, right = np.linalg.svd((there[1:3] - there[3:]) * other_um)
        linear = main.to_screen[:2, :2] / own_um @ (left @ right) * other_um
        to_screen = np.r_[np.c_[linear, np.divide(size, 2) - linear @ there[0]], [(0, 0, 1)]]
        if not self.shows_marks:
            return View(slide, to_screen, size, slide.pixel_size)
        pointer = self._pointer(self._current.selected, alignment)
        if (selected := self._second.selected) is not None:
            diameter = "" if selected.is_ruler else wording.roi_size(selected, slide.pixel_size)[1]
            pointer = replace(selected, name=diameter or "Selected")
        return View(slide, to_screen, size, slide.pixel_size, self._second.rois, pointer)

    @staticmethod
    def probes(main: View) -> Floats:
        return main.on_slide(_PROBES * main.size)

    @property
    def placement(self) -> Placement | None:
        """How the tissue in the middle of the view lies on the second slide."""
        main, alignment = self.main(), self._second.alignment
        return None if main is None or alignment is None else alignment.place(self.probes(main))

    @property
    def main_pointer(self) -> Roi | None:
        alignment = self._second.alignment
        return None if alignment is None else self._pointer(self._second.selected, alignment.reversed)

    def _pointer(self, roi: Roi | None, alignment: Alignment) -> Roi | None:
        """Return a ring around an ROI's place on the other slide. A copy of its outline would claim too much."""
        if roi is None:
            return None
        if self._pointed is None or self._pointed[0] is not roi or self._pointed[1] is not alignment:
            self._pointed = roi, alignment, _ring(roi, alignment)
        return self._pointed[2]


def _ring(roi: Roi, alignment: Alignment) -> Roi | None:
    moved, trust, _ = carry(Roi(roi.outline.convex_hull), alignment)
    if moved is None:
        return None
    middle = shapely.minimum_bounding_circle(moved.outline).centroid if moved.outline.length else moved.outline.centroid
    radius = shapely.hausdorff_distance(middle, moved.outline) + _POINTER_MARGIN_UM / alignment.pixel_um[1][0]
    name = "Same place" if trust == Trust.SURE else "Best guess"
    return Roi(middle.buffer(radius), colour=_POINTER_COLOURS[trust], state="accepted", name=name)
