"""Regression: how large is a measurement?"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.models.tasks.calibration import Calibration, DecisionRule, conformal_floor, slides_for_guarantee
from napari_mvh.models.tasks.interface import Conclusion, PrimaryMetric, Targets
from napari_mvh.models.tasks.scoring import HIGH, Scoring, score_of

if TYPE_CHECKING:
    from napari_mvh.metrics.resampling import Resamples

_TRUST_IN_TRAINING = 5.0
"""Training aims at a slope of 1 on the standardised target. That prior counts as this many validation slides."""
_LEAST_SLOPE = 0.05


def _rounded(value: float) -> str:
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value) or 1)))}f}"


class Regression(Scoring):
    kind = "regression"
    has_probabilities = False
    estimate_name = "value"
    primary_metric = PrimaryMetric("pearson_r", "Pearson's r", 0.0)

    def encode(self, label: str) -> float:
        return float(label)

    def as_numbers(self, targets: Targets) -> Floats:
        return targets[:, None]

    def calibrate(self, outputs: Floats, targets: Targets) -> Calibration:
        scores = score_of(outputs)
        centred = scores - scores.mean()
        slope = (centred @ self.goals(targets) + _TRUST_IN_TRAINING) / (centred @ centred + _TRUST_IN_TRAINING)
        scale = max(slope, _LEAST_SLOPE) * targets.std()
        return Calibration(scale=scale, bias=[targets.mean() - scale * scores.mean()])

    def fit_rule(
        self, answers: Floats, targets: Targets, error_rate: float, sensitivity: float | None = None
    ) -> DecisionRule:
        margin = -conformal_floor(-np.abs(answers[:, 0] - targets), error_rate)
        return DecisionRule(class_shares=[1], plausible_from=[0], error_rate=error_rate, margin=margin)

    def calibration_warnings(self, targets_by_fold: list[Targets], error_rate: float) -> list[str]:
        fewest = min(map(len, targets_by_fold))
        needed = slides_for_guarantee(error_rate)
        warning = (
            f"Calibration rests on only {fewest} validation slides. With fewer than {needed}, ranges are too narrow."
        )
        return [warning] * (fewest < needed)

    def decide(self, answer: Floats, rule: DecisionRule) -> Conclusion:
        return Conclusion(answer, HIGH, rule.is_guessing)

    def estimate(self, answer: Floats, rule: DecisionRule) -> dict[str, float]:
        value = float(answer[0])
        return {"value": value, "low": value - rule.margin, "high": value + rule.margin}

    def patients_target(self, targets: Targets) -> float:
        return float(targets.mean())

    def skill(self, resamples: "Resamples", targets: Targets, answers: Floats) -> Floats:
        return resamples.correlation(targets, answers[:, 0])

    def measure(self, resamples: "Resamples", targets: Targets, answers: Floats, calls: Integers) -> dict[str, Floats]:
        errors = answers[:, 0] - targets
        return {
            "pearson_r": self.skill(resamples, targets, answers),
            "mae": resamples.mean(np.abs(errors)),
            "rmse": np.sqrt(resamples.mean(errors**2)),
            "r2": resamples.explained_share(targets, answers[:, 0]),
            "mae_of_the_median": resamples.mean(np.abs(targets - np.median(targets))),
        }

    def unflagged_errors(self, targets: Targets, conclusions: Sequence[Conclusion], margins: Floats) -> Mask:
        return np.abs([conclusion.probabilities[0] for conclusion in conclusions] - targets) > margins

    @property
    def purpose(self) -> str:
        return "Estimates a measurement"

    @property
    def introduction(self) -> str:
        return f"'{self.quantity}' is taken as a measurement, and not as classes. The model estimates it."

    def verdict(self, answer: Floats, class_index: int) -> str:
        return _rounded(answer[0])

    def headline(self, prediction: str | None, *, uncertain: bool, percent_analysed: int | None) -> str:
        worded = prediction and f"{self.quantity} of about {prediction}"
        return super().headline(worded, uncertain=uncertain, percent_analysed=percent_analysed)

    def explain(self, estimate: Mapping[str, float], rule: DecisionRule) -> str:
        return (
            f"Likely between {_rounded(estimate['low'])} and {_rounded(estimate['high'])}: such a range held the "
            f"true value for {100 * (1 - (rule.error_rate or 0)):g}% of the validation slides."
        )

    def truth_columns(self, target: float) -> dict[str, object]:
        return {"label": float(target)}
