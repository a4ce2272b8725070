"""The metrics, each computed for thousands of bootstrap resamples of the patients at once.

A resample is stored as the number of times that each patient was drawn. Two models that are scored on the same
resamples can be compared one resample at a time, which is a paired test.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.metrics.localisation import Detections, SlideHits

_CALIBRATION_BINS = 10
_NUMBERS_AT_ONCE = 1 << 22
_NO_SPREAD = 1e-12
"""Equal values can have a variance up to this, through rounding."""


class Resamples:
    """Each method returns a metric for the cohort itself and then for each resample, with NaN where it is undefined."""

    def __init__(self, patients: Sequence[str] | NDArray[Any], count: int) -> None:
        """`patients` names each slide's patient. To resample whole sites, give the sites instead."""
        names, self.patient_of = np.unique(patients, return_inverse=True)
        size = max(1, len(names))
        drawn = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), count)
        self.counts = np.vstack([np.ones(size), drawn])

    @classmethod
    def none(cls, slides: int) -> "Resamples":
        """Make no resamples, for a metric without a confidence interval."""
        return cls(np.zeros(slides), 0)

    def auc(self, labels: Integers, probabilities: Floats) -> Floats:
        return mean_of_known([self.binary_auc(labels == label, scores) for label, scores in enumerate(probabilities.T)])

    def binary_auc(self, positive: Mask, scores: Floats) -> Floats:
        return self._binary_auc(self.patient_of, positive, scores)

    def mean(self, values: NDArray[Any], among: Mask | None = None) -> Floats:
        among = np.ones(len(values), bool) if among is None else among
        return _share(self._total(values * among), self._total(among))

    def accuracy(self, labels: Integers, calls: Integers) -> Floats:
        return self.mean(labels == calls)

    def balanced_accuracy(self, labels: Integers, calls: Integers) -> Floats:
        return mean_of_known([self.mean(labels == calls, labels == label) for label in np.unique(labels)])

    def decisions(self, positive: Mask, called: Mask, scores: Floats) -> dict[str, Floats]:
        """Measure one class against the rest."""
        return {
            "sensitivity": self.mean(called, positive),
            "specificity": self.mean(~called, ~positive),
            "ppv": self.mean(positive, called),
            "npv": self.mean(~positive, ~called),
            "auprc": self.average_precision(positive, scores),
        }

    def average_precision(self, positive: Mask, scores: Floats) -> Floats:
        """The area under the precision-recall curve: the mean of the precision at each positive's own score."""
        order = np.argsort(-scores)
        positive, falling = positive[order], -scores[order]
        last_of_tie = np.searchsorted(falling, falling[positive], "right") - 1
        values = []
        for counts in self._blocks(len(scores)):
            weights = counts[:, self.patient_of[order]]
            precision = _share((weights * positive).cumsum(1)[:, last_of_tie], weights.cumsum(1)[:, last_of_tie])
            values.append(_share(np.nansum(precision * weights[:, positive], 1), weights[:, positive].sum(1)))
        return np.concatenate(values)

    def quadratic_kappa(self, grades: Integers, calls: Integers) -> Floats:
        """Cohen's kappa, with each error weighted by the square of its size in grades."""
        by_chance = self.mean(grades**2 + calls**2) - 2 * np.multiply(self.mean(grades), self.mean(calls))
        return 1 - _share(self.mean((grades - calls) ** 2), by_chance)

    def correlation(self, first: Floats, second: Floats) -> Floats:
        first, second = ((values - values.mean()) / (values.std() or 1) for values in (first, second))
        spreads = self.variance(first) * self.variance(second)
        covariance = self.mean(first * second) - self.mean(first) * self.mean(second)
        return _share(covariance, np.sqrt(np.where(spreads > _NO_SPREAD, spreads, 0))).clip(-1, 1)

    def variance(self, values: Floats) -> Floats:
        centred = values - values.mean()
        return self.mean(centred**2) - self.mean(centred) ** 2

    def explained_share(self, truth: Floats, estimates: Floats) -> Floats:
        """R²: 1 is perfect, and 0 no better than always giving the mean."""
        variance = self.variance(truth)
        return 1 - _share(self.mean((truth - estimates) ** 2), variance * (variance > _NO_SPREAD * truth.var()))

    def concordance(self, times: Floats, events: Mask, risks: Floats) -> Floats:
        """Harrell's C: among the pairs whose order of events is known, the share where the earlier has more risk."""
        right = np.zeros(len(self.counts))
        pairs = np.zeros(len(self.counts))
        owners = self.counts[:, self.patient_of]
        for rows in np.array_split(np.flatnonzero(events), 1 + events.sum() * len(times) // _NUMBERS_AT_ONCE):
            own = times[rows, None]
            outlasts = (times > own) | ((times == own) & ~events)
            credit = outlasts * (1 + np.sign(risks[rows, None] - risks)) / 2
            right += (owners[:, rows] @ credit * owners).sum(1)
            pairs += (owners[:, rows] @ outlasts * owners).sum(1)
        return _share(right, pairs)

    def calibration_error(self, labels: Integers, probabilities: Floats) -> Floats:
        confidence = probabilities.max(1)
        excess, bins = confidence - (probabilities.argmax(1) == labels), confidence_bins(confidence)
        gaps = [np.abs(self._total(excess * (bins == index))) for index in np.unique(bins)]
        return np.sum(gaps, axis=0) / self._total(np.ones(len(labels)))

    def tile_auc(self, slides: Integers, positive: Mask, scores: Floats) -> Floats:
        """`slides` gives the index of each tile's slide."""
        return self._binary_auc(self.patient_of[slides], positive, scores)

    def froc(self, slides: Integers, hits: Sequence[SlideHits]) -> Floats:
        """`slides` gives the index of the slide that each of `hits` belongs to."""
        detections = Detections(hits)
        return np.array([detections.froc(counts[self.patient_of[slides]]) for counts in self.counts], float)

    def _blocks(self, numbers_in_a_row: int) -> list[Floats]:
        return np.array_split(self.counts, 1 + len(self.counts) * numbers_in_a_row // _NUMBERS_AT_ONCE)

    def _total(self, values: Floats | Mask) -> Floats:
        return self.counts @ np.bincount(self.patient_of, values, self.counts.shape[1])

    def _binary_auc(self, owners: Integers, positive: Mask, scores: Floats) -> Floats:
        """Count once how often each patient's positives outscore each patient's negatives, for all resamples."""
        winners, winner_of, positives = np.unique(owners[positive], return_inverse=True, return_counts=True)
        losers, negatives = np.unique(owners[~positive], return_counts=True)
        if not len(winners) or not len(losers):
            return np.full(len(self.counts), np.nan)
        high, low = scores[positive], scores[~positive]
        wins = np.empty((len(winners), len(losers)))
        for column, own in enumerate(np.split(low[np.lexsort((low, owners[~positive]))], negatives.cumsum()[:-1])):
            beaten = (np.searchsorted(own, high, "left") + np.searchsorted(own, high, "right")) / 2
            wins[:, column] = np.bincount(winner_of, beaten)
        first, second = self.counts[:, winners], self.counts[:, losers]
        return _share((first @ wins * second).sum(1), (first @ positives) * (second @ negatives))


def confidence_bins(confidence: Floats) -> Integers:
    return np.clip(np.ceil(confidence * _CALIBRATION_BINS).astype(int) - 1, 0, _CALIBRATION_BINS - 1)


def point_estimate(resampled: Floats) -> float | None:
    """Return a metric's value for the cohort itself, or None if it is undefined."""
    return float(resampled[0]) if np.isfinite(resampled[0]) else None


def _share(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)


def mean_of_known(values: Sequence[Floats]) -> Floats:
    return _share(np.nansum(values, axis=0), np.isfinite(values).sum(0))
