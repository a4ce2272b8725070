"""Fits a model that is a single linear layer to labelled tiles."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from napari_mvh.arrays import Floats, Integers
from napari_mvh.features.bag import usable_std
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.models.aggregator import Problem
from napari_mvh.models.card import ModelCard
from napari_mvh.models.methods.pooling import MeanSettings
from napari_mvh.models.model import Model
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.tasks.calibration import Calibration, DecisionRule, balanced_loss
from napari_mvh.models.tasks.interface import Task
from napari_mvh.training.randomness import seeded

_REGULARISATION_C = 0.01
_SHRINKAGE = 0.1
_VERDICT_SCALE = 0.25
"""Such a model is not calibrated on slides, and without this its best tile would make every verdict look certain."""


@dataclass(frozen=True)
class LinearClassifier:
    """A linear layer on standardised features. Every class must occur among its labels, and all count equally."""

    mean: Floats
    std: Floats
    weights: Floats
    bias: Floats

    @classmethod
    def from_few(cls, features: Floats, labels: Integers, scale_from: Floats) -> "LinearClassifier":
        """Fit a logistic regression, for which a few tiles are enough. The tiles `scale_from` set the scale."""
        regression = LogisticRegression(C=_REGULARISATION_C, class_weight="balanced", max_iter=200)
        return cls._fitted(regression, features, labels, scale_from)

    @classmethod
    def from_many(cls, features: Floats, labels: Integers) -> "LinearClassifier":
        """Fit a discriminant analysis, which discounts variation within a class. It is overconfident until `scaled`."""
        count = labels.max() + 1
        analysis = LinearDiscriminantAnalysis("lsqr", shrinkage=_SHRINKAGE, priors=np.full(count, 1 / count))
        return cls._fitted(analysis, features, labels, features)

    @classmethod
    def _fitted(
        cls, estimator: LogisticRegression, features: Floats, labels: Integers, scale_from: Floats
    ) -> "LinearClassifier":
        mean = scale_from.mean(0)
        std = usable_std(scale_from.std(0))
        estimator.fit((features - mean) / std, labels)
        weights = estimator.coef_
        bias = estimator.intercept_
        if len(weights) == 1:  # For two classes, scikit-learn gives only the log-odds of the second.
            weights = np.r_[-weights, weights] / 2
            bias = np.r_[-bias, bias] / 2
        return cls(mean, std, weights, bias)

    def logits(self, features: Floats) -> Floats:
        return (features - self.mean) / self.std @ self.weights.T + self.bias

    def scaled(self, factor: float) -> "LinearClassifier":
        return replace(self, weights=factor * self.weights, bias=factor * self.bias)

    def as_model(self, task: Task, feature_spec: FeatureSpec | None) -> Model:
        classes = task.classes
        method = MeanSettings(tile_hidden=0, tile_context=False, tile_vote=1)
        card = ModelCard(
            name="model",
            purpose="Not described.",
            validation="Not validated.",
            classes=classes,
            negative=task.negative_name,
            kind=task.kind,
            feature_width=len(self.mean),
            feature_spec=feature_spec,
            method=method,
            calibrations=[Calibration(scale=_VERDICT_SCALE, bias=[0] * len(classes))],
            rule=DecisionRule(class_shares=[1 / len(classes)] * len(classes), plausible_from=[0] * len(classes)),
            roi_threshold=task.default_roi_threshold,
        )
        with seeded(0):
            network = SlideNetwork(method, Problem(task, card.feature_width))
        values = {"feature_mean": self.mean, "feature_std": self.std}
        for layer in ("tile_classifier.own.linear", "head"):
            values |= {f"{layer}.weight": self.weights, f"{layer}.bias": self.bias}
        network.load_state_dict({name: torch.as_tensor(value) for name, value in values.items()}, strict=False)
        return Model(card, [network])


def calibration_scale(held_out_logits: Floats, labels: Integers) -> float:
    """Find the factor of the logits, at most 1, that calibrates the scores of held-out tiles best."""

    def loss(log_factor: float) -> float:
        return balanced_loss(softmax(np.exp(log_factor) * held_out_logits, axis=1), labels)

    return float(np.exp(minimize_scalar(loss, bounds=(-7, 0)).x))
