"""Everything that is chosen on validation slides: calibration, the decision rule and the ROI threshold."""

import math

import numpy as np
from pydantic import PositiveFloat
from scipy.special import log_softmax, softmax

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.settings import Settings

_ALWAYS_PLAUSIBLE = 0.8
"""Without this cap, a model that was sure and right on all validation slides would call 99% uncertain."""
_ROI_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class Calibration(Settings):
    """Platt scaling of a network's log-probabilities."""

    scale: float
    bias: tuple[float, ...]

    def apply(self, log_probabilities: Floats) -> Floats:
        return softmax(self.scale * log_probabilities.astype(np.float64) + self.bias, axis=-1)


class DecisionRule(Settings):
    """From calibrated probabilities to a verdict."""

    class_shares: tuple[PositiveFloat, ...]
    """Of the validation slides. The verdict is the class that most exceeds its share; with two, it is the threshold."""
    plausible_from: tuple[float, ...]
    """A class belongs to the conformal set from this probability on."""

    def decide(self, probabilities: Floats) -> tuple[int, bool]:
        """The class, and whether it is uncertain: it is, unless that class is the only plausible one."""
        verdict = int(np.argmax(probabilities / self.class_shares))
        return verdict, np.flatnonzero(probabilities >= self.plausible_from).tolist() != [verdict]


def fit_calibration(logits: Floats, labels: Integers, *, balanced: bool = False) -> Calibration:
    """Platt scaling. His softened targets keep a few perfectly separated slides from giving certainty."""
    from scipy.optimize import minimize  # slow to load, and reading a card needs none

    classes = logits.shape[1]
    counts = np.bincount(labels, minlength=classes)
    doubt = 1 / (counts[labels, None] + 2)
    targets = np.where(np.arange(classes) == labels[:, None], 1 - doubt, doubt / (classes - 1))
    if balanced:
        targets *= len(labels) / classes / counts[labels, None]
    logits = logits.astype(np.float64)

    def loss(parameters: Floats) -> float:
        scale = parameters[0]
        bias = parameters[1:]
        return float(-(targets * log_softmax(scale * logits + bias, axis=1)).sum() + 0.01 * bias @ bias)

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
    """The thresholds that maximise expected balanced accuracy, and class-conditional conformal ones."""
    counts = np.bincount(labels, minlength=probabilities.shape[1])
    plausible_from = []
    for label, count in enumerate(counts):
        ordered = np.sort(probabilities[labels == label, label])
        # A new slide of the class falls below the k-th lowest of n with a chance of k / (n + 1).
        rank = max(1, math.floor(error_rate * (count + 1)))
        plausible_from.append(min(float(ordered[rank - 1]), _ALWAYS_PLAUSIBLE) if count else 0.0)
    shares = np.maximum(counts, 1)
    return DecisionRule(class_shares=(shares / shares.sum()).tolist(), plausible_from=plausible_from)


def slides_for_guarantee(error_rate: float) -> int:
    """Validation slides that a class needs before the conformal rule can promise `error_rate`."""
    return math.ceil(1 / error_rate) - 1


def choose_roi_threshold(peak_scores: Floats, positive: Mask) -> float:
    """The lowest threshold at which "has an ROI" matches the slides' labels about as well as at the best one."""
    if positive.all() or not positive.any():
        return _ROI_THRESHOLDS[0]
    agreement = np.array(
        [(peak_scores[positive] >= t).mean() + (peak_scores[~positive] < t).mean() for t in _ROI_THRESHOLDS]
    )
    return _ROI_THRESHOLDS[int(np.argmax(agreement >= agreement.max() - 0.1))]
