"""A trial is the unit of work of a comparison: it trains and tests one entry on one fold of one task."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
import torch

from napari_mvh.arrays import Floats
from napari_mvh.encoders.runtimes.devices import choose_device
from napari_mvh.errors import CancelledError, ModelError, MvhError, StorageError
from napari_mvh.features.bag import Bag
from napari_mvh.files import digest_of
from napari_mvh.models.examples import Example
from napari_mvh.models.model import Model
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.prediction import Prediction
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.evaluation.held_out import Located, locate
from napari_mvh.results.evaluation.trials import TrialFacts, TrialResult
from napari_mvh.training.cross_validation import assemble, fit_and_calibrate
from napari_mvh.training.fitting import Fit, warm_up
from napari_mvh.training.shared_tiles import shared_tiles

_OWN_SCORES = {"attention": "Attention", "probability": "Tile probability", "distance": "Distance from normal"}


@dataclass(frozen=True)
class Trial:
    """One entry on one fold. Any process can run it that sees the feature files and `folder` under the same paths."""

    fit: Fit
    test: Sequence[Example]
    lesions: Mapping[int, shapely.Geometry]
    """The known lesions, by their slide's index in `test`."""
    fold_key: str
    """It changes with the training data, and with the choice of held-out slides."""
    lesions_key: str
    """It changes with the outlines that the tile scores are measured against."""
    folder: Path

    @cached_property
    def file(self) -> Path:
        """The result's file. Its name covers all inputs, so a changed setting or cohort never finds an old result."""
        settings = (self.fit.method.model_dump(), self.fit.settings.model_dump())
        return self.folder / f"{digest_of(self.fold_key, self.lesions_key, *settings)}.npz"


def attempt(trial: Trial) -> Steps[TrialResult | str]:
    """Run a trial, and return its result or the reason why it failed.

    The device is chosen here, because a worker may have a different one from the process that made the trial.
    """
    trial = replace(trial, fit=replace(trial.fit, device=choose_device(str(trial.fit.device))))
    try:
        return (yield from _run(trial))
    except (CancelledError, StorageError):  # These are not the entry's fault, and they end the comparison.
        raise
    except MvhError as error:
        return str(error)


def _run(trial: Trial) -> Steps[TrialResult]:
    fit = trial.fit
    uses_shared = trial.fit.method.tile_training == "self-training"
    shared = None
    shared_seconds = 0.0
    warm_up()  # Otherwise the time for imports would count as the first method's training time.
    if uses_shared or trial.lesions:
        shared = yield from shared_tiles(fit, trial.folder, trial.fold_key)
        if uses_shared:
            fit = replace(fit, tile_weights=shared.weights)
            shared_seconds = shared.seconds
    start = time.perf_counter()
    cpu_start = time.process_time()
    fitted = yield from fit_and_calibrate(fit)
    seconds = time.perf_counter() - start
    cpu_seconds = time.process_time() - cpu_start

    model = assemble([fitted])
    verdicts = []
    own = []
    own_score = ""
    prediction_seconds = 0.0
    for index, example in enumerate(trial.test):
        yield Progress(f"{fit.name}: held-out slides", index, len(trial.test))
        bag = example.load()
        start = time.perf_counter()
        output = model.predict(bag)
        prediction_seconds += time.perf_counter() - start
        if not np.isfinite(output.probabilities).all():
            raise ModelError(f"Its probabilities for {example.name} are not numbers. Lower the setting learning_rate.")
        verdicts.append((output.probabilities, output.class_index, output.uncertain))
        if index in trial.lesions and bag.layout is not None:
            own_score, scores = _own_score(model, bag, output)
            own.append(locate(trial.lesions[index], bag.layout, scores[:, None]))
    located = {}
    if shared is not None and own:
        located = {"own": own, "shared": (yield from _locate_with(shared.network, trial))}
    facts = TrialFacts(
        _parameters(fitted.network),
        len(fitted.curve.epochs),
        fitted.curve.kept,
        seconds,
        cpu_seconds,
        shared_seconds,
        prediction_seconds,
        own_score,
    )
    probabilities, calls, uncertain = (np.array(column) for column in zip(*verdicts, strict=True))
    return TrialResult(facts, probabilities, calls, uncertain, located, model.card.rule)


def _parameters(network: SlideNetwork) -> int:
    """Count a network's parameters. The tile classifier's count only if it contributes to the verdict."""
    parts = [network.aggregator, network.head, *([network.tile_classifier] if network.settings.tile_vote else [])]
    parts += filter(None, [network.plain])
    return sum(parameter.numel() for part in parts for parameter in part.parameters())


def _own_score(model: Model, bag: Bag, output: Prediction) -> tuple[str, Floats]:
    """Return the name of the method's own tile score, and that score for each tile."""
    kind = model.method.own_tile_score
    findings = model.card.task.findings
    if kind is None or output.attention is None:
        return "Grad-CAM", np.max([model.grad_cam(bag, finding) for finding in findings], axis=0)
    # Attention sums to 1, so it is scaled by the tile count. Otherwise a small slide's tiles would outscore all others.
    return _OWN_SCORES[kind], output.attention * (len(bag) if kind == "attention" else 1)


def _locate_with(network: SlideNetwork, trial: Trial) -> Steps[list[Located]]:
    """Locate lesions with the tile scores that a model from `train` would give."""
    progress = Progress(f"{trial.fit.name}: shared tile classifier")
    located = []
    for index, truth in trial.lesions.items():
        yield progress
        bag = trial.test[index].load()
        assert bag.layout is not None
        with torch.no_grad():
            scores = network.task.tile_scores(network.score(bag).tile_logits)
        findings = scores[:, network.tile_classifier.findings]
        located.append(locate(truth, bag.layout, findings))
    return located
