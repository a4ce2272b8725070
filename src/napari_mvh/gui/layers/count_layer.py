"""The marks on the cells that a reviewer has counted."""

import napari
import numpy as np
import shapely
from napari.layers import Points

from napari_mvh.gui.layers.slot import LayerSlot
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.frame import FRAME_KEY
from napari_mvh.regions.roi import Roi

MARK_SCREEN_PX = 8


class CountLayer(LayerSlot[Points]):
    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__(viewer)
        self._current = current
        self._shown: list[Roi] = []
        current.opened.connect(self.remove)

    def show(self, counts: list[Roi]) -> None:
        frame = self._current.frame
        if not counts or frame is None:
            self.remove()
            return
        if (layer := self.layer) is None:
            layer = Points(ndim=2, name="Counted cells", metadata={FRAME_KEY: frame}, **frame.vector())
            layer.canvas_size_limits = (MARK_SCREEN_PX, MARK_SCREEN_PX)
            layer.current_border_color = "black"
            layer.editable = False
            self.add(layer)
        elif counts == self._shown:
            return
        self._shown = counts
        marks, owners = shapely.get_coordinates([roi.outline for roi in counts], return_index=True)
        layer.data = marks[:, ::-1]
        layer.face_color = np.array([(*roi.shown_as[1], 255) for roi in counts])[owners] / 255
