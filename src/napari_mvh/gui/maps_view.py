"""Switches and legends for the maps."""

import napari
import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QLabel, QWidget

from napari_mvh.gui.frame import Frame
from napari_mvh.gui.maps import EXPERTS, GRAD_CAM, HEAT_COLOURS, HEATMAP, TISSUE, Maps
from napari_mvh.gui.widgets import Text, choice, row, stack
from napari_mvh.regions.roi import palette_colour
from napari_mvh.results.analysis import Analysis


class MapsView(QWidget):
    grad_cam_wanted = Signal()

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self.maps = Maps(viewer)
        self._shown: tuple[Analysis, Frame] | None = None
        self.switches = {kind: QCheckBox(kind) for kind in (HEATMAP, TISSUE, GRAD_CAM, EXPERTS)}
        self.switches[HEATMAP].setChecked(True)
        self.class_choice, self.block_choice = choice(), choice()
        self.expert_legend = QLabel()
        self.expert_legend.setWordWrap(True)
        self._legends: dict[str, QWidget] = {
            HEATMAP: row(self.class_choice, QLabel("score 0"), _gradient(), QLabel("1"), stretch=2),
            GRAD_CAM: Text("Grad-CAM: paler blue swayed the verdict more. It is not a map of tumour.", "quiet"),
            EXPERTS: QWidget(),
        }
        about_experts = Text("The first expert that each tile was sent to. Experts are not tissue types.", "quiet")
        stack(self._legends[EXPERTS], row(self.block_choice, self.expert_legend, stretch=1), about_experts)
        stack(self, row(*self.switches.values()), *self._legends.values())
        self.hide()
        for switch in self.switches.values():
            switch.clicked.connect(self._draw)
        self.switches[GRAD_CAM].clicked.connect(self._ask_for_grad_cam)
        self.class_choice.activated.connect(self._draw)
        self.block_choice.activated.connect(self._draw)

    def present(self, analysis: Analysis, frame: Frame) -> None:
        experts = None if analysis.output is None else analysis.output.experts
        blocks = [] if experts is None else [f"Block {number}" for number in range(1, len(experts) + 1)]
        if self._shown is None or self._shown[0].card != analysis.card or self.block_choice.count() != len(blocks):
            self.class_choice.clear()
            self.class_choice.addItems(analysis.card.findings)
            self.class_choice.setCurrentText(analysis.prediction or "")
            self.block_choice.clear()
            self.block_choice.addItems(blocks)
            self.block_choice.setCurrentIndex(len(blocks) - 1)
        self._shown = analysis, frame
        self.switches[HEATMAP].setEnabled(analysis.output is not None)
        self.switches[EXPERTS].setEnabled(bool(blocks))
        self.switches[GRAD_CAM].setEnabled(analysis.status == "complete")
        self.switches[GRAD_CAM].setChecked(analysis.grad_cam is not None)
        self._draw()
        self.show()

    def withdraw(self) -> None:
        self._shown = None
        self.maps.remove()
        self.hide()

    def _ask_for_grad_cam(self, wanted: bool) -> None:
        if wanted and self._shown is not None and self._shown[0].grad_cam is None:
            self.grad_cam_wanted.emit()

    def _draw(self) -> None:
        if self._shown is None:
            return
        analysis, frame = self._shown
        wanted = {kind for kind, switch in self.switches.items() if switch.isChecked() and switch.isEnabled()}
        if TISSUE in wanted:
            self.maps.show_tissue(analysis, frame)
        if HEATMAP in wanted:
            self.maps.show_heatmap(analysis, frame, self.class_choice.currentText())
        if GRAD_CAM in wanted and analysis.grad_cam is not None:
            self.maps.show_grad_cam(analysis, frame)
        if EXPERTS in wanted:
            self.maps.show_experts(analysis, frame, self.block_choice.currentIndex())
            self.expert_legend.setText(_expert_legend(analysis, self.block_choice.currentIndex()))
        self.maps.show_pending(analysis, frame)
        for kind in self.switches.keys() - wanted:
            self.maps.remove(kind)
        for kind, legend in self._legends.items():
            legend.setVisible(kind in wanted)


def _gradient() -> QWidget:
    stops = ", ".join(
        f"stop:{index / (len(HEAT_COLOURS) - 1):.2f} rgba({', '.join(str(round(255 * part)) for part in colour)})"
        for index, colour in enumerate(HEAT_COLOURS)
    )
    bar = QLabel()
    bar.setFixedHeight(12)
    bar.setStyleSheet(f"background: qlineargradient(x1:0, x2:1, {stops});")
    return bar


def _expert_legend(analysis: Analysis, block: int) -> str:
    assert analysis.output is not None and analysis.output.experts is not None
    counts = np.bincount(analysis.output.experts[block], minlength=getattr(analysis.card.method, "experts", 0))
    return " &nbsp;".join(
        f'<span style="color: rgb{palette_colour(expert)}">■</span>&nbsp;{expert}:&nbsp;{count / counts.sum():.0%}'
        for expert, count in enumerate(counts)
    )
