"""Metrics of a classification, without confidence intervals. `Resamples` holds the formulas."""

import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.metrics.resampling import Resamples, confidence_bins, point_estimate


def binary_auc(positive: Mask, scores: Floats) -> float | None:
    """Return the area under the ROC curve, or None unless there are both positives and negatives."""
    return point_estimate(Resamples.none(len(scores)).binary_auc(positive, scores))


def auc(labels: Integers, probabilities: Floats) -> float | None:
    """Return the mean AUC of each class against the rest, over the classes that occur."""
    return point_estimate(Resamples.none(len(labels)).auc(labels, probabilities))


def reliability(right: Mask, confidence: Floats) -> tuple[Floats, Floats, Integers]:
    """Return a reliability diagram: the mean confidence, the accuracy and the count in each bin that is not empty."""
    bins = confidence_bins(confidence)
    counts = np.bincount(bins)
    used = counts > 0
    return (
        np.bincount(bins, confidence)[used] / counts[used],
        np.bincount(bins, right)[used] / counts[used],
        counts[used],
    )
