"""Maps as layers, with one value for each tile or for each of its few cells."""

from collections.abc import Sequence
from typing import Any

import napari
import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import Colormap, DirectLabelColormap
from numpy.typing import NDArray

from napari_mvh.gui.layers.entrance import Entrance
from napari_mvh.regions.roi import Colour
from napari_mvh.results.reports.pictures import PENDING_COLOUR, Ramp


class Maps:
    """The layers of the maps.

    Layers are made when first shown and updated in place, so that a user's opacity and order survive.
    """

    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self.entrance = Entrance(viewer)
        self._layers: dict[str, Layer] = {}

    def layer(self, kind: str) -> Layer | None:
        layer = self._layers.get(kind)
        return layer if layer is not None and layer in self._viewer.layers else None

    def remove(self, *kinds: str) -> None:
        for kind in kinds or list(self._layers):
            if (layer := self.layer(kind)) is not None:
                self._viewer.layers.remove(layer)
            self._layers.pop(kind, None)

    def show_values(
        self, kind: str, name: str, data: NDArray[Any], placement: dict[str, Any], ramp: Ramp, *, smooth: bool = False
    ) -> None:
        """Show a map of values from 0 to 1, with NaN for tiles that have not been analysed yet."""
        interpolation = "linear" if smooth else "nearest"
        layer = self.layer(kind)
        if layer is not None:
            # A provisional map gives way to a finer one in the same layer.
            layer.data = data.astype(np.float32)
            layer.name = name
            layer.scale = placement["scale"]
            layer.translate = placement["translate"]
            layer.interpolation2d = interpolation
            return
        colormap = Colormap(ramp, name=f"mvh {kind}", nan_color=PENDING_COLOUR)
        options = {"colormap": colormap, "contrast_limits": (0, 1), "interpolation2d": interpolation, "rgb": False}
        self._add(
            kind, Layer.create(data.astype(np.float32), {"name": name, "opacity": 0.8} | options | placement, "image")
        )

    def show_labels(self, kind: str, data: NDArray[Any], placement: dict[str, Any], colours: Sequence[Colour]) -> Layer:
        by_label: dict[int | None, Any] = {label: np.r_[colour, 255] / 255 for label, colour in enumerate(colours, 1)}
        label_type = np.min_scalar_type(len(colours))
        colormap = DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", **by_label})
        if (layer := self._reusable(kind, data, placement)) is not None:
            layer.data = data.astype(label_type)
            layer.colormap = colormap
        else:
            options = {"name": kind, "colormap": colormap, "opacity": 0.45}
            layer = Layer.create(data.astype(label_type), options | placement, "labels")
            self._add(kind, layer)
        layer.editable = False
        return layer

    def _reusable(self, kind: str, data: NDArray[Any], placement: dict[str, Any]) -> Layer | None:
        layer = self.layer(kind)
        if layer is not None and (layer.data.shape != data.shape or tuple(layer.scale) != placement["scale"]):
            self.remove(kind)
        return self.layer(kind)

    def _add(self, kind: str, layer: Layer) -> None:
        """Add a layer under any shapes, without taking the selection from the layer that the user is working in."""
        layers = self._viewer.layers
        selected = self._viewer.layers.selection.active
        above = [index for index, other in enumerate(layers) if isinstance(other, napari.layers.Shapes)]
        images = [index for index, other in enumerate(layers) if isinstance(other, napari.layers.Image)]
        self._layers[kind] = layer
        self.entrance.insert(next((index for index in above if index > max(images, default=-1)), len(layers)), layer)
        layers.selection.active = selected or layer
