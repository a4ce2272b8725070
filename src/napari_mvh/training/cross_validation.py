"""Trains and calibrates a network on one fold, and joins the folds' networks into one model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_mvh.arrays import Floats
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.metrics.grouping import rows_by
from napari_mvh.metrics.history import Curve
from napari_mvh.models.card import ModelCard
from napari_mvh.models.examples import Example, targets_of
from napari_mvh.models.model import Model
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.tasks.calibration import Calibration
from napari_mvh.models.tasks.interface import Targets, Task
from napari_mvh.models.tasks.registry import card_fields
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.fitting import Fit
from napari_mvh.training.randomness import isolated, seed_torch
from napari_mvh.training.score_fitting import fit_scorer
from napari_mvh.training.scored_bags import predict_slides


@dataclass(frozen=True)
class Calibrated:
    """A trained network with its calibration, and its predictions for its validation slides."""

    fit: Fit
    network: SlideNetwork
    curve: Curve
    calibration: Calibration
    labels: Targets
    probabilities: Floats
    peak_scores: Floats


def fit_and_calibrate(fit: Fit) -> Steps[Calibrated]:
    network, curve = yield from fit.run()
    logs, peak_scores, _ = yield from predict_slides(network, fit.validation, Progress(f"{fit.name}: calibrating"))
    labels = targets_of(fit.validation)
    calibration = calibrate(fit.problem.task, logs, fit.validation)
    probabilities = fit.problem.task.calibrated(logs, calibration)
    if fit.problem.task.is_of_patients and fit.method.tile_training == "self-training" and fit.method.tile_vote:
        # Events are scarce and a risk's calibration does not use them, so the validation slides are learned from too.
        progress = Progress(f"{fit.name}: tile classifier")
        yield from isolated(_refit_scorer(fit, network, progress), fit.device)
        refitted = yield from predict_slides(network, fit.validation, progress)
        calibration = calibrate(fit.problem.task, refitted.outputs, fit.validation)
    return Calibrated(fit, network, curve, calibration, labels, probabilities, peak_scores)


def calibrate(task: Task, outputs: Floats, slides: Sequence[Example]) -> Calibration:
    """Fit the calibration. If the target is the patient's, each patient counts once, however many slides they have."""
    if not task.is_of_patients:
        return task.calibrate(outputs, targets_of(slides))
    patients = list(rows_by(slide.patient for slide in slides).values())
    means = np.array([outputs[rows].mean(0) for rows in patients])
    return task.calibrate(means, targets_of([slides[rows[0]] for rows in patients]))


def _refit_scorer(fit: Fit, network: SlideNetwork, progress: Progress) -> Steps[None]:
    seed_torch(fit.settings.seed, fit.device)
    yield from fit_scorer(network, [*fit.training, *fit.validation], progress)


def assemble(folds: Sequence[Calibrated], feature_spec: FeatureSpec | None = None) -> Model:
    """Join one or more networks into a model. Its thresholds are fitted to all their validation slides together."""
    fit = folds[0].fit
    task = fit.problem.task
    labels, probabilities, peaks = (
        np.concatenate([getattr(fold, name) for fold in folds]) for name in ("labels", "probabilities", "peak_scores")
    )
    card = ModelCard(
        name="model",
        purpose="Not described.",
        validation="Not validated.",
        **card_fields(task),
        feature_width=fit.problem.feature_width,
        feature_spec=feature_spec,
        method=fit.method,
        calibrations=[fold.calibration for fold in folds],
        rule=task.fit_rule(probabilities, labels, fit.settings.error_rate, fit.settings.sensitivity),
        roi_threshold=task.choose_roi_threshold(peaks, labels),
    )
    return Model(card, [fold.network for fold in folds])
