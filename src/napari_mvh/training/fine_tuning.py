"""Fine-tunes a trained model on reviewed slides.

Reviews cover few slides and mostly agree with the model, so nothing is trained anew. Small corrections are fitted on
top of the model's own logits: towards the review where the model was wrong, and towards its old answer elsewhere.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.arrays import Integers
from napari_mvh.features.bag import Bag
from napari_mvh.models.aggregator import Pooled
from napari_mvh.models.examples import UNKNOWN
from napari_mvh.models.model import Model
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.tasks.calibration import Calibration
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.lbfgs import minimise

_ITERATIONS = 100
_SQUARE_TILES = 8
_HARDEST_SQUARES = _OTHER_SQUARES = 20
_PENALTY_PER_FEATURE = 0.25
_BIAS_PENALTY = 2.0
_CONFIRMED_PENALTY = 0.25
_HEAD_PENALTY = 10.0
_VOTE_PENALTY = 0.05


@dataclass(frozen=True)
class Lesson:
    """One slide's features, with the labels that its review gives."""

    bag: Bag
    label: int
    """The slide's class, or `UNKNOWN` if the reviewer gave no conclusion."""
    tile_labels: Integers
    """A class for each tile, or `UNKNOWN`."""
    cell_labels: Integers | None = None
    """A class for each cell within each tile, if the model scores such cells."""


@dataclass(frozen=True)
class _TileSample:
    features: Tensor
    shifted: Callable[[Tensor], Tensor]
    """Takes a (tiles, classes) shift, and returns the (tiles, cells, classes) logits after that shift."""
    targets: Tensor
    weights: Tensor
    is_confirmed: Tensor | None = None
    """Marks the tiles of those findings that the review did not reject."""


@dataclass(frozen=True)
class _SlideSample:
    vector: Tensor
    plain: Tensor | None
    votes: Tensor
    target: Tensor


def corrected(old: Model, lessons: Sequence[Callable[[], Steps[Lesson]]]) -> Steps[Model]:
    """Return a corrected copy of the model, which still has the old card and is not sealed.

    Each lesson is fetched twice, and only a sample of it is kept in memory.
    """
    new = Model(old.card, [copy.deepcopy(network) for network in old.networks], old.familiarity, old.map_shift)
    tiles = []
    for fetch in lessons:
        lesson = yield from fetch()
        tiles.append([_tile_sample(network, lesson) for network in old.networks])
    for network, samples in zip(new.networks, zip(*tiles, strict=True), strict=True):
        yield Progress("Correcting the tiles' scores")
        _correct_tile_classifier(network, *_fit_correction(samples))

    # The verdict and the outlines depend on the tile scores, so they are corrected afterwards.
    verdicts = []
    cells = []
    for fetch in lessons:
        lesson = yield from fetch()
        verdicts.append([_slide_sample(old, new, index, lesson) for index in range(len(old.networks))])
        cells += [] if lesson.cell_labels is None else [_cell_sample(old, new, lesson.bag, lesson.cell_labels)]
    for network, calibration, own in zip(new.networks, old.card.calibrations, zip(*verdicts, strict=True), strict=True):
        yield Progress("Correcting the verdicts")
        _correct_verdicts(network, calibration, own)
    if cells:
        task = old.card.task
        shifts = torch.column_stack(_fit_correction(cells))
        gain = (shifts[task.findings[0]] - shifts[task.negative]).cpu().numpy()
        new.map_shift = gain if old.map_shift is None else old.map_shift + gain
    return new


def _targets(logits: Tensor, labels: Integers) -> Tensor:
    """Return the review's class where the model disagrees with it, and the model's own probabilities elsewhere."""
    known = torch.as_tensor(labels, device=logits.device).long()
    is_wrong = (known != UNKNOWN) & (logits.argmax(-1) != known)
    return torch.where(
        is_wrong[..., None], functional.one_hot(known.clamp_min(0), logits.shape[-1]), logits.softmax(-1)
    )


@torch.no_grad()
def _tile_sample(network: SlideNetwork, lesson: Lesson) -> _TileSample:
    scored = network.score(lesson.bag)
    features, logits, cells = scored.tiles.features, scored.tile_logits, scored.tiles.cells
    labels = lesson.tile_labels
    if not (network.task.is_focal or network.task.is_composition):  # A subtype belongs to the slide, not to a tile.
        features, logits, labels, cells = features.mean(0)[None], logits.mean(0)[None], np.array([lesson.label]), None
    targets = _targets(logits, labels)[:, None]
    rows, weights = _choose(_gaps(logits[:, None], targets), cells)
    classifier = network.tile_classifier
    own = classifier.own(features[rows])
    places = None if cells is None else cells[rows]

    def scores(shift: Tensor) -> Tensor:
        """Return the logits after a shift, which also changes the prior of each tile's neighbours."""
        own_weight, prior = classifier.weighing(own + shift, places)
        return own_weight * (own + shift) + prior

    # Neighbours outside the sample keep their old contribution.
    rest = logits[rows] - scores(torch.zeros_like(own))
    found = logits[rows].argmax(1)
    is_confirmed = network.task.is_focal * classifier.is_finding[found] * (targets[rows, 0].argmax(1) == found)
    return _TileSample(
        features[rows], lambda shift: (scores(shift) + rest)[:, None], targets[rows], weights, is_confirmed
    )


@torch.no_grad()
def _cell_sample(old: Model, new: Model, bag: Bag, labels: Integers) -> _TileSample:
    features, cells = new.networks[0].tensors(bag)
    under = np.arange(len(bag))[:, None]
    before, now = (
        torch.as_tensor(model.offset_tile_scorer(bag)(bag.features, under), device=features.device).flatten(2).mT
        for model in (old, new)
    )
    targets = _targets(before, labels)
    rows, weights = _choose(_gaps(now, targets), cells)
    logits = now[rows]
    return _TileSample(features[rows], lambda shift: logits + shift[:, None], targets[rows], weights)


@torch.no_grad()
def _slide_sample(old: Model, new: Model, index: int, lesson: Lesson) -> _SlideSample:
    before = old.networks[index](old.networks[index].score(lesson.bag)).log_probabilities
    scored = new.networks[index].score(lesson.bag)
    target = _targets(_calibrated(before, old.card.calibrations[index]), np.array(lesson.label))
    output = new.networks[index](scored)
    return _SlideSample(output.vector, output.plain, scored.vote_logits, target)


def _calibrated(log_probabilities: Tensor, calibration: Calibration) -> Tensor:
    """Calibrate the answer as the reviewer saw it. Without calibration, a correct verdict may look wrong."""
    return (calibration.scale * log_probabilities + log_probabilities.new_tensor(calibration.bias)).log_softmax(-1)


def _choose(gaps: Tensor, cells: Tensor | None) -> tuple[Tensor, Tensor]:
    """Sample squares of tiles: those furthest from their targets, and some others. Returns their rows and weights."""
    places = np.arange(len(gaps))[:, None] if cells is None else cells.cpu().numpy() // _SQUARE_TILES
    _, squares = np.unique(places, axis=0, return_inverse=True)
    ranked = np.argsort(-np.bincount(squares.ravel(), gaps.cpu().numpy()), kind="stable")
    hardest, others = ranked[:_HARDEST_SQUARES], ranked[_HARDEST_SQUARES:]
    drawn = np.random.default_rng(0).permutation(others)[:_OTHER_SQUARES]
    weights = np.zeros(len(ranked), np.float32)
    weights[hardest] = 1
    weights[drawn] = len(others) / max(1, len(drawn))
    by_tile = torch.as_tensor(weights[squares.ravel()], device=gaps.device)
    rows = by_tile.nonzero().flatten()
    return rows, by_tile[rows]


def _gaps(logits: Tensor, targets: Tensor) -> Tensor:
    """Return each tile's KL divergence from its targets, averaged over its cells."""
    return functional.kl_div(logits.log_softmax(-1), targets, reduction="none").sum(-1).mean(-1)


def _fit_correction(samples: Sequence[_TileSample]) -> tuple[Tensor, Tensor]:
    """Fit a linear shift of the tiles' logits, and return its weight and bias."""
    features, classes = samples[0].features, samples[0].targets.shape[-1]
    width = features.shape[1]
    weight = features.new_zeros(classes, width, requires_grad=True)
    bias = features.new_zeros(classes, requires_grad=True)

    def error(sample: _TileSample) -> Tensor:
        shift = functional.linear(sample.features, weight, bias)
        gaps = _gaps(sample.shifted(shift), sample.targets)
        if sample.is_confirmed is not None:
            # A score can fall from 99.9% to 97% at almost no loss, but that difference can change the verdict.
            gaps = gaps + _CONFIRMED_PENALTY * sample.is_confirmed * shift.square().sum(1)
        return sample.weights @ gaps

    def loss() -> Tensor:
        penalty = _PENALTY_PER_FEATURE * width * weight.square().sum() + _BIAS_PENALTY * bias.square().sum()
        return torch.stack([error(sample) for sample in samples]).sum() + penalty

    minimise(loss, [weight, bias], _ITERATIONS)
    return weight.detach(), bias.detach()


@torch.no_grad()
def _correct_tile_classifier(network: SlideNetwork, weight: Tensor, bias: Tensor) -> None:
    own = network.tile_classifier.own
    share = 1 if own.hidden is None else 1 - own.hidden_share
    own.linear.weight.add_(weight / share)
    own.linear.bias.add_(bias / share)


def _correct_verdicts(network: SlideNetwork, calibration: Calibration, verdicts: Sequence[_SlideSample]) -> None:
    """Fit the head's last layer. Its map into the Poincaré ball stays fixed, so that the model's disc stays valid."""
    last = network.head[-1] if isinstance(network.head, nn.Sequential) else network.head
    parameters = [value.requires_grad_() for name, value in last.named_parameters() if "hyperbolic" not in name]
    parameters += [] if network.plain is None else [value.requires_grad_() for value in network.plain.head.parameters()]
    anchors = [value.detach().clone() for value in parameters]
    vote_shift = torch.zeros_like(network.vote_bias, requires_grad=True)

    def error(verdict: _SlideSample) -> Tensor:
        logits = network.aggregator.logits(Pooled(verdict.vector), network.head)
        answer = network.mix(logits, network.plain_logits(verdict.plain), verdict.votes + vote_shift)
        return -verdict.target @ _calibrated(answer, calibration)

    def loss() -> Tensor:
        moves = torch.stack(
            [(value - anchor).square().sum() for value, anchor in zip(parameters, anchors, strict=True)]
        )
        penalty = _HEAD_PENALTY * moves.sum() + _VOTE_PENALTY * vote_shift.square().sum()
        return torch.stack([error(verdict) for verdict in verdicts]).sum() + penalty

    minimise(loss, [*parameters, vote_shift], _ITERATIONS)
    network.vote_bias.add_(vote_shift.detach())
