"""Everything that is chosen on validation slides: calibration, the decision rule and the ROI threshold."""

import math

import numpy as np
import scipy
from pydantic import PositiveFloat

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.settings import Settings

_ALWAYS_PLAUSIBLE = 0.8
"""Without this cap, a model that was sure and right on all validation slides would call 99% uncertain."""
_SHARE_EXPONENTS = np.linspace(1, 0, 21)
_ACCURACY_TO_SPARE = 0.02
_ROI_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class Calibration(Settings):
    """Platt scaling of a network's log-probabilities, or the straight line from its score to an estimate."""

    scale: float
    bias: tuple[float, ...]

    def apply(self, log_probabilities: Floats) -> Floats:
        return scipy.special.softmax(self.scale * log_probabilities.astype(np.float64) + self.bias, axis=-1)


class OperatingPoint(Settings):
    """The threshold at which a wanted share of the positive slides is found."""

    sensitivity: float
    positives: tuple[int, ...]
    threshold: float
    """A slide is called positive from this summed probability of those classes on."""

    def allowed(self, probabilities: Floats) -> Mask:
        """The classes on the slide's side of the threshold."""
        is_positive = np.isin(np.arange(len(probabilities)), self.positives)
        return is_positive == (probabilities[is_positive].sum() >= self.threshold)


class DecisionRule(Settings):
    """From calibrated answers to a verdict."""

    class_shares: tuple[PositiveFloat, ...]
    """The verdict is the class that most exceeds its share. With two classes, the share is the threshold."""
    plausible_from: tuple[float, ...]
    """A class belongs to the conformal set from this probability on."""
    error_rate: float | None = None
    """What the conformal set, or the margin, was chosen to keep to."""
    operating_point: OperatingPoint | None = None
    margin: float = 0
    """For an answer that is a number: how far from it the truth may well be."""
    is_guessing: bool = False
    """Whether validation could not tell the model from chance. Every verdict is then uncertain."""

    def decide(self, probabilities: Floats) -> tuple[int, bool]:
        """The class, and whether it is uncertain."""
        ratios = probabilities / self.class_shares
        if self.operating_point is not None:
            ratios = np.where(self.operating_point.allowed(probabilities), ratios, -1)
        verdict = int(np.argmax(ratios))
        return verdict, self.is_uncertain(verdict, probabilities)

    def is_uncertain(self, verdict: int, probabilities: Floats) -> bool:
        """A verdict is uncertain unless its class is the only plausible one."""
        return self.is_guessing or np.flatnonzero(probabilities >= self.plausible_from).tolist() != [verdict]


def fit_calibration(logits: Floats, labels: Integers, *, balanced: bool = False) -> Calibration:
    """Platt scaling. His softened targets keep a few perfectly separated slides from giving certainty."""
    from scipy.optimize import minimize  # slow to load, and reading a card needs none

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

    # A positive scale keeps the order of slides, whatever chance made of a small validation set.
    bounds = [(0.01, 20.0)] + [(None, None)] * classes
    best = minimize(loss, np.r_[1.0, np.zeros(classes)], method="L-BFGS-B", bounds=bounds).x
    return Calibration(scale=best[0], bias=best[1:].tolist())


def balanced_loss(probabilities: Floats, labels: Integers) -> float:
    """Cross-entropy with every class counting equally."""
    losses = -np.log(probabilities[np.arange(len(labels)), labels].clip(1e-30))
    return float(np.mean([losses[labels == label].mean() for label in np.unique(labels)]))


def calibrated_loss(logits: Floats, labels: Integers) -> float:
    """Measures how well slides are told apart, whatever the scale of the logits."""
    return balanced_loss(fit_calibration(logits, labels, balanced=True).apply(logits), labels)


def fit_rule(probabilities: Floats, labels: Integers, error_rate: float) -> DecisionRule:
    """The thresholds of the verdict, and the class-conditional conformal ones."""
    counts = np.bincount(labels, minlength=probabilities.shape[1])
    plausible_from = []
    for label, count in enumerate(counts):
        own = probabilities[labels == label, label]
        plausible_from.append(min(conformal_floor(own, error_rate), _ALWAYS_PLAUSIBLE) if count else 0.0)
    shares = _class_shares(probabilities, np.maximum(counts, 1))
    return DecisionRule(class_shares=shares.tolist(), plausible_from=plausible_from, error_rate=error_rate)


def _class_shares(probabilities: Floats, counts: Integers) -> Floats:
    """Thresholds that favour rare classes as far as that is nearly free.

    Dividing by the classes' own shares is best for balanced accuracy. But a weak model's probabilities stay near those
    shares, so the rarest class would win on noise, half of the time. The shares are flattened until the accuracy that
    the probabilities themselves expect is close to that of naming the likeliest class.
    """
    required = probabilities.max(1).mean() - _ACCURACY_TO_SPARE
    for exponent in _SHARE_EXPONENTS:
        shares = counts**exponent / (counts**exponent).sum()
        if np.take_along_axis(probabilities, (probabilities / shares).argmax(1)[:, None], 1).mean() >= required:
            break
    return shares


def conformal_floor(values: Floats, share: float) -> float:
    """The value that at most `share` of new ones fall below, or else the lowest."""
    # A new value falls below the k-th lowest of n with a chance of k / (n + 1).
    return float(np.sort(values)[max(1, math.floor(round(share * (len(values) + 1), 9))) - 1])


def slides_for_guarantee(error_rate: float) -> int:
    """Validation slides that a class needs before the conformal rule can promise `error_rate`."""
    return math.ceil(round(1 / error_rate, 9)) - 1


def choose_roi_threshold(peak_scores: Floats, positive: Mask) -> float:
    """The lowest threshold at which "has an ROI" matches the slides' labels about as well as at the best one."""
    if positive.all() or not positive.any():
        return _ROI_THRESHOLDS[0]
    agreement = np.array(
        [(peak_scores[positive] >= t).mean() + (peak_scores[~positive] < t).mean() for t in _ROI_THRESHOLDS]
    )
    return _ROI_THRESHOLDS[int(np.argmax(agreement >= agreement.max() - 0.1))]
