"""Ordinal regression: the model predicts one score, from which each grade's probability follows."""

from typing import TYPE_CHECKING

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.models.tasks.calibration import DecisionRule
from napari_mvh.models.tasks.classification import Categorical
from napari_mvh.models.tasks.interface import Conclusion, PrimaryMetric, Targets
from napari_mvh.models.tasks.scoring import Scoring

if TYPE_CHECKING:
    from napari_mvh.metrics.resampling import Resamples


class Ordinal(Scoring, Categorical):
    """The adjacent-categories model: each grade's log-odds against the one below have the same slope in the score."""

    kind = "ordinal"
    primary_metric = PrimaryMetric("c_index", "Concordance", 0.5)

    @property
    def verdicts(self) -> tuple[str, ...]:
        return self.grades

    @property
    def readout(self) -> Floats:
        return super().readout * np.arange(len(self.grades))

    def decide(self, answer: Floats, rule: DecisionRule) -> Conclusion:
        """Choose the median grade, which has the smallest expected error in grades."""
        median = int(np.argmax(answer.cumsum() >= 0.5))
        return Conclusion(answer, median, rule.is_uncertain(median, answer))

    def why_not_the_likeliest(self, rule: DecisionRule) -> str:
        return "it is the median of the predicted grades"

    def skill(self, resamples: "Resamples", targets: Targets, answers: Floats) -> Floats:
        return resamples.concordance(-targets, np.ones(len(targets), bool), answers @ np.arange(len(self.grades)))

    def measure(self, resamples: "Resamples", targets: Targets, answers: Floats, calls: Integers) -> dict[str, Floats]:
        return {
            "c_index": self.skill(resamples, targets, answers),
            "quadratic_kappa": resamples.quadratic_kappa(targets, calls),
            "mae": resamples.mean(np.abs(targets - calls)),
            **super().measure(resamples, targets, answers, calls),
        }

    @property
    def purpose(self) -> str:
        return f"Grades from {self.grades[0]} to {self.grades[-1]}"

    @property
    def introduction(self) -> str:
        return f"The grades are taken in this order: {' < '.join(self.grades)}."
