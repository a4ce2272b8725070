"""Calibration, the decision rule and the ROI threshold, which are all fitted on validation slides."""

import math

import numpy as np
import scipy
from pydantic import PositiveFloat

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.settings import Settings

_ALWAYS_PLAUSIBLE = 0.8
"""Caps the conformal thresholds. Otherwise a model with perfect validation would call even 99% uncertain."""
_SHARE_EXPONENTS = np.linspace(1, 0, 21)
_ACCURACY_TO_SPARE = 0.02
_ROI_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class Calibration(Settings):
    """Platt scaling of a network's log-probabilities, or a linear map from its score to an estimate."""

    scale: float
    bias: tuple[float, ...]

    def apply(self, log_probabilities: Floats) -> Floats:
        return scipy.special.softmax(self.scale * log_probabilities.astype(np.float64) + self.bias, axis=-1)


class OperatingPoint(Settings):
    """A decision threshold that was chosen to reach a given sensitivity."""

    sensitivity: float
    positives: tuple[int, ...]
    threshold: float
    """A slide is called positive if the summed probability of `positives` is at least this."""

    def allowed(self, probabilities: Floats) -> Mask:
        """Return a mask of the positive classes if the slide reaches the threshold, and else of the others."""
        is_positive = np.isin(np.arange(len(probabilities)), self.positives)
        return is_positive == (probabilities[is_positive].sum() >= self.threshold)


class DecisionRule(Settings):
    """Turns a calibrated answer into a verdict, and says whether that is uncertain."""

    class_shares: tuple[PositiveFloat, ...]
    """The verdict is the class with the highest ratio of probability to share. With two, a share is a threshold."""
    plausible_from: tuple[float, ...]
    """A class is in the conformal prediction set if its probability is at least this."""
    error_rate: float | None = None
    """The error rate that the conformal thresholds, or the margin, were chosen for."""
    operating_point: OperatingPoint | None = None
    margin: float = 0
    """For a numeric answer: half the width of its prediction interval, or of the uncertain band around a risk of 0."""
    is_guessing: bool = False
    """Whether validation showed no skill above chance. Every verdict is then uncertain."""

    def decide(self, probabilities: Floats) -> tuple[int, bool]:
        """Return the index of the verdict's class, and whether the verdict is uncertain."""
        ratios = probabilities / self.class_shares
        if self.operating_point is not None:
            ratios = np.where(self.operating_point.allowed(probabilities), ratios, -1)
        verdict = int(np.argmax(ratios))
        return verdict, self.is_uncertain(verdict, probabilities)

    def is_uncertain(self, verdict: int, probabilities: Floats) -> bool:
        """A verdict is uncertain unless its class is the only plausible one."""
        return self.is_guessing or np.flatnonzero(probabilities >= self.plausible_from).tolist() != [verdict]


def fit_calibration(logits: Floats, labels: Integers, *, balanced: bool = False) -> Calibration:
    """Fit Platt scaling. Its softened targets stop a few perfectly separated slides from giving probabilities of 1."""
    from scipy.optimize import minimize  # imported late because it is slow to load

    classes = logits.shape[1]
    counts = np.bincount(labels, minlength=classes)
    softening = 1 / (counts[labels, None] + 2)
    targets = np.where(np.arange(classes) == labels[:, None], 1 - softening, softening / (classes - 1))
    if balanced:
        targets *= len(labels) / classes / counts[labels, None]
    logits = logits.astype(np.float64)

    def loss(parameters: Floats) -> float:
        scale = parameters[0]
        bias = parameters[1:]
        return float(-(targets * scipy.special.log_softmax(scale * logits + bias, axis=1)).sum() + 0.01 * bias @ bias)

    # The scale must be positive, so that a small and unlucky validation set cannot reverse the order of slides.
    bounds = [(0.01, 20.0)] + [(None, None)] * classes
    best = minimize(loss, np.r_[1.0, np.zeros(classes)], method="L-BFGS-B", bounds=bounds).x
    return Calibration(scale=best[0], bias=best[1:].tolist())


def balanced_loss(probabilities: Floats, labels: Integers) -> float:
    """Compute the cross-entropy, with every class weighted equally."""
    losses = -np.log(probabilities[np.arange(len(labels)), labels].clip(1e-30))
    return float(np.mean([losses[labels == label].mean() for label in np.unique(labels)]))


def calibrated_loss(logits: Floats, labels: Integers) -> float:
    """Compute the balanced loss after calibration, which measures discrimination whatever the logits' scale."""
    return balanced_loss(fit_calibration(logits, labels, balanced=True).apply(logits), labels)


def fit_rule(probabilities: Floats, labels: Integers, error_rate: float) -> DecisionRule:
    """Fit the verdict's thresholds, and the class-conditional conformal thresholds."""
    counts = np.bincount(labels, minlength=probabilities.shape[1])
    plausible_from = []
    for label, count in enumerate(counts):
        own = probabilities[labels == label, label]
        plausible_from.append(min(conformal_floor(own, error_rate), _ALWAYS_PLAUSIBLE) if count else 0.0)
    shares = _class_shares(probabilities, np.maximum(counts, 1))
    return DecisionRule(class_shares=shares.tolist(), plausible_from=plausible_from, error_rate=error_rate)


def _class_shares(probabilities: Floats, counts: Integers) -> Floats:
    """Choose thresholds that favour rare classes as far as that costs little accuracy.

    Dividing by the class frequencies maximises balanced accuracy. But a weak model's probabilities stay near those
    frequencies, so noise would make the rarest class win half of the time. The shares are therefore flattened until the
    expected accuracy is close to that of always choosing the likeliest class.
    """
    required = probabilities.max(1).mean() - _ACCURACY_TO_SPARE
    for exponent in _SHARE_EXPONENTS:
        shares = counts**exponent / (counts**exponent).sum()
        if np.take_along_axis(probabilities, (probabilities / shares).argmax(1)[:, None], 1).mean() >= required:
            break
    return shares


def conformal_floor(values: Floats, share: float) -> float:
    """Return a value that at most `share` of new values will fall below. With too few values, return the lowest."""
    # A new value falls below the k-th lowest of n with a chance of k / (n + 1).
    return float(np.sort(values)[max(1, math.floor(round(share * (len(values) + 1), 9))) - 1])


def slides_for_guarantee(error_rate: float) -> int:
    """Return how many validation slides a class needs before conformal prediction can guarantee `error_rate`."""
    return math.ceil(round(1 / error_rate, 9)) - 1


def choose_roi_threshold(peak_scores: Floats, positive: Mask) -> float:
    """Choose the lowest threshold at which having an ROI predicts a slide's label nearly as well as at the best."""
    if positive.all() or not positive.any():
        return _ROI_THRESHOLDS[0]
    agreement = np.array(
        [(peak_scores[positive] >= t).mean() + (peak_scores[~positive] < t).mean() for t in _ROI_THRESHOLDS]
    )
    return _ROI_THRESHOLDS[int(np.argmax(agreement >= agreement.max() - 0.1))]
