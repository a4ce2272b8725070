"""Training a calibrated model on each fold, and joining the folds' models into one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.features.recipe import Identity
from napari_mvh.metrics.history import Curve
from napari_mvh.models.card import Calibration, ModelCard
from napari_mvh.models.model import Model
from napari_mvh.models.network import SlideNetwork
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.calibration import choose_roi_threshold, fit_calibration, fit_rule, slides_for_guarantee
from napari_mvh.training.fitting import Fit, predict_slides


@dataclass(frozen=True)
class Calibrated:
    """A fitted network, and what it made of its validation slides."""

    fit: Fit
    network: SlideNetwork
    curve: Curve
    calibration: Calibration
    labels: Integers
    probabilities: Floats
    peak_scores: Floats


def fit_and_calibrate(fit: Fit) -> Steps[Calibrated]:
    network, curve = yield from fit.run()
    logs, peak_scores = yield from predict_slides(network, fit.validation, Progress(f"{fit.name}: calibrating"))
    labels = np.array([example.label for example in fit.validation])
    calibration = fit_calibration(logs, labels)
    return Calibrated(fit, network, curve, calibration, labels, calibration.apply(logs), peak_scores)


def assemble(members: Sequence[Calibrated], identity: Identity | None = None) -> Model:
    """One model of one or more networks. Its thresholds come from all their validation slides together."""
    fit = members[0].fit
    problem = fit.problem
    labels, probabilities, peaks = (
        np.concatenate([getattr(member, name) for member in members])
        for name in ("labels", "probabilities", "peak_scores")
    )
    card = ModelCard(
        name="model",
        purpose="Not described.",
        validation="Not validated.",
        classes=problem.classes,
        negative=None if problem.negative is None else problem.classes[problem.negative],
        feature_width=problem.feature_width,
        identity=identity,
        method=fit.method,
        calibrations=[member.calibration for member in members],
        rule=fit_rule(probabilities, labels, fit.settings.error_rate),
        roi_threshold=0.5 if problem.negative is None else choose_roi_threshold(peaks, labels != problem.negative),
    )
    return Model(card, [member.network for member in members])


def calibration_warnings(member: Calibrated) -> list[str]:
    counts, needed = np.bincount(member.labels), slides_for_guarantee(member.fit.settings.error_rate)
    if counts.min() >= needed:
        return []
    rarest = member.fit.problem.classes[counts.argmin()]
    return [
        f"Calibration rests on only {counts.min()} validation slides of '{rarest}'. "
        f"With fewer than {needed}, probabilities are rough and 'uncertain' may miss more errors than intended."
    ]
