"""Draws the loss curves while a training runs."""

import time

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure

from napari_mvh.metrics.history import Curve
from napari_mvh.results.reports.loss_plot import draw_losses
from napari_mvh.training.adaptation.settings import LossCurve

_SECONDS_BETWEEN_DRAWINGS = 1


class CurvesView(FigureCanvasQTAgg):
    def __init__(self) -> None:
        super().__init__(Figure(layout="constrained"))  # type: ignore[no-untyped-call]
        self.axes = self.figure.add_subplot()
        self._fits: dict[str, Curve] = {}
        self._drawn_at = 0.0
        self.setFixedHeight(190)
        self.hide()

    def clear(self) -> None:
        self._fits = {}
        self.hide()

    def present(self, curve: Curve) -> None:
        self._fits[curve.name] = curve
        self.axes.clear()
        draw_losses(self.axes, self._fits.values())
        self._show("Loss by epoch: training dotted, validation solid")

    def present_steps(self, curve: LossCurve, *, at_once: bool = False) -> None:
        """Draw the loss by step, but at most once a second, because a GPU takes many steps during one drawing."""
        if at_once or time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_DRAWINGS:
            self.axes.clear()
            self.axes.plot(range(1, len(curve.losses) + 1), curve.losses, linewidth=1)
            self.axes.set_xlim(0, curve.steps)
            self._show("Loss by step")

    def _show(self, title: str) -> None:
        self._drawn_at = time.monotonic()
        self.axes.set_title(title, fontsize=8)
        self.axes.tick_params(labelsize=8)
        self.show()
        self.draw()  # type: ignore[no-untyped-call]
