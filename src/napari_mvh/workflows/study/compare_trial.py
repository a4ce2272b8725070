"""A comparison's unit of work: one entry on one fold of one task."""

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
from napari_mvh.results.store.trials import TrialFacts, TrialResult
from napari_mvh.training.cross_validation import assemble, fit_and_calibrate
from napari_mvh.training.fitting import Fit
from napari_mvh.training.shared_tiles import shared_tiles

_DETECTIONS = "local peaks"
"""A kept trial holds FROC's detections, so it serves only as long as they are chosen in the same way."""
_OWN_SCORES = {"attention": "Attention", "probability": "Tile probability", "distance": "Distance from normal"}


@dataclass(frozen=True)
class Trial:
    """One entry on one fold.

    It can be pickled and run by any process that sees the feature files and `folder` under the same paths.
    """

    fit: Fit
    test: Sequence[Example]
    lesions: Mapping[int, shapely.Geometry]
    """By place in `test`, where they are known."""
    fold_key: str
    """Changes with anything that is learned from, and with which slides are held out."""
    lesions_key: str
    """Changes with the outlines that tile scores are judged by."""
    folder: Path

    @cached_property
    def file(self) -> Path:
        """Where the result is kept.

        Named after all that the result depends on, so that a changed setting or cohort never finds an old one.
        """
        parts = (self.fold_key, self.lesions_key, self.fit.method.model_dump(), self.fit.settings.model_dump())
        return self.folder / f"{digest_of(*parts, *([_DETECTIONS] if self.lesions else []))}.npz"


@dataclass(frozen=True)
class Failure:
    reason: str


def attempt(trial: Trial) -> Steps[TrialResult | Failure]:
    """Run a trial, as a worker's job. The device is chosen here, since a worker may have another than its client."""
    trial = replace(trial, fit=replace(trial.fit, device=choose_device(str(trial.fit.device))))
    try:
        return (yield from _run(trial))
    except (CancelledError, StorageError):  # no fault of the entry's, and the end of the comparison
        raise
    except MvhError as error:
        return Failure(str(error))


def _run(trial: Trial) -> Steps[TrialResult]:
    fit = trial.fit
    carries_shared = trial.fit.method.tile_training == "self-training"
    shared = None
    shared_seconds = 0.0
    torch.optim.AdamW([torch.zeros(1)])  # a process's first optimiser spends seconds on imports, which no method owes
    if carries_shared or trial.lesions:
        shared = yield from shared_tiles(fit, trial.folder, trial.fold_key)
        if carries_shared:
            fit = replace(fit, tile_weights=shared.weights)
            shared_seconds = shared.seconds
    start = time.perf_counter()
    cpu_start = time.process_time()
    member = yield from fit_and_calibrate(fit)
    seconds = time.perf_counter() - start
    cpu_seconds = time.process_time() - cpu_start

    model = assemble([member])
    verdicts = []
    own = []
    own_score = ""
    prediction_seconds = 0.0
    for place, example in enumerate(trial.test):
        yield Progress(f"{fit.name}: held-out slides", place, len(trial.test))
        bag = example.load()
        start = time.perf_counter()
        output = model.predict(bag)
        prediction_seconds += time.perf_counter() - start
        if not np.isfinite(output.probabilities).all():
            raise ModelError(f"Its probabilities for {example.name} are not numbers. Lower the setting learning_rate.")
        verdicts.append((output.probabilities, output.class_index, output.uncertain))
        if place in trial.lesions and bag.layout is not None:
            own_score, scores = _own_score(model, bag, output)
            own.append(locate(trial.lesions[place], bag.layout, scores[:, None]))
    located = {}
    if shared is not None and own:
        located = {"own": own, "shared": (yield from _locate_with(shared.network, trial))}
    facts = TrialFacts(
        _parameters(member.network),
        len(member.curve.epochs),
        member.curve.kept,
        seconds,
        cpu_seconds,
        shared_seconds,
        prediction_seconds,
        own_score,
    )
    probabilities, calls, uncertain = (np.array(column) for column in zip(*verdicts, strict=True))
    return TrialResult(facts, probabilities, calls, uncertain, located, model.card.rule)


def _parameters(network: SlideNetwork) -> int:
    """Count a network's parameters. The tile classifier counts only where it has a vote."""
    parts = [network.aggregator, network.head, *([network.tile_classifier] if network.settings.tile_vote else [])]
    parts += filter(None, [network.plain])
    return sum(parameter.numel() for part in parts for parameter in part.parameters())


def _own_score(model: Model, bag: Bag, output: Prediction) -> tuple[str, Floats]:
    """What the method itself says of each tile, and the name of that."""
    kind = model.method.own_tile_score
    findings = model.card.task.findings
    if kind is None or output.attention is None:
        return "Grad-CAM", np.max([model.grad_cam(bag, finding) for finding in findings], axis=0)
    # Attention is taken as a multiple of an even share, or a small slide's tiles would all outscore a large one's.
    return _OWN_SCORES[kind], output.attention * (len(bag) if kind == "attention" else 1)


def _locate_with(network: SlideNetwork, trial: Trial) -> Steps[list[Located]]:
    """Locate lesions with the tile scores that a model from `train` would give."""
    progress = Progress(f"{trial.fit.name}: shared tile classifier")
    located = []
    for place, truth in trial.lesions.items():
        yield progress
        bag = trial.test[place].load()
        assert bag.layout is not None
        with torch.no_grad():
            scores = network.task.tile_scores(network.score(bag).tile_logits)
        findings = scores[:, network.tile_classifier.findings]
        located.append(locate(truth, bag.layout, findings))
    return located
