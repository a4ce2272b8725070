"""The layer of the map on screen. It has one value for each tile, or for each of a tile's few cells."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import napari
import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import Colormap, DirectLabelColormap
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from napari_mvh.gui.layers.slot import LayerSlot
from napari_mvh.gui.layers.stacking import slide_layers
from napari_mvh.gui.state.frame import SLIDE_KEY
from napari_mvh.regions.roi import Colour
from napari_mvh.results.reports.pictures import PENDING_COLOUR, Ramp

HEATMAP = "Heatmap"
PROVISIONAL_HEATMAP = "Heatmap so far"
VALUES_OPACITY = 0.8
_LABELS_OPACITY = 0.45
_MOST_CELLS = 2_000_000


class Maps(QObject):
    """Shows one map at a time, because two would mix their colours. Each kind of map keeps its own opacity."""

    changed = Signal()

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self.slot = LayerSlot[Layer](viewer)
        self.kind = ""
        self.legend = ""
        self.opacities: dict[str, float] = {}
        self._ramp: Ramp | None = None
        viewer.layers.events.removed.connect(self._on_removed)

    @property
    def layer(self) -> Layer | None:
        return self.slot.layer

    @property
    def is_heatmap(self) -> bool:
        return self.kind in (HEATMAP, PROVISIONAL_HEATMAP)

    def show_values(
        self,
        kind: str,
        name: str,
        data: NDArray[Any],
        placement: dict[str, Any],
        ramp: Ramp,
        legend: str,
        *,
        smooth: bool = False,
    ) -> None:
        """Show a map of values from 0 to 1, with NaN for tiles that have not been analysed yet."""
        options = {"name": name, "interpolation2d": "linear" if smooth else "nearest"}
        values, placement = self._within_slide(data.astype(np.float32), placement, smooth=smooth)
        opacity = self.opacities.get(kind, VALUES_OPACITY)
        if self.layer is not None and self._ramp == ramp:  # Reusing the layer is faster than replacing it.
            self.layer.data = values
            for option, value in (options | {key: placement[key] for key in ("scale", "translate")}).items():
                setattr(self.layer, option, value)
        else:
            colormap = Colormap(ramp, name=f"mvh {kind}", nan_color=PENDING_COLOUR)
            fixed = {"colormap": colormap, "contrast_limits": (0, 1), "rgb": False, "opacity": opacity}
            self._add(Layer.create(values, options | fixed | placement, "image"), ramp)
        self._set_legend(kind, legend, opacity)

    def show_labels(
        self, kind: str, data: NDArray[Any], placement: dict[str, Any], colours: Sequence[Colour], legend: str
    ) -> Layer:
        by_label: dict[int | None, Any] = {label: np.r_[colour, 255] / 255 for label, colour in enumerate(colours, 1)}
        labels, placement = self._within_slide(data.astype(np.min_scalar_type(len(colours))), placement, smooth=False)
        colormap = DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", **by_label})
        layer = self.layer
        is_same_map = layer is not None and (self.kind, layer.data.shape) == (kind, labels.shape)
        if layer is not None and is_same_map and tuple(layer.scale) == placement["scale"]:
            layer.data = labels
            layer.colormap = colormap
        else:
            layer = Layer.create(labels, {"name": kind, "colormap": colormap} | placement, "labels")
            self._add(layer, None)
        layer.editable = False
        self._set_legend(kind, legend, self.opacities.get(kind, _LABELS_OPACITY))
        return layer

    def _within_slide(
        self, data: NDArray[Any], placement: dict[str, Any], *, smooth: bool
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Cut a map at the slide's edge, past which the last tiles reach. That takes dividing its cells."""
        if not (slides := slide_layers(self._viewer)):
            return data, placement
        cell = np.array(placement["scale"])
        start = placement["translate"] - cell / 2
        on_slide = ((slides[-1].level_shapes[0, :2] - 0.5) * slides[-1].scale - start) / cell
        rows, columns = np.floor(on_slide + 1e-6).astype(int)
        if not (data[rows:].any() or data[:, columns:].any()):
            return data, placement
        parts = max(1, min(round((cell / slides[-1].scale).max()), math.isqrt(_MOST_CELLS // data.size)))
        divided = cv2.resize(
            data, None, fx=parts, fy=parts, interpolation=cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST_EXACT
        )
        rows, columns = np.floor(parts * on_slide + 1e-6).astype(int)
        return divided[:rows, :columns], placement | {
            "scale": tuple(cell / parts),
            "translate": tuple(start + cell / parts / 2),
        }

    def _set_legend(self, kind: str, legend: str, opacity: float) -> None:
        assert self.layer is not None
        self.kind = kind
        self.legend = legend
        if self.layer.opacity != opacity:
            self.layer.opacity = opacity
        self.changed.emit()

    def _on_opacity(self) -> None:
        if self.layer is not None:
            self.opacities[self.kind] = self.layer.opacity
            self.changed.emit()

    def _on_removed(self) -> None:
        if self.kind and self.layer is None:
            self.kind = self.legend = ""
            self.changed.emit()

    def _add(self, layer: Layer, ramp: Ramp | None) -> None:
        """Add a layer just above the slide, without taking the selection from the layer that the user is working in."""
        self.slot.remove()
        layers = self._viewer.layers
        selected = layers.selection.active
        images = [index for index, other in enumerate(layers) if isinstance(other, napari.layers.Image)]
        self._ramp = ramp
        self.slot.add(layer, max(images, default=-1) + 1, select=selected is None or SLIDE_KEY in selected.metadata)
        layer.events.opacity.connect(self._on_opacity)
