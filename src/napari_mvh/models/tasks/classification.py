"""What the tasks share whose target is one of several classes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.models.tasks import calibration
from napari_mvh.models.tasks.calibration import Calibration, DecisionRule
from napari_mvh.models.tasks.interface import Conclusion, Targets, Task, ValidationFigures

if TYPE_CHECKING:
    from torch import Tensor

    from napari_mvh.metrics.resampling import Resamples


class Classification(Task):
    """A target is the index of a class, and all classes count equally."""

    fewest_classes = 2

    def encode(self, label: str) -> int:
        return self.classes.index(label)

    def slide_weights(self, targets: Targets) -> Floats:
        counts = np.bincount(targets)
        return len(targets) / (np.count_nonzero(counts) * counts[targets])

    def loss(self, logits: "Tensor", target: int) -> "Tensor":
        return -logits.log_softmax(0)[target]

    def combine(self, bag_logits: "Tensor", vote_logits: "Tensor", vote_share: float) -> "Tensor":
        """The logarithm of the weighted mean of both branches' probabilities."""
        import torch

        shares = bag_logits.new_tensor([[1 - vote_share], [vote_share]])
        return (torch.stack([bag_logits, vote_logits]).log_softmax(1) + shares.log()).logsumexp(0)

    def validate(self, outputs: Floats, targets: Targets) -> ValidationFigures:
        from napari_mvh.metrics.classification import auc  # scipy.stats is slow to load, and reading a card needs none

        probabilities = np.exp(outputs)
        return ValidationFigures(
            calibration.balanced_loss(probabilities, targets),
            calibration.calibrated_loss(outputs, targets),
            auc(targets, probabilities),
        )

    def calibrate(self, outputs: Floats, targets: Targets) -> Calibration:
        return calibration.fit_calibration(outputs, targets)

    def calibrated(self, outputs: Floats, calibration: Calibration) -> Floats:
        return calibration.apply(outputs)

    def fit_rule(self, probabilities: Floats, targets: Targets, error_rate: float) -> DecisionRule:
        return calibration.fit_rule(probabilities, targets, error_rate)

    def calibration_warnings(self, targets_by_fold: list[Targets], error_rate: float) -> list[str]:
        counts = min((np.bincount(targets) for targets in targets_by_fold), key=min)
        needed = calibration.slides_for_guarantee(error_rate)
        if counts.min() >= needed:
            return []
        return [
            f"Calibration rests on only {counts.min()} validation slides of '{self.classes[counts.argmin()]}'. "
            f"With fewer than {needed}, probabilities are rough and 'uncertain' may miss more errors than intended."
        ]

    def tile_scores(self, tile_logits: "Tensor") -> Floats:
        return tile_logits.cpu().double().softmax(1).numpy()

    def conclude(self, probabilities: Floats, tile_scores: Floats, rule: DecisionRule) -> Conclusion:
        return Conclusion(probabilities, *rule.decide(probabilities))

    def measure(
        self, resamples: "Resamples", targets: Targets, probabilities: Floats, calls: Integers
    ) -> dict[str, Floats]:
        return {
            "auc": resamples.auc(targets, probabilities),
            "accuracy": resamples.accuracy(targets, calls),
            "balanced_accuracy": resamples.balanced_accuracy(targets, calls),
            "ece": resamples.calibration_error(targets, probabilities),
        }

    def priority(self, probabilities: Mapping[str, float], prediction: str) -> float:
        return probabilities[prediction]

    def headline(self, prediction: str | None, *, uncertain: bool, percent_analysed: int | None) -> str:
        if percent_analysed is not None:
            return f"Provisional ({percent_analysed}% analysed): {prediction or 'nothing found so far'}"
        return f"Uncertain (leans to {prediction})" if uncertain else f"Prediction: {prediction}"
