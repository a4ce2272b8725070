"""Metrics of classifications. `resampling` gives their intervals."""

import numpy as np
from scipy.stats import rankdata

from napari_mvh.arrays import Floats, Integers, Mask

_BINS = 10


def binary_auc(positive: Mask, scores: Floats) -> float | None:
    """The chance that a positive outscores a negative, ties counting half. None unless both kinds occur."""
    positives = int(positive.sum())
    if positives in (0, len(positive)):
        return None
    wins = rankdata(scores)[positive].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * (len(positive) - positives)))


def auc(labels: Integers, probabilities: Floats) -> float | None:
    """For several classes, the mean of each against the rest, over the classes that occur."""
    values = [binary_auc(labels == label, probabilities[:, label]) for label in range(probabilities.shape[1])]
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def balanced_accuracy(labels: Integers, verdicts: Integers) -> float:
    return float(np.mean([(verdicts[labels == label] == label).mean() for label in np.unique(labels)]))


def confidence_bins(confidence: Floats) -> Integers:
    return np.clip(np.ceil(confidence * _BINS).astype(int) - 1, 0, _BINS - 1)


def reliability(right: Mask, confidence: Floats) -> tuple[Floats, Floats, Integers]:
    """Mean confidence, accuracy and size of those of ten equal bins of a probability that hold slides."""
    bins = confidence_bins(confidence)
    counts = np.bincount(bins)
    used = counts > 0
    return (
        np.bincount(bins, confidence)[used] / counts[used],
        np.bincount(bins, right)[used] / counts[used],
        counts[used],
    )


def expected_calibration_error(labels: Integers, probabilities: Floats) -> float:
    confidence, accuracy, counts = reliability(probabilities.argmax(1) == labels, probabilities.max(1))
    return float(np.average(np.abs(confidence - accuracy), weights=counts))
