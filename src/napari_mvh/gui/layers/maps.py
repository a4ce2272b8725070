"""The one map that is on screen, as a layer with one value for each tile or for each of its few cells."""

from collections.abc import Sequence
from typing import Any

import napari
import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import Colormap, DirectLabelColormap
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from napari_mvh.gui.layers.entrance import Entrance
from napari_mvh.gui.state.frame import SLIDE_KEY
from napari_mvh.regions.roi import Colour
from napari_mvh.results.reports.pictures import PENDING_COLOUR, Ramp

VALUES_OPACITY = 0.8
_LABELS_OPACITY = 0.45


class Maps(QObject):
    """A new map takes the place of the last, because two would mix into colours that neither legend has.

    Each kind of map keeps the opacity that the user gave it.
    """

    changed = Signal()

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__()
        self.setParent(parent)  # type: ignore[arg-type, unused-ignore]
        self._viewer = viewer
        self.entrance = Entrance(viewer)
        self.kind = ""
        self.legend = ""
        self.opacities: dict[str, float] = {}
        self._layer: Layer | None = None
        self._ramp: Ramp | None = None
        viewer.layers.events.removed.connect(self._on_removed)

    @property
    def layer(self) -> Layer | None:
        return self._layer

    def remove(self) -> None:
        if self._layer is not None:
            self._viewer.layers.remove(self._layer)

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
        values = data.astype(np.float32)
        opacity = self.opacities.get(kind, VALUES_OPACITY)
        if self._layer is not None and self._ramp == ramp:  # as when a provisional map gives way to a finer one
            self._layer.data = values
            for option, value in (options | {key: placement[key] for key in ("scale", "translate")}).items():
                setattr(self._layer, option, value)
        else:
            colormap = Colormap(ramp, name=f"mvh {kind}", nan_color=PENDING_COLOUR)
            fixed = {"colormap": colormap, "contrast_limits": (0, 1), "rgb": False, "opacity": opacity}
            self._add(Layer.create(values, options | fixed | placement, "image"), ramp)
        self._describe(kind, legend, opacity)

    def show_labels(
        self, kind: str, data: NDArray[Any], placement: dict[str, Any], colours: Sequence[Colour], legend: str
    ) -> Layer:
        by_label: dict[int | None, Any] = {label: np.r_[colour, 255] / 255 for label, colour in enumerate(colours, 1)}
        labels = data.astype(np.min_scalar_type(len(colours)))
        colormap = DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", **by_label})
        layer = self._layer
        if layer is not None and (self.kind, layer.data.shape, tuple(layer.scale)) == (
            kind,
            data.shape,
            placement["scale"],
        ):
            layer.data = labels
            layer.colormap = colormap
        else:
            layer = Layer.create(labels, {"name": kind, "colormap": colormap} | placement, "labels")
            self._add(layer, None)
        layer.editable = False
        self._describe(kind, legend, self.opacities.get(kind, _LABELS_OPACITY))
        return layer

    def _describe(self, kind: str, legend: str, opacity: float) -> None:
        assert self._layer is not None
        self.kind = kind
        self.legend = legend
        if self._layer.opacity != opacity:
            self._layer.opacity = opacity
        self.changed.emit()

    def _on_opacity(self) -> None:
        if self._layer is not None:
            self.opacities[self.kind] = self._layer.opacity
            self.changed.emit()

    def _on_removed(self, event: Any) -> None:
        if event.value == self._layer:
            self._layer = self._ramp = None
            self.kind = self.legend = ""
            self.changed.emit()

    def _add(self, layer: Layer, ramp: Ramp | None) -> None:
        """Add a layer just above the slide, without taking the selection from the layer that the user is working in."""
        self.remove()
        layers = self._viewer.layers
        selected = layers.selection.active
        images = [index for index, other in enumerate(layers) if isinstance(other, napari.layers.Image)]
        self._layer = layer
        self._ramp = ramp
        self.entrance.insert(max(images, default=-1) + 1, layer)
        if selected is not None and SLIDE_KEY not in selected.metadata:
            layers.selection.active = selected
        layer.events.opacity.connect(self._on_opacity)
