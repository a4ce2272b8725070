"""Loss curves, for the report and for the Train panel."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from napari_mvh.metrics.history import Curve
from napari_mvh.results.reports.charts import Chart, colour, new_axes, plain


def draw_losses(axes: Axes, curves: Iterable[Curve]) -> None:
    for index, curve in enumerate(curves):
        numbers = [epoch.number for epoch in curve.epochs]
        axes.plot(numbers, [epoch.training_loss for epoch in curve.epochs], ":", color=colour(index))
        own = [epoch.validation_loss for epoch in curve.epochs]
        axes.plot(numbers, own, color=colour(index), label=plain(curve.name))
        axes.plot(curve.kept, own[curve.kept - 1], "o", color=colour(index))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))


def loss_curves(curves: Sequence[Curve]) -> Chart:
    figure, axes = new_axes("Epoch", "Loss")
    draw_losses(axes, curves)
    axes.legend(frameon=False, fontsize=8)
    rows = [
        [curve.name, epoch.number, epoch.training_loss, epoch.validation_loss, int(epoch.number == curve.kept)]
        for curve in curves
        for epoch in curve.epochs
    ]
    caption = "Loss curves: training dotted, validation solid; a dot marks the kept epoch"
    return Chart("loss", caption, figure, ["fit", "epoch", "training_loss", "validation_loss", "kept"], rows)
