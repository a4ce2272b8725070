"""The outlines of the lymph nodes that the model found, each with its number."""

from collections.abc import Sequence

import napari
import numpy as np
import shapely
from napari.layers import Shapes

from napari_mvh.gui.layers.entrance import Entrance
from napari_mvh.gui.state.frame import FRAME_KEY, Frame, is_about
from napari_mvh.regions.polygons import Area
from napari_mvh.results.nodes import NODE_COLOUR

_SCREEN_PX = 1.5
_COLOUR = np.array([*NODE_COLOUR, 255]) / 255


class NodesLayer:
    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._layer: Shapes | None = None
        self.entrance = Entrance(viewer)
        viewer.scene.camera.events.zoom.connect(self._keep_width)

    @property
    def layer(self) -> Shapes | None:
        return self._layer if self._layer is not None and self._layer in self._viewer.layers else None

    def remove(self) -> None:
        if self.layer is not None:
            self._viewer.layers.remove(self.layer)

    def show(self, nodes: Sequence[Area], labels: Sequence[str], frame: Frame) -> None:
        self.remove()
        parts, owners = shapely.get_parts(nodes, return_index=True)
        self._layer = Shapes(
            [shapely.get_coordinates(part.exterior)[:, ::-1] for part in parts],
            shape_type="path",
            name="Nodes",
            edge_color=[_COLOUR],
            edge_width=frame.slide_px(self._viewer, _SCREEN_PX),
            text={"string": [labels[owner] for owner in owners], "color": _COLOUR, "size": 11, "anchor": "upper_left"},
            metadata={FRAME_KEY: frame},
            opacity=1,
            **frame.vector(),
        )
        self._layer.editable = False
        selected = self._viewer.layers.selection.active
        self.entrance.insert(len(self._viewer.layers), self._layer)
        self._viewer.layers.selection.active = selected

    def _keep_width(self) -> None:
        if (layer := self.layer) is not None and layer.nshapes:
            width = layer.metadata[FRAME_KEY].slide_px(self._viewer, _SCREEN_PX)
            if not is_about(layer.edge_width[0], width):
                layer.edge_width = width
