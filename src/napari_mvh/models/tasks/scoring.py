"""The base class of the tasks that predict a score from low to high.

The head has two outputs, and the score is the second minus the first. So every method, map and file that works for two
classes also works for a score.
"""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.models.tasks.interface import Targets, Task, ValidationFigures

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", Floats, "Tensor")

LOW, HIGH = 0, 1
_OUTLIER_FROM = 1.5
"""The Huber loss is quadratic up to this error, in standard deviations, and linear beyond it."""


def score_of(outputs: Array) -> Array:
    return outputs[..., HIGH] - outputs[..., LOW]


def ends_of(quantity: str) -> tuple[str, str]:
    """Return the two class names of a score, such as "low risk" and "high risk"."""
    return f"low {quantity}", f"high {quantity}"


class Scoring(Task):
    """A task that predicts a score. By default, the score is fitted to the standardised target."""

    is_score = True
    fewest_classes = 2
    default_roi_threshold = 0.75

    @property
    def quantity(self) -> str:
        return self.classes[HIGH].removeprefix("high ")

    @property
    def findings(self) -> list[int]:
        return [HIGH]

    @property
    def readout(self) -> Floats:
        return score_of(np.eye(2))[:, None]

    def goals(self, targets: Targets) -> Targets:
        return ((targets - targets.mean()) / (targets.std() or 1)).astype(np.float32)

    def classes_of(self, goals: Targets) -> Integers:
        return np.where(goals > 0, HIGH, LOW)

    def slide_weights(self, targets: Targets) -> Floats:
        return np.ones(len(targets))

    def loss(self, logits: "Tensor", goals: "Tensor") -> "Tensor":
        from torch.nn import functional

        return functional.huber_loss(score_of(logits), goals, reduction="none", delta=_OUTLIER_FROM)

    def combine(self, bag_logits: "Tensor", vote_logits: "Tensor", vote_share: float) -> "Tensor":
        return bag_logits.lerp(vote_logits, vote_share)

    def limiting_groups(self, targets: Targets) -> list[Mask]:
        return [np.ones(len(targets), bool)]

    def priority(self, answer: Floats, class_index: int) -> float:
        return float(answer @ np.arange(1, len(answer) + 1))

    def concordance(self, targets: Targets, scores: Floats) -> float:
        from napari_mvh.metrics.resampling import Resamples  # imported late because it is slow to load

        return Resamples.none(len(scores)).concordance(-targets, np.ones(len(scores), bool), scores)[0]

    def validate(self, outputs: Floats, targets: Targets) -> ValidationFigures:
        import torch

        goals = torch.as_tensor(self.goals(targets)).double()
        centred = torch.as_tensor(outputs - outputs.mean(0))
        losses = [self.loss(scale * centred, goals).mean().item() for scale in (1, *np.geomspace(0.1, 10, 21))]
        concordance = self.concordance(targets, score_of(outputs))
        return ValidationFigures(losses[0], min(losses), float(concordance) if np.isfinite(concordance) else None)
