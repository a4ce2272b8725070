"""The figures of a training or evaluation report."""

import io
import warnings
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from napari_mvh.arrays import Floats
from napari_mvh.metrics.classification import reliability
from napari_mvh.metrics.history import Curve
from napari_mvh.metrics.localisation import FALSE_POSITIVE_RATES, froc_curve
from napari_mvh.regions.roi import palette_colour
from napari_mvh.results.evaluation.held_out import Evaluation
from napari_mvh.results.reports.pages import data_url


def colour(index: int) -> tuple[float, float, float]:
    red, green, blue = palette_colour(index)
    return red / 255, green / 255, blue / 255


def plain(text: str) -> str:
    """A user's text as a label.

    Matplotlib reads $...$ as a formula, and hides legend entries that start with an underscore.
    """
    return " " + text.replace("$", r"\$")


def as_data_url(figure: Figure) -> str:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text still shows such a name
        figure.savefig(picture, format="png", dpi=150)
    return data_url(picture.getvalue(), "png")


def _axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((4.4, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def roc(evaluation: Evaluation) -> Figure:
    figure, axes = _axes("1 − specificity", "Sensitivity")
    axes.plot([0, 1], [0, 1], ":", color="grey", label="chance")
    for index, name in enumerate(evaluation.classes):
        positive = evaluation.labels == index
        if positive.any() and not positive.all():
            false_rate, true_rate, _ = roc_curve(positive, evaluation.probabilities[:, index])
            axes.plot(false_rate, true_rate, color=colour(index), label=plain(name))
    axes.legend(frameon=False, loc="lower right")
    return figure


def calibration(evaluation: Evaluation) -> Figure:
    figure, axes = _axes("Stated probability of the top class", "Share that were right")
    confidence, accuracy, counts = reliability(evaluation.labels, evaluation.probabilities)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(confidence, accuracy, "o-", color=colour(2))
    for x, y, count in zip(confidence, accuracy, counts, strict=True):
        axes.annotate(f"n={count}", (x, y), (0, -13), textcoords="offset points", ha="center", fontsize=8)
    return figure


def confusion(evaluation: Evaluation) -> Figure:
    figure, axes = _axes("Verdict", "True class")
    counts = evaluation.confusion()
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center", color="w" if shares[row, column] > 0.5 else "k")
    names = [plain(name[:24]) for name in evaluation.classes]
    axes.set_xticks(range(len(names)), names, rotation=30 * (len(names) > 3))
    axes.set_yticks(range(len(names)), names)
    return figure


def froc(evaluation: Evaluation) -> Figure | None:
    curve = froc_curve(evaluation.hits)
    if curve is None:
        return None
    figure, axes = _axes("False positives a slide", "Share of lesions found")
    limit = FALSE_POSITIVE_RATES[-1]
    axes.plot(np.r_[curve[0], max(limit, curve[0][-1])], np.r_[curve[1], curve[1][-1]], color=colour(0))
    axes.set(xlim=(-0.1, limit), ylim=(0, 1.02))
    return figure


def draw_losses(axes: Axes, curves: Iterable[Curve]) -> None:
    for index, curve in enumerate(curves):
        numbers = [epoch.number for epoch in curve.epochs]
        axes.plot(numbers, [epoch.training_loss for epoch in curve.epochs], ":", color=colour(index))
        axes.plot(numbers, [epoch.validation_loss for epoch in curve.epochs], color=colour(index), label=curve.name)
        axes.plot(curve.kept, curve.epochs[curve.kept - 1].validation_loss, "o", color=colour(index))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylim(bottom=0)


def loss_curves(curves: Iterable[Curve]) -> Figure:
    figure, axes = _axes("Epoch", "Loss")
    draw_losses(axes, curves)
    axes.legend(frameon=False, fontsize=8)
    return figure


def expert_loads(loads: Mapping[str, Floats]) -> Figure:
    figure, axes = _axes("Share of tiles, by first-choice expert", "")
    shares = np.array(list(loads.values()))
    for expert, (widths, ends) in enumerate(zip(shares.T, shares.cumsum(1).T, strict=True)):
        axes.barh(list(loads), widths, left=ends - widths, color=colour(expert), edgecolor="white")
    axes.invert_yaxis()
    return figure
