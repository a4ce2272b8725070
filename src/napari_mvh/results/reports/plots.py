"""The charts of a training or evaluation report."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from napari_mvh.arrays import Floats, Mask
from napari_mvh.metrics.classification import reliability
from napari_mvh.metrics.localisation import FALSE_POSITIVE_RATES, Detections, SlideHits
from napari_mvh.results.evaluation.verdicts import Verdicts
from napari_mvh.results.reports.charts import Chart, colour, new_axes, plain

_MOST_PANELS = 12


def _each_class(verdicts: Verdicts) -> Iterator[tuple[int, str, Mask, Floats]]:
    """Yield each class that some but not all slides have: its index, name, slides, and all slides' probabilities."""
    for index, name in enumerate(verdicts.task.verdicts):
        own = verdicts.targets == index
        if own.any() and not own.all():
            yield index, name, own, verdicts.answers[:, index]


def roc(verdicts: Verdicts) -> Chart:
    figure, axes = new_axes("1 − specificity", "Sensitivity")
    axes.plot([0, 1], [0, 1], ":", color="grey", label="chance")
    rows = []
    for index, name, own, scores in _each_class(verdicts):
        false_rate, true_rate, thresholds = roc_curve(own, scores)
        axes.plot(false_rate, true_rate, color=colour(index), label=plain(name))
        called = verdicts.calls == index
        axes.plot(called[~own].mean(), called[own].mean(), "o", color=colour(index))
        rows += [[name, *point] for point in np.c_[thresholds, true_rate, 1 - false_rate].tolist()]
    axes.legend(frameon=False, loc="lower right")
    caption = "ROC curve of each class against the rest; a dot marks the verdicts"
    return Chart("roc", caption, figure, ["class", "threshold", "sensitivity", "specificity"], rows)


def precision_recall(verdicts: Verdicts) -> Chart:
    figure, axes = new_axes("Sensitivity", "Positive predictive value")
    rows = []
    for index, name, own, scores in _each_class(verdicts):
        precision, recall, thresholds = precision_recall_curve(own, scores)
        axes.step(recall, precision, where="post", color=colour(index), label=plain(name))
        axes.axhline(own.mean(), linestyle=":", color=colour(index))
        rows += [[name, *point] for point in np.c_[thresholds, recall[:-1], precision[:-1]].tolist()]
    axes.set(ylim=(0, 1.02))
    if rows:
        axes.legend(frameon=False, loc="lower left")
    caption = "Precision-recall curve of each class; chance is dotted"
    return Chart("precision-recall", caption, figure, ["class", "threshold", "sensitivity", "ppv"], rows)


def calibration(verdicts: Verdicts) -> Chart:
    """Plot a reliability diagram for each class. With very many classes, only the CSV file holds them all."""
    names = verdicts.task.verdicts
    bins = [reliability(verdicts.targets == index, verdicts.answers[:, index]) for index in range(len(names))]
    shown = min(len(names), _MOST_PANELS)
    columns = math.ceil(math.sqrt(shown))
    figure = Figure((4.4, 3.6), layout="constrained")
    for index, (name, (stated, observed, counts)) in enumerate(zip(names[:shown], bins, strict=False)):
        axes = figure.add_subplot(math.ceil(shown / columns), columns, index + 1, xticks=[0, 1], yticks=[0, 1])
        axes.set_title(plain(name[:24]), fontsize=9)
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.plot(stated, observed, color=colour(index), linewidth=1)
        axes.scatter(stated, observed, 4 + 100 * counts / counts.sum(), color=colour(index))
        axes.set_aspect("equal")
    figure.supxlabel("Predicted probability", fontsize=10)
    figure.supylabel("Observed frequency", fontsize=10)
    rows = [[name, *point] for name, own in zip(names, bins, strict=True) for point in zip(*own, strict=True)]
    caption = "Calibration of each class: the dotted line is perfect calibration. Dot size shows the count"
    return Chart("calibration", caption, figure, ["class", "stated", "observed", "count"], rows)


def confusion(names: Sequence[str], matrix: Sequence[Sequence[int]]) -> Chart:
    figure, axes = new_axes("Verdict", "True class")
    counts = np.array(matrix)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center", color="w" if shares[row, column] > 0.5 else "k")
    labels = [plain(name[:24]) for name in names]
    axes.set_xticks(range(len(labels)), labels, rotation=30 * (len(labels) > 3))
    axes.set_yticks(range(len(labels)), labels)
    rows = [[names[row], names[column], count] for (row, column), count in np.ndenumerate(counts)]
    return Chart("confusion", "Confusion matrix", figure, ["label", "prediction", "count"], rows)


def estimates(verdicts: Verdicts) -> Chart:
    figure, axes = new_axes("True value", "Estimate")
    truth, estimated = verdicts.targets, verdicts.answers[:, 0]
    axes.axline((truth.mean(), truth.mean()), slope=1, linestyle=":", color="grey")
    axes.scatter(truth, estimated, 9, color=colour(2), alpha=0.6, linewidths=0)
    caption = "Estimates against the true values: on the dotted line they agree"
    return Chart("estimates", caption, figure, ["label", "prediction"], np.c_[truth, estimated].tolist())


def froc(hits: Sequence[SlideHits]) -> Chart | None:
    curve = Detections(hits).curve()
    if curve is None:
        return None
    figure, axes = new_axes("False positives per slide", "Sensitivity for lesions")
    limit = FALSE_POSITIVE_RATES[-1]
    axes.plot(np.r_[curve[0], max(limit, curve[0][-1])], np.r_[curve[1], curve[1][-1]], color=colour(0))
    axes.set(xlim=(-0.1, limit), ylim=(0, 1.02))
    return Chart("froc", "FROC curve", figure, ["false_positives_a_slide", "found"], np.transpose(curve).tolist())


def expert_loads(loads: Mapping[str, Floats]) -> Chart:
    figure, axes = new_axes("Share of tiles, by first-choice expert", "")
    shares = np.array(list(loads.values()))
    for expert, (widths, ends) in enumerate(zip(shares.T, shares.cumsum(1).T, strict=True)):
        axes.barh(list(map(plain, loads)), widths, left=ends - widths, color=colour(expert), edgecolor="white")
    axes.invert_yaxis()
    rows = [[name, expert, share] for name, own in loads.items() for expert, share in enumerate(own.tolist())]
    caption = "Expert load on held-out tiles. Experts are not tissue types"
    return Chart("expert-load", caption, figure, ["fit", "expert", "share"], rows)
