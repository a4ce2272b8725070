"""Survival: which patients have their event sooner? A target is a time, with 1 for an event or 0 for censoring."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.cohorts.targets import CENSORED
from napari_mvh.models.tasks.calibration import Calibration, DecisionRule
from napari_mvh.models.tasks.interface import Conclusion, PrimaryMetric, Targets
from napari_mvh.models.tasks.scoring import HIGH, LOW, Scoring, score_of

if TYPE_CHECKING:
    from torch import Tensor

    from napari_mvh.metrics.resampling import Resamples

_NEAR_THE_CUT = 0.25
"""A risk score within this many standard deviations of the cut-off between the risk groups is uncertain."""
_LARGEST_LOG_HAZARD = 10
_ENOUGH_EVENTS = 10


def times_and_events(targets: Targets) -> tuple[Floats, Mask]:
    return targets[:, 0], targets[:, 1] > 0


class Survival(Scoring):
    kind = "survival"
    has_probabilities = False
    estimate_name = "risk"
    is_of_patients = True
    primary_metric = PrimaryMetric("c_index", "Concordance", 0.5)

    def encode(self, label: str) -> tuple[float, float]:
        return float(label.removesuffix(CENSORED)), float(not label.endswith(CENSORED))

    def goals(self, targets: Targets) -> Targets:
        """Return each slide's expected events, which is the cohort's cumulative hazard, and its observed events."""
        from napari_mvh.metrics.survival import cumulative_hazard  # imported late because it is slow to load

        return np.c_[cumulative_hazard(*times_and_events(targets)), targets[:, 1]].astype(np.float32)

    def classes_of(self, goals: Targets) -> Integers:
        return np.where(goals[:, 1] > goals[:, 0], HIGH, LOW)

    def as_numbers(self, targets: Targets) -> Floats:
        return np.diff(self.goals(targets))

    def loss(self, logits: "Tensor", goals: "Tensor") -> "Tensor":
        """Compute the proportional-hazards loss, with the cohort's own hazard as the baseline.

        Unlike Cox's partial likelihood, it does not compare slides with each other, so it works with any batch size.
        """
        expected, happened = goals.unbind(1)
        scores = score_of(logits)
        return expected * scores.clamp_max(_LARGEST_LOG_HAZARD).exp() - happened * scores

    def concordance(self, targets: Targets, scores: Floats) -> float:
        from napari_mvh.metrics.resampling import Resamples

        return self.skill(Resamples.none(len(scores)), targets, scores[:, None])[0]

    def calibrate(self, outputs: Floats, targets: Targets) -> Calibration:
        """Standardise the scores, so that all folds share a scale. A few dozen events are too few to fit a hazard."""
        scores = score_of(outputs)
        scale = 1 / (scores.std() or 1)
        return Calibration(scale=scale, bias=[-scale * np.median(scores)])

    def fit_rule(
        self, answers: Floats, targets: Targets, error_rate: float, sensitivity: float | None = None
    ) -> DecisionRule:
        return DecisionRule(class_shares=[1], plausible_from=[0], margin=_NEAR_THE_CUT)

    def calibration_warnings(self, targets_by_fold: list[Targets], error_rate: float) -> list[str]:
        fewest = int(min(targets[:, 1].sum() for targets in targets_by_fold))
        warning = f"The epoch was chosen on as few as {fewest} validation slides with an event, which adds noise."
        return [warning] * (fewest < _ENOUGH_EVENTS)

    def decide(self, answer: Floats, rule: DecisionRule) -> Conclusion:
        is_near_the_cut = bool(abs(answer[0]) < rule.margin)
        return Conclusion(answer, HIGH if answer[0] > 0 else LOW, rule.is_guessing or is_near_the_cut)

    def estimate(self, answer: Floats, rule: DecisionRule) -> dict[str, float]:
        return {"risk": float(answer[0])}

    def limiting_groups(self, targets: Targets) -> list[Mask]:
        return [times_and_events(targets)[1]]

    def skill(self, resamples: "Resamples", targets: Targets, answers: Floats) -> Floats:
        return resamples.concordance(*times_and_events(targets), answers[:, 0])

    def measure(self, resamples: "Resamples", targets: Targets, answers: Floats, calls: Integers) -> dict[str, Floats]:
        return {"c_index": self.skill(resamples, targets, answers)}

    def details(self, resamples: "Resamples", targets: Targets, answers: Floats, calls: Integers) -> dict[str, Any]:
        from napari_mvh.metrics.survival import hazard_ratio, log_rank_p

        times, events = times_and_events(targets)
        if len(set(resamples.patient_of)) < len(times):  # these tests assume one row for each patient
            return {}
        ratios = {
            "hazard_ratio": hazard_ratio(times, events, (calls == HIGH).astype(float)),
            "hazard_ratio_per_sd": hazard_ratio(times, events, answers[:, 0] / (answers.std() or 1)),
        }
        return {
            "events": int(events.sum()),
            "log_rank_p": log_rank_p(times, events, calls == HIGH),
            **{name: found and found.ratio for name, found in ratios.items()},
            "intervals": {name: found and [found.low, found.high] for name, found in ratios.items()},
            "risk_groups": {
                name: {"patients": int((calls == group).sum()), "events": int(events[calls == group].sum())}
                for group, name in enumerate(self.classes)
            },
        }

    @property
    def purpose(self) -> str:
        return "Ranks patients by their risk of an early event"

    @property
    def introduction(self) -> str:
        return "The model ranks patients by risk. Those without an event are censored at their last follow-up."

    def explain(self, estimate: Mapping[str, float], rule: DecisionRule) -> str:
        return (
            f"Risk score {estimate['risk']:+.2f}, where 0 is the median of the validation patients and 1 a standard "
            "deviation above. It is a rank, not a chance of the event."
        )

    def truth_columns(self, target: Any) -> dict[str, object]:
        return {"time": float(target[0]), "event": int(target[1])}
