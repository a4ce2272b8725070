"""A colleague's outlines over the open slide. They are dashed, so that the reviewer's own show through."""

from collections.abc import Sequence

import napari
import numpy as np
import shapely
from napari.layers import Vectors

from napari_mvh.arrays import Floats
from napari_mvh.gui.layers.line_layer import ThinLines
from napari_mvh.gui.state.frame import FRAME_KEY, Frame
from napari_mvh.regions.roi import Roi

_COLOUR = "#ff6a00"
_DASHES = 40
_STEPS_IN_A_DASH = 4
_POINT_RADIUS_PX = 12


class OpinionLayer(ThinLines[Vectors]):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer, 3)
        self._drawn: tuple[object, ...] = ()

    def show(self, rois: Sequence[Roi], frame: Frame | None) -> None:
        drawn = (frame, [roi.key for roi in rois])
        if drawn == self._drawn and (self.layer is not None or not rois):
            return
        self._drawn = drawn
        self.remove()
        if rois and frame is not None:
            dashes = np.concatenate([_dashes(line) for roi in rois for line in _lines_of(roi)])[..., ::-1]
            options = {"name": "Their outlines", "vector_style": "line", "edge_color": _COLOUR, "opacity": 1}
            self.add(Vectors(dashes, metadata={FRAME_KEY: frame}, **options, **frame.vector()))
            self._keep_width()


def _lines_of(roi: Roi) -> np.ndarray:
    shape = roi.drawn if roi.drawn.length else roi.drawn.buffer(_POINT_RADIUS_PX)
    return shapely.get_parts(shape.boundary if shape.area else shape)


def _dashes(line: shapely.LineString) -> Floats:
    """Return napari's (start, direction) pairs for every other stretch of a line."""
    dash = line.length / (2 * _DASHES)
    points = shapely.get_coordinates(line.segmentize(dash / _STEPS_IN_A_DASH))
    steps = np.diff(points, axis=0)
    lengths = np.hypot(*steps.T)
    is_drawn = (lengths.cumsum() - lengths / 2) // dash % 2 == 0
    return np.stack([points[:-1], steps], axis=1)[is_drawn]
