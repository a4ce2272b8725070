"""The editable ROIs. A new threshold or analysis replaces the model's outlines, and never a person's."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
import shapely
from napari.layers import Shapes
from qtpy.QtCore import QObject, Signal

from napari_mvh.arrays import Floats
from napari_mvh.gui.frame import FRAME_KEY, Frame
from napari_mvh.gui.shapes import shape_outline
from napari_mvh.gui.writer import write_rois
from napari_mvh.regions.polygons import to_path
from napari_mvh.regions.roi import Roi, covered, palette_colour
from napari_mvh.results.analysis import Analysis

_EDGE_SHARE_OF_TILE = 0.08


def _key(vertices: Floats) -> bytes:
    return np.asarray(vertices, np.float32).tobytes()


class RoiLayer(QObject):
    changed = Signal()

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._layer: Shapes | None = None
        self._analysis: Analysis | None = None
        self._generated: dict[bytes, Roi] = {}
        """The model's ROIs by their vertices; a shape that is not here has been drawn or changed."""
        self._taken_over: list[Roi] = []
        """Model ROIs that a person changed or deleted. Their tiles give no new ROI."""
        self._filling = False
        self.rois: list[Roi] = []
        """One for each shape."""
        self.unsaved = False

    @property
    def layer(self) -> Shapes | None:
        return self._layer if self._layer is not None and self._layer in self._viewer.layers else None

    @property
    def being_edited(self) -> bool:
        return self.layer is not None and self.layer.mode != "pan_zoom"

    def set_aside_edits(self) -> None:
        """The slide has gone. A layer with changes that were never exported stays, for File > Save Selected Layers."""
        if self.unsaved and self.layer is not None:
            layer, self._layer = self.layer, None
            layer.events.data.disconnect(self._on_edit)
            layer.name, layer.visible = f"ROIs of {layer.metadata[FRAME_KEY].path.name} (not exported)", False

    def remove(self) -> None:
        if self.layer is not None:
            self._viewer.layers.remove(self.layer)
        self._layer, self._analysis, self._generated, self._taken_over, self.rois = None, None, {}, [], []
        self.unsaved = False
        self.changed.emit()

    def show(self, analysis: Analysis, frame: Frame, threshold: float) -> None:
        assert analysis.layout is not None
        if self.layer is None:
            self.remove()
        layer = self.layer if self.layer is not None else self._create(frame)
        self._analysis = analysis
        kept = [index for index, roi in enumerate(self.rois) if roi.source == "person"]
        patches = analysis.patches(threshold, covered(self._taken_over, analysis.layout.centres))
        found = [analysis.roi(*patch) for patch in patches[: analysis.settings.max_rois]]
        parts = [replace(roi, outline=part) for roi in found for part in shapely.get_parts(roi.outline)]
        paths = [to_path(roi.outline)[:, ::-1] for roi in parts]
        vertices, kinds = layer.data, layer.shape_type
        self.rois = parts + [self._rescored(self.rois[index]) for index in kept]
        self._filling = True
        try:
            layer.selected_data = set()
            layer.data = []
            layer.current_edge_width = _EDGE_SHARE_OF_TILE * analysis.layout.tile_size[0]
            if self.rois:
                layer.add(
                    paths + [vertices[index] for index in kept],
                    shape_type=["polygon"] * len(paths) + [kinds[index] for index in kept],
                    edge_color=[np.r_[roi.colour, 255] / 255 for roi in self.rois],
                )
        finally:
            self._filling = False
        self._generated = {_key(path): roi for path, roi in zip(layer.data, parts, strict=False)}
        self._publish()

    def clear_model_rois(self) -> None:
        """For a run that gave no result: a person's ROIs stay."""
        if self._analysis is not None and self.layer is not None and any(r.source == "person" for r in self.rois):
            self.show(self._analysis, self.layer.metadata[FRAME_KEY], np.inf)
        else:
            self.remove()

    def export(self, path: Path) -> None:
        assert self.layer is not None
        data, state, _ = self.layer.as_layer_data_tuple()
        write_rois(str(path), data, state)
        self.unsaved = False

    def _create(self, frame: Frame) -> Shapes:
        colour = np.r_[palette_colour(0), 255] / 255
        layer = Shapes(ndim=2, name="ROIs", face_color="transparent", edge_color=colour, opacity=1, **frame.vector())
        layer.current_edge_color, layer.current_face_color = colour, "transparent"
        layer.metadata[FRAME_KEY] = frame
        layer.events.data.connect(self._on_edit)
        self._layer = self._viewer.add_layer(layer)
        return layer

    def _on_edit(self, event: Any) -> None:
        layer, analysis = self.layer, self._analysis
        if self._filling or layer is None or analysis is None or event.action not in ("added", "changed", "removed"):
            return
        names = layer.features["class"].tolist() if "class" in layer.features else [None] * layer.nshapes
        untouched, self.rois = {}, []
        for vertices, kind, name in zip(layer.data, layer.shape_type, names, strict=True):
            key = _key(vertices)
            if key in self._generated:
                untouched[key] = self._generated.pop(key)
                self.rois.append(untouched[key])
            else:
                name = name if isinstance(name, str) and name else analysis.roi_class(analysis.card.findings[0])
                self.rois.append(self._rescored(Roi(shape_outline(vertices[:, ::-1].astype(float), kind), name)))
        self._taken_over += self._generated.values()
        self.unsaved |= bool(self._generated) or len(untouched) < len(self.rois)
        self._generated = untouched
        self._publish()

    def _rescored(self, roi: Roi) -> Roi:
        analysis = self._analysis
        assert analysis is not None and analysis.layout is not None
        for index, name in enumerate(analysis.card.findings):
            if analysis.roi_class(name) == roi.class_name:
                inside = analysis.scores(name)[covered([roi], analysis.layout.centres)]
                return replace(roi, score=float(inside.max()) if len(inside) else None, colour=palette_colour(index))
        return replace(roi, score=None)

    def _publish(self) -> None:
        layer, analysis = self.layer, self._analysis
        assert layer is not None and analysis is not None
        pixel_um = layer.metadata[FRAME_KEY].pixel_um
        layer.features = {
            "class": np.array([roi.class_name for roi in self.rois], object),
            "score": np.array([roi.score for roi in self.rois], float),
            "area_um2": np.array([roi.area_um2(pixel_um) for roi in self.rois], float),
            "diameter_um": np.array([roi.diameter_um(pixel_um) for roi in self.rois], float),
            "source": np.array([roi.source for roi in self.rois], object),
        }
        layer.feature_defaults = {
            "class": analysis.roi_class(analysis.card.findings[0]),
            "source": "person",
            **dict.fromkeys(("score", "area_um2", "diameter_um"), np.nan),
        }
        self.changed.emit()
