"""Training a calibrated model on each fold, and joining the folds' models into one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_mvh.arrays import Floats
from napari_mvh.features.recipe import Identity
from napari_mvh.metrics.history import Curve
from napari_mvh.models.card import ModelCard
from napari_mvh.models.examples import targets_of
from napari_mvh.models.model import Model
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.tasks.calibration import (
    Calibration,
)
from napari_mvh.models.tasks.interface import Targets
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.fitting import Fit, predict_slides


@dataclass(frozen=True)
class Calibrated:
    """A fitted network, and what it made of its validation slides."""

    fit: Fit
    network: SlideNetwork
    curve: Curve
    calibration: Calibration
    labels: Targets
    probabilities: Floats
    peak_scores: Floats


def fit_and_calibrate(fit: Fit) -> Steps[Calibrated]:
    network, curve = yield from fit.run()
    logs, peak_scores = yield from predict_slides(network, fit.validation, Progress(f"{fit.name}: calibrating"))
    labels = targets_of(fit.validation)
    calibration = fit.problem.task.calibrate(logs, labels)
    probabilities = fit.problem.task.calibrated(logs, calibration)
    return Calibrated(fit, network, curve, calibration, labels, probabilities, peak_scores)


def assemble(members: Sequence[Calibrated], identity: Identity | None = None) -> Model:
    """One model of one or more networks. Its thresholds come from all their validation slides together."""
    fit = members[0].fit
    task = fit.problem.task
    labels, probabilities, peaks = (
        np.concatenate([getattr(member, name) for member in members])
        for name in ("labels", "probabilities", "peak_scores")
    )
    card = ModelCard(
        name="model",
        purpose="Not described.",
        validation="Not validated.",
        kind=task.kind,
        classes=task.classes,
        negative=task.negative_name,
        feature_width=fit.problem.feature_width,
        identity=identity,
        method=fit.method,
        calibrations=[member.calibration for member in members],
        rule=task.fit_rule(probabilities, labels, fit.settings.error_rate),
        roi_threshold=task.choose_roi_threshold(peaks, labels),
    )
    return Model(card, [member.network for member in members])
