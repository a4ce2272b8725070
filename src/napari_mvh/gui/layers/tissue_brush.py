"""Correcting the tissue mask by painting on its layer."""

from dataclasses import replace

import napari
import numpy as np
from napari.layers import Labels
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_mvh.arrays import Mask
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.widgets.basic import Delayed, Text, button, row, stack
from napari_mvh.slides.tissue.tissue_map import TissueEdits, TissueMap

TISSUE = "Tissue"
_BRUSH_SCREEN_PX = 30


class TissueBrush(QWidget):
    wanted = Signal()
    """Asks `MapsView` to show the tissue layer and to pass it to `attach`."""

    def __init__(self, viewer: napari.Viewer, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = viewer
        self._current = current
        self._layer: Labels | None = None
        self._tissue: TissueMap | None = None
        self.add_button = button("Paint tissue", lambda: self._toggle("paint"), checkable=True)
        self.erase_button = button("Erase tissue", lambda: self._toggle("erase"), checkable=True)
        self.reset_button = button("Reset", self._reset, "Discard your corrections of the tissue.")
        self._tools = {"paint": self.add_button, "erase": self.erase_button}
        self.hint = Text(style="warning")
        stack(self, row(self.add_button, self.erase_button, self.reset_button), self.hint)
        self._record_soon = Delayed(self, self._record)
        current.analysis_changed.connect(self._on_analysis)

    @property
    def in_use(self) -> bool:
        return self._layer is not None and self._layer in self._viewer.layers and self._layer.mode != "pan_zoom"

    def attach(self, layer: Labels, tissue: TissueMap) -> None:
        self._layer = layer
        self._tissue = tissue
        layer.editable = True
        layer.events.paint.connect(self._record_soon.restart)  # The event comes before the data have changed.
        layer.events.mode.connect(self._show_tool)
        self._show_tool()

    def undo(self, *, redo: bool = False) -> None:
        assert self._layer is not None
        self._layer.redo() if redo else self._layer.undo()
        self._record()

    def put_down(self) -> None:
        if self._layer is not None:
            self._layer.mode = "pan_zoom"

    def _toggle(self, mode: str) -> None:
        if not self._tools[mode].isChecked():
            self.put_down()
            return
        self.wanted.emit()
        if (layer := self._layer) is not None:
            self._viewer.layers.selection.active = layer
            layer.visible = True
            layer.mode = mode
            layer.selected_label = 1
            layer.brush_size = max(3, round(_BRUSH_SCREEN_PX / self._viewer.scene.camera.zoom / layer.scale[-1]))

    def _show_tool(self) -> None:
        for mode, tool in self._tools.items():
            tool.setChecked(self.in_use and self._layer is not None and self._layer.mode == mode)

    def _record(self) -> None:
        if self._layer is not None and self._tissue is not None and (frame := self._current.frame) is not None:
            parts = round(frame.raster(self._tissue.cell_size)["scale"][0] / self._layer.scale[0])
            painted = _in_whole_cells(self._layer.data > 0, parts, self._tissue.tissue)
            self._current.set(tissue_edits=self._current.review.with_tissue(self._tissue, painted).tissue_edits)
            self._tissue = replace(self._tissue, tissue=painted)
            self.hint.say("Click Analyse to apply this correction. Only the new tiles will take time.")

    def _reset(self) -> None:
        self.put_down()
        self._current.set(tissue_edits=TissueEdits())
        self.wanted.emit()
        self.hint.say("Click Analyse to detect the tissue again.")

    def _on_analysis(self) -> None:
        analysis = self._current.analysis
        self.put_down()
        outdated = analysis is not None and not analysis.is_provisional and self._current.review.is_ahead_of(analysis)
        self.hint.say("This result does not include your corrections. Click Analyse." if outdated else "")


def _in_whole_cells(painted: Mask, parts: int, before: Mask) -> Mask:
    """Return the mask that a layer shows. To end at the slide's edge, it may divide each cell into `parts` a side."""
    rows, columns = (np.minimum(np.arange(0, side, parts) + parts // 2, side - 1) for side in painted.shape)
    whole = before.copy()
    whole[: len(rows), : len(columns)] = painted[np.ix_(rows, columns)]
    return whole
