"""Drawing thousands of ROIs as plain lines, which napari draws quickly but cannot edit."""

from collections.abc import Sequence

import numpy as np
import shapely
from napari.layers import Layer, Vectors

from napari_mvh.gui.layers.redrawing import redrawn_once
from napari_mvh.gui.layers.slot import LayerSlot
from napari_mvh.gui.state.frame import FRAME_KEY, Frame
from napari_mvh.regions.roi import Roi

_FEW_VERTICES = 20_000
"""Up to this many are all drawn, since that is quicker than choosing again after each move of the view."""


class OutlinesLayer(LayerSlot[Vectors]):
    _drawn: tuple[object, ...] = ()

    def show(self, rois: Sequence[Roi], frame: Frame, width_px: float, under: Layer) -> None:
        """Draw the outlines that lie near the view, simplified to what the screen can show."""
        if not rois:
            self.remove()
            return
        outlines = np.array([roi.drawn for roi in rois], object)
        chosen = list(range(len(rois)))
        if shapely.get_num_coordinates(outlines).sum() > _FEW_VERTICES:
            view = frame.in_view(self._viewer)
            near = shapely.box(*view).buffer((view[2] - view[0]) / 2, join_style="mitre")
            chosen = np.flatnonzero(shapely.intersects(shapely.envelope(outlines), near)).tolist()
        drawn = (round(np.log2(width_px)), [(rois[n].key, rois[n].tail, rois[n].shown_as) for n in chosen])
        if drawn == self._drawn and self.layer is not None:
            return
        self._drawn = drawn
        segments, owners = _segments(outlines[chosen], width_px)
        colours = np.array([(*rois[index].shown_as[1], 255) for index in chosen]).reshape(-1, 4)[owners] / 255
        if (layer := self.layer) is None:
            layer = Vectors(ndim=2, name="All ROIs", vector_style="line", opacity=1, **frame.vector())
            layer.metadata[FRAME_KEY] = frame
            self.add(layer, self._viewer.layers.index(under))
        with redrawn_once(layer):
            layer.edge_width = 0.6 * width_px
            layer.data = segments
            if len(segments):
                layer.edge_color = colours


def _segments(outlines: np.ndarray, step_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Return napari's (start, direction) pairs, and the index of the outline that each belongs to."""
    simple = shapely.simplify(outlines, step_px / 2, preserve_topology=False)
    # An outline that is too small to have a shape on the screen becomes a short dash.
    tiny = shapely.is_empty(simple) | (shapely.get_dimensions(simple) == 0)
    middles = shapely.get_coordinates(shapely.centroid(outlines[tiny]))
    simple[tiny] = shapely.linestrings(middles[:, None] + np.array([(-step_px / 2, 0), (step_px / 2, 0)]))
    areas = shapely.get_dimensions(simple) == 2
    simple[areas] = shapely.boundary(simple[areas])
    lines, owners = shapely.get_parts(simple, return_index=True)
    points, line_of = shapely.get_coordinates(lines, return_index=True)
    starts = np.flatnonzero(line_of[1:] == line_of[:-1])
    return np.stack([points[starts], points[starts + 1] - points[starts]], axis=1)[..., ::-1], owners[line_of[starts]]
