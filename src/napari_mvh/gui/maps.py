"""An analysis's maps as layers, with one value for each tile."""

from typing import Any

import napari
import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import Colormap, DirectLabelColormap

from napari_mvh.arrays import Floats, Integers
from napari_mvh.gui.frame import Frame
from napari_mvh.regions.roi import Colour, palette_colour
from napari_mvh.results.analysis import Analysis

HEATMAP, TISSUE, GRAD_CAM, EXPERTS, PENDING = "Heatmap", "Tissue", "Grad-CAM", "Experts", "Not yet analysed"

HEAT_COLOURS = ((0.23, 0.32, 0.55, 0.0), (0.13, 0.57, 0.55, 0.45), (0.37, 0.79, 0.38, 0.65), (0.99, 0.91, 0.14, 0.8))
"""Viridis, fading to clear at 0 so that the tissue stays readable."""
_CAM_COLOURS = ((0.0, 0.45, 0.7, 0.0), (0.0, 0.45, 0.7, 0.6), (0.6, 0.95, 1.0, 0.9))
_PENDING_GREY = (128, 128, 128)
_TISSUE_BLUE = (86, 180, 233)


class Maps:
    """Layers are made when first shown and updated in place, so that a user's opacity and order survive."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._layers: dict[str, Layer] = {}

    def layer(self, kind: str) -> Layer | None:
        layer = self._layers.get(kind)
        return layer if layer is not None and layer in self._viewer.layers else None

    def remove(self, *kinds: str) -> None:
        for kind in kinds or list(self._layers):
            if (layer := self.layer(kind)) is not None:
                self._viewer.layers.remove(layer)
            self._layers.pop(kind, None)

    def show_heatmap(self, analysis: Analysis, frame: Frame, class_name: str) -> None:
        name = f"{HEATMAP}: {analysis.roi_class(class_name)}"
        self._show_values(HEATMAP, name, analysis, frame, analysis.scores(class_name), HEAT_COLOURS)

    def show_grad_cam(self, analysis: Analysis, frame: Frame) -> None:
        assert analysis.grad_cam is not None
        self._show_values(
            GRAD_CAM, f"{GRAD_CAM}: {analysis.prediction}", analysis, frame, analysis.grad_cam, _CAM_COLOURS
        )

    def show_experts(self, analysis: Analysis, frame: Frame, block: int) -> None:
        assert analysis.output is not None and analysis.output.experts is not None and analysis.layout is not None
        experts = analysis.output.experts[block]
        data, placement = _per_tile(analysis, frame, analysis.layout.coords, (experts + 1).astype(np.uint8))
        self._show_labels(EXPERTS, data, placement, [palette_colour(index) for index in range(experts.max() + 1)], 0.6)

    def show_tissue(self, analysis: Analysis, frame: Frame) -> None:
        assert analysis.tissue is not None
        placement = frame.raster(analysis.tissue.cell_size)
        self._show_labels(TISSUE, analysis.tissue.tissue.astype(np.uint8), placement, [_TISSUE_BLUE], 0.4)

    def show_pending(self, analysis: Analysis, frame: Frame) -> None:
        if analysis.pending is None or not len(analysis.pending):
            self.remove(PENDING)
            return
        data, placement = _per_tile(analysis, frame, analysis.pending, np.ones(len(analysis.pending), np.uint8))
        self._show_labels(PENDING, data, placement, [_PENDING_GREY], 0.6)

    def _show_values(
        self, kind: str, name: str, analysis: Analysis, frame: Frame, values: Floats, colours: Any
    ) -> None:
        assert analysis.layout is not None
        data, placement = _per_tile(analysis, frame, analysis.layout.coords, values.astype(np.float32))
        if (layer := self.layer(kind)) is not None:
            layer.data, layer.name = data, name
            return
        colormap = Colormap(colours, name=f"mvh {kind}")
        options = {"colormap": colormap, "contrast_limits": (0, 1), "interpolation2d": "nearest", "rgb": False}
        self._add(kind, Layer.create(data, {"name": name, "opacity": 0.8, **options, **placement}, "image"))

    def _show_labels(
        self, kind: str, data: Integers, placement: dict[str, Any], colours: list[Colour], opacity: float
    ) -> None:
        by_label: dict[int | None, Any] = {label: np.r_[colour, 255] / 255 for label, colour in enumerate(colours, 1)}
        colormap = DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", **by_label})
        if (layer := self.layer(kind)) is None:
            layer = Layer.create(data, {"name": kind, "colormap": colormap, "opacity": opacity, **placement}, "labels")
            self._add(kind, layer)
        else:
            layer.data, layer.colormap = data, colormap
        layer.editable = False

    def _add(self, kind: str, layer: Layer) -> None:
        """Under any shapes, and without taking the selection from the layer that the user is working in."""
        layers, selected = self._viewer.layers, self._viewer.layers.selection.active
        above = [index for index, other in enumerate(layers) if isinstance(other, napari.layers.Shapes)]
        images = [index for index, other in enumerate(layers) if isinstance(other, napari.layers.Image)]
        self._layers[kind] = layer
        layers.insert(next((index for index in above if index > max(images, default=-1)), len(layers)), layer)
        layers.selection.active = selected or layer


def _per_tile(analysis: Analysis, frame: Frame, coords: Integers, values: Any) -> tuple[Any, dict[str, Any]]:
    assert analysis.tissue is not None
    grid = analysis.tissue.grid
    data = np.zeros((grid.rows, grid.columns), values.dtype)
    data[coords[:, 1] // grid.tile_height, coords[:, 0] // grid.tile_width] = values
    return data, frame.raster((grid.tile_width, grid.tile_height))
