"""The base classes of the tasks whose target is one of several classes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.models.tasks import calibration
from napari_mvh.models.tasks.calibration import Calibration, DecisionRule, OperatingPoint
from napari_mvh.models.tasks.interface import Conclusion, Targets, Task, ValidationFigures

if TYPE_CHECKING:
    from torch import Tensor

    from napari_mvh.metrics.resampling import Resamples


class Categorical(Task):
    """A task whose target is the index of a verdict, and whose answer is the probability of each verdict."""

    def encode(self, label: str) -> int:
        return self.verdicts.index(label)

    def as_numbers(self, targets: Targets) -> Floats:
        return np.eye(len(self.verdicts))[targets]

    def calibrate(self, outputs: Floats, targets: Targets) -> Calibration:
        return calibration.fit_calibration(outputs @ self.readout, targets)

    def fit_rule(
        self, answers: Floats, targets: Targets, error_rate: float, sensitivity: float | None = None
    ) -> DecisionRule:
        rule = calibration.fit_rule(answers, targets, error_rate)
        if sensitivity is None:
            return rule
        scores = answers[np.isin(targets, self.positives)][:, self.positives].sum(1)
        threshold = calibration.conformal_floor(scores, 1 - sensitivity)
        point = OperatingPoint(sensitivity=sensitivity, positives=self.positives, threshold=threshold)
        return rule.model_copy(update={"operating_point": point})

    def calibration_warnings(self, targets_by_fold: list[Targets], error_rate: float) -> list[str]:
        counts = min((np.bincount(targets, minlength=len(self.verdicts)) for targets in targets_by_fold), key=min)
        needed = calibration.slides_for_guarantee(error_rate)
        if counts.min() >= needed:
            return []
        return [
            f"Calibration rests on only {counts.min()} validation slides of '{self.verdicts[counts.argmin()]}'. "
            f"With fewer than {needed}, probabilities are rough and 'uncertain' may miss more errors than intended."
        ]

    def measure(self, resamples: "Resamples", targets: Targets, answers: Floats, calls: Integers) -> dict[str, Floats]:
        from napari_mvh.metrics.resampling import mean_of_known  # imported late because it is slow to load

        groups = [self.positives] if self.positives else [[index] for index in np.unique(targets)]
        decisions = [
            resamples.decisions(np.isin(targets, group), np.isin(calls, group), answers[:, group].sum(1))
            for group in groups
        ]
        return {
            "auc": resamples.auc(targets, answers),
            "accuracy": resamples.accuracy(targets, calls),
            "balanced_accuracy": resamples.balanced_accuracy(targets, calls),
            "ece": resamples.calibration_error(targets, answers),
            **{name: mean_of_known([each[name] for each in decisions]) for name in decisions[0]},
        }

    def details(self, resamples: "Resamples", targets: Targets, answers: Floats, calls: Integers) -> dict[str, Any]:
        from napari_mvh.metrics.significance import with_intervals

        count = len(self.verdicts)
        confusion = np.bincount(targets * count + calls, minlength=count * count).reshape(count, count)
        by_class = {}
        for index, name in enumerate(self.verdicts):
            own = targets == index
            figures = resamples.decisions(own, calls == index, answers[:, index])
            by_class[name] = {"count": int(own.sum()), "called": int(confusion[:, index].sum())}
            by_class[name] |= with_intervals({"auc": resamples.binary_auc(own, answers[:, index]), **figures})
        return {
            "commonest_class_share": float(confusion.sum(1).max() / len(targets)),
            "confusion": confusion.tolist(),
            "by_class": by_class,
        }

    def unflagged_errors(self, targets: Targets, conclusions: Sequence[Conclusion], margins: Floats) -> Mask:
        return np.array([not c.uncertain and c.class_index != t for c, t in zip(conclusions, targets, strict=True)])


class Classification(Categorical):
    """A task whose classes have no order, and are weighted equally in training."""

    fewest_classes = 2

    def slide_weights(self, targets: Targets) -> Floats:
        counts = np.bincount(targets)
        return len(targets) / (np.count_nonzero(counts) * counts[targets])

    def loss(self, logits: "Tensor", goals: "Tensor") -> "Tensor":
        return -logits.log_softmax(1).gather(1, goals[:, None])[:, 0]

    def combine(self, bag_logits: "Tensor", vote_logits: "Tensor", vote_share: float) -> "Tensor":
        """Return the logarithm of the weighted mean of both branches' probabilities."""
        own_weight, vote_weight = bag_logits.new_tensor([1 - vote_share, vote_share]).log()
        return (bag_logits.log_softmax(-1) + own_weight).logaddexp(vote_logits.log_softmax(-1) + vote_weight)

    def validate(self, outputs: Floats, targets: Targets) -> ValidationFigures:
        from napari_mvh.metrics.classification import auc  # imported late because it is slow to load

        probabilities = np.exp(outputs)
        return ValidationFigures(
            calibration.balanced_loss(probabilities, targets),
            calibration.calibrated_loss(outputs, targets),
            auc(targets, probabilities),
        )

    def skill(self, resamples: "Resamples", targets: Targets, answers: Floats) -> Floats:
        return resamples.auc(targets, answers)
