"""Choosing which of an analysis's maps are shown."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QWidget

from napari_mvh.features.raster import rasterise
from napari_mvh.gui.background.call_queue import CallQueue
from napari_mvh.gui.layers.maps import Maps
from napari_mvh.gui.layers.tissue_brush import TISSUE, TissueBrush
from napari_mvh.gui.state.current_slide import CurrentSlide
from napari_mvh.gui.state.frame import Frame
from napari_mvh.gui.widgets.basic import Text, choice, delayed, row, stack
from napari_mvh.gui.widgets.legends import Legends, ramp_legend, swatches
from napari_mvh.regions.roi import REJECTED_COLOUR, palette_colour
from napari_mvh.results import quality, wording
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.composition import class_map
from napari_mvh.results.reports.pictures import HEAT_COLOURS
from napari_mvh.results.unfamiliar import unfamiliar_share

HEATMAP = "Heatmap"
CLASSES = "Tissue classes"
UNFAMILIAR = "Unfamiliar tissue"
QUALITY = "Blur, ink, left out"
EXPERTS = "Experts"
GRAD_CAM = "Grad-CAM"

_CAM_COLOURS = ((0.0, 0.45, 0.7, 0.0), (0.0, 0.45, 0.7, 0.6), (0.6, 0.95, 1.0, 0.9))
_UNFAMILIAR_COLOUR = (0, 114, 178)
"""Cold, so that it is not taken for a lesion."""
_UNFAMILIAR_RAMP = ((0.0, 0.45, 0.7, 0.0), (0.0, 0.45, 0.7, 0.5))
_QUALITY_COLOURS = ((230, 159, 0), (0, 158, 115), (110, 110, 110), (213, 0, 0))
_TISSUE_COLOUR = (86, 180, 233)
_DRAW_AFTER_MS = 10


class MapsView(QWidget):
    grad_cam_wanted = Signal()

    def __init__(self, maps: Maps, legends: Legends, current: CurrentSlide, brush: TissueBrush) -> None:
        super().__init__()
        self._maps = maps
        self._legends = legends
        self._current = current
        self.brush = brush
        self._painters: dict[str, Callable[[Analysis, Frame], str]] = {
            TISSUE: self._tissue,
            QUALITY: self._quality,
            CLASSES: self._classes,
            HEATMAP: self._heatmap,
            UNFAMILIAR: self._unfamiliar,
            GRAD_CAM: self._grad_cam,
            EXPERTS: self._experts,
        }
        self.switches = switches = {kind: QCheckBox(kind) for kind in self._painters}
        switches[HEATMAP].setChecked(True)
        self.class_choice = choice()
        self.block_choice = choice()
        self.areas = Text(style="quiet")
        stack(
            self,
            switches[CLASSES],
            row(switches[HEATMAP], self.class_choice, stretch=1),
            row(switches[EXPERTS], self.block_choice, stretch=1),
            *(switches[kind] for kind in (GRAD_CAM, UNFAMILIAR, QUALITY, TISSUE)),
            brush,
            self.areas,
        ).addStretch(1)
        self._last: Analysis | None = None
        self._leads_with_classes = False
        self._stale: list[str] = []
        self._measurer = CallQueue(self)
        self._draw_soon = delayed(self, self._draw_one, _DRAW_AFTER_MS)
        for kind, switch in switches.items():
            switch.clicked.connect(lambda _, kind=kind: self._redraw(kind))
        switches[GRAD_CAM].clicked.connect(self._ask_for_grad_cam)
        self.class_choice.activated.connect(lambda: self._redraw(HEATMAP))
        self.block_choice.activated.connect(lambda: self._redraw(EXPERTS))
        brush.wanted.connect(self._show_tissue)
        current.analysis_changed.connect(self._present)
        current.review_changed.connect(self._follow_review)
        self._present()

    @property
    def settled(self) -> bool:
        return not self._stale and self._maps.entrance.settled

    def _present(self) -> None:
        analysis = self._current.analysis
        last = self._last
        self._last = analysis
        self.setEnabled(analysis is not None)
        self._measurer.drop()
        self.areas.say("")
        if analysis is None:
            self._stale.clear()
            for kind in self._painters:
                self._hide(kind)
            return
        experts = None if analysis.output is None else analysis.output.experts
        blocks = [] if experts is None else [f"Block {number}" for number in range(1, len(experts) + 1)]
        if last is None or last.card != analysis.card or self.block_choice.count() != len(blocks):
            self.class_choice.clear()
            self.class_choice.addItems(analysis.card.findings)
            self.block_choice.clear()
            self.block_choice.addItems(blocks)
            self.block_choice.setCurrentIndex(len(blocks) - 1)
        if last is None or last.prediction != analysis.prediction:
            self.class_choice.setCurrentText(analysis.prediction or "")
        self._lead_with_classes(analysis.card.task.is_composition)
        self.switches[HEATMAP].setEnabled(analysis.output is not None)
        self.switches[CLASSES].setEnabled(analysis.card.task.is_composition and analysis.output is not None)
        for kind in (TISSUE, QUALITY):
            self.switches[kind].setEnabled(analysis.tissue is not None)
        self.brush.setEnabled(analysis.tissue is not None)
        self.switches[EXPERTS].setEnabled(bool(blocks))
        self.switches[UNFAMILIAR].setEnabled(analysis.unfamiliar is not None)
        self.switches[GRAD_CAM].setEnabled(analysis.output is not None and not analysis.is_provisional)
        self.switches[GRAD_CAM].setChecked(analysis.grad_cam is not None)
        if not analysis.is_provisional:
            self.switches[QUALITY].setChecked(self.switches[QUALITY].isChecked() or analysis.tiles_unreadable > 0)
            self.switches[UNFAMILIAR].setChecked(analysis.much_is_unfamiliar)
            self._measurer.submit(lambda: quality.areas_mm2(analysis), self._show_areas)
        self._redraw(*self._painters)

    def _lead_with_classes(self, maps_tissue: bool) -> None:
        """Choose the one map that is shown unasked. A user's own choice lasts until the kind of model changes."""
        if maps_tissue != self._leads_with_classes:
            self._leads_with_classes = maps_tissue
            self.switches[CLASSES].setChecked(maps_tissue)
            self.switches[HEATMAP].setChecked(not maps_tissue)

    def _follow_review(self) -> None:
        if self._maps.layer(CLASSES) is not None:
            self._redraw(CLASSES)

    def _show_areas(self, areas: dict[str, float]) -> None:
        self.areas.say("\n".join(f"{name.capitalize()}: {wording.area(area)}" for name, area in areas.items()))

    def _ask_for_grad_cam(self, wanted: bool) -> None:
        if wanted and self._current.analysis is not None and self._current.analysis.grad_cam is None:
            self.grad_cam_wanted.emit()

    def _show_tissue(self) -> None:
        self.switches[TISSUE].setChecked(True)
        self._draw(TISSUE)

    def _redraw(self, *kinds: str) -> None:
        """Draw these maps, one for each turn of the event loop, because napari takes a while over each layer."""
        self._stale += [kind for kind in kinds if kind not in self._stale]
        self._draw_soon.start()

    def _draw_one(self) -> None:
        while self._stale and not self._draw(self._stale.pop(0)):
            pass
        if self._stale:
            self._draw_soon.start()

    def _draw(self, kind: str) -> bool:
        analysis = self._current.analysis
        frame = self._current.frame
        switch = self.switches[kind]
        legend = (
            analysis and frame and switch.isChecked() and switch.isEnabled() and self._painters[kind](analysis, frame)
        )
        if not legend:
            self._hide(kind)
            return False
        self._legends.put(kind, legend)
        return True

    def _hide(self, kind: str) -> None:
        self._maps.remove(kind)
        self._legends.put(kind, "")

    def _heatmap(self, analysis: Analysis, frame: Frame) -> str:
        name = self.class_choice.currentText()
        data, cell_size = analysis.score_map(name)
        placement = frame.raster(cell_size)
        why = "not yet analysed" if analysis.is_provisional else "unreadable"
        veil = swatches([(REJECTED_COLOUR, why)]) if len(analysis.unscored) else ""
        title = f"{HEATMAP}: {analysis.roi_class(name)}"
        self._maps.show_values(HEATMAP, title, data, placement, HEAT_COLOURS, smooth=analysis.fine is not None)
        return ramp_legend(f"Score for {analysis.roi_class(name)}", HEAT_COLOURS, "0", "1", veil)

    def _classes(self, analysis: Analysis, frame: Frame) -> str:
        labels, cell_size = class_map(analysis, self._current.review)
        colours = [palette_colour(number) for number in range(len(analysis.card.classes))]
        self._maps.show_labels(CLASSES, labels, frame.raster(cell_size), colours)
        counts = np.bincount(labels[labels > 0], minlength=len(colours) + 1)[1:]
        shares = zip(analysis.card.classes, counts / max(1, counts.sum()), strict=True)
        return swatches(zip(colours, (f"{name} {share:.0%}" for name, share in shares), strict=True))

    def _grad_cam(self, analysis: Analysis, frame: Frame) -> str:
        if analysis.grad_cam is None:
            return ""
        name = f"{GRAD_CAM}: {analysis.prediction}"
        self._maps.show_values(GRAD_CAM, name, *_per_tile(analysis, frame, analysis.grad_cam), _CAM_COLOURS)
        return ramp_legend("Swayed the verdict", _CAM_COLOURS, "least", "most", "Not a map of tumour.")

    def _experts(self, analysis: Analysis, frame: Frame) -> str:
        assert analysis.output is not None and analysis.output.experts is not None
        experts = analysis.output.experts[self.block_choice.currentIndex()]
        shares = np.bincount(experts) / len(experts)
        colours = [palette_colour(expert) for expert in range(len(shares))]
        self._maps.show_labels(EXPERTS, *_per_tile(analysis, frame, experts + 1), colours)
        entries = swatches((colours[expert], f"{expert}: {share:.0%}") for expert, share in enumerate(shares))
        return f"Experts, which are not tissue types: {entries}"

    def _unfamiliar(self, analysis: Analysis, frame: Frame) -> str:
        assert analysis.output is not None and analysis.unfamiliar is not None
        # It appears unasked, and napari takes twice as long to add a labels layer as an image.
        self._maps.show_values(
            UNFAMILIAR, UNFAMILIAR, *_per_tile(analysis, frame, analysis.unfamiliar), _UNFAMILIAR_RAMP
        )
        return swatches(
            [(_UNFAMILIAR_COLOUR, f"unlike the model's training tissue ({unfamiliar_share(analysis.output):.0%})")]
        )

    def _quality(self, analysis: Analysis, frame: Frame) -> str:
        assert analysis.tissue is not None
        placement = frame.raster(analysis.tissue.cell_size)
        areas = quality.areas_mm2(analysis)
        self._maps.show_labels(QUALITY, quality.quality_map(analysis), placement, _QUALITY_COLOURS)
        return swatches(zip(_QUALITY_COLOURS, (f"{k} {wording.area(areas[k])}" for k in quality.KINDS), strict=True))

    def _tissue(self, analysis: Analysis, frame: Frame) -> str:
        assert analysis.tissue is not None
        if not self.brush.in_use:
            tissue = analysis.tissue.edited(self._current.review.tissue_edits)
            layer = self._maps.show_labels(TISSUE, tissue.tissue, frame.raster(tissue.cell_size), [_TISSUE_COLOUR])
            self.brush.attach(layer, tissue)
        return swatches([(_TISSUE_COLOUR, "taken as tissue")])


def _per_tile(analysis: Analysis, frame: Frame, values: NDArray[Any]) -> tuple[NDArray[Any], dict[str, Any]]:
    assert analysis.layout is not None
    data, cell_size = rasterise(analysis.layout, values)
    return data, frame.raster(cell_size)
