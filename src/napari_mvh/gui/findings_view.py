"""The threshold slider, the ranked table of ROIs, and Export."""

from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QHeaderView, QLabel, QSlider, QTableWidget, QTableWidgetItem, QWidget

from napari_mvh.errors import MvhError
from napari_mvh.gui.frame import Frame
from napari_mvh.gui.roi_layer import RoiLayer
from napari_mvh.gui.widgets import Text, button, delayed, row, stack
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.wording import score

_COLUMNS = ("Class", "Score", "Area mm²", "Length mm")
_SLIDER_REST_MS = 60
_ROW_HEIGHT_PX = 20


class FindingsView(QWidget):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._shown: tuple[Analysis, Frame] | None = None
        self.rois = RoiLayer(viewer)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(1, 99)
        self._threshold_text = QLabel()
        self.table = QTableWidget(0, len(_COLUMNS))
        self.table.setHorizontalHeaderLabels(_COLUMNS)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        if (columns := self.table.horizontalHeader()) is not None and (rows := self.table.verticalHeader()) is not None:
            columns.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            rows.setDefaultSectionSize(_ROW_HEIGHT_PX)
        self.table.setFixedHeight(6 * _ROW_HEIGHT_PX)
        self.table.setToolTip("Click an ROI to go there. The model's outlines are exact to about one tile.")
        self.export_button = button("Export ROIs for QuPath…", self._export)
        self.message = Text(style="quiet")
        threshold_row = row(QLabel("ROI threshold"), self.slider, self._threshold_text, stretch=1)
        stack(self, threshold_row, self.table, self.export_button, self.message)
        self.hide()

        self._redraw = delayed(self, self._draw, _SLIDER_REST_MS)
        self.slider.valueChanged.connect(self._on_slide)
        self.table.cellClicked.connect(self._fly_to)
        self.rois.changed.connect(self._fill_table)

    def present(self, analysis: Analysis, frame: Frame) -> None:
        if self._shown is None or self._shown[0].card != analysis.card:
            self.slider.setValue(round(100 * analysis.threshold))
            self._threshold_text.setText(f"{analysis.threshold:.2f}")
        self._shown = analysis, frame
        self._draw()
        self.show()

    def withdraw(self, *, keep_edits: bool) -> None:
        self._shown = None
        self.message.say("")
        if keep_edits:
            self.rois.clear_model_rois()
        else:
            self.rois.remove()
        self.setVisible(self.rois.layer is not None)

    def _on_slide(self, value: int) -> None:
        self._threshold_text.setText(f"{value / 100:.2f}")
        self._redraw.start()

    def _draw(self) -> None:
        self._redraw.stop()
        if self._shown is not None:
            self.rois.show(*self._shown, self.slider.value() / 100)

    def _fill_table(self) -> None:
        layer = self.rois.layer
        records = [] if layer is None else layer.features.to_dict("records")
        self.table.setRowCount(len(records))
        for index, roi in enumerate(records):
            cells = (
                roi["class"] + (" (yours)" if roi["source"] == "person" else ""),
                "" if np.isnan(roi["score"]) else score(roi["score"]),
                f"{roi['area_um2'] / 1e6:.3f}",
                f"{roi['diameter_um'] / 1e3:.2f}",
            )
            for column, text in enumerate(cells):
                self.table.setItem(index, column, QTableWidgetItem(text))
        capped = self._shown and sum(roi["source"] == "model" for roi in records) >= self._shown[0].settings.max_rois
        self.message.say("Only the best ROIs are shown. Raise the threshold, or Max rois." if capped else "")

    def _fly_to(self, index: int) -> None:
        outline = self.rois.rois[index].outline
        if self._shown is None or self.rois.layer is None or outline.is_empty:
            return
        corners = self._shown[1].to_world(np.reshape(outline.bounds, (2, 2)))
        self._viewer.scene.camera.center = tuple(corners.mean(0))
        self._viewer.scene.camera.zoom = 0.6 * float(np.min(self._viewer.canvas.size / np.ptp(corners, axis=0)))
        self.rois.layer.selected_data = {index}

    def _export(self) -> None:
        if self.rois.layer is None:
            self.message.say("The ROI layer was deleted. Move the threshold to make it again.")
            return
        suggestion = "rois.geojson" if self._shown is None else f"{self._shown[1].path.stem}.geojson"
        name, _ = QFileDialog.getSaveFileName(self, "Export ROIs", suggestion, "QuPath GeoJSON (*.geojson)")
        if not name:
            return
        path = Path(name if name.lower().endswith((".geojson", ".json")) else f"{name}.geojson")
        try:
            self.rois.export(path)
            self.message.say(f"Saved {path.name}. In QuPath, open the slide and drag the file onto it.")
        except MvhError as error:
            self.message.say(str(error))
