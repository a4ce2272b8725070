"""Correcting a trained model by reviewed slides.

A review is a few slides, and mostly agrees with the model. So nothing is trained anew: linear corrections are fitted
on top of the model's own logits, under a penalty that keeps them at zero wherever the reviews ask for no change.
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
from napari_mvh.progress import Progress, Steps, raise_if_cancelled

_HARDEST_TILES = _OTHER_TILES = 1000
_PENALTY_PER_FEATURE = 0.25
_BIAS_PENALTY = 2.0
_HEAD_PENALTY = 10.0


@dataclass(frozen=True)
class Lesson:
    """What a reviewer made of one slide."""

    bag: Bag
    label: int | None
    tile_labels: Integers
    """A class for each tile, or `UNKNOWN`."""
    cell_labels: Integers | None = None
    """The same for each cell of each tile's map, if the model has one."""


@dataclass(frozen=True)
class _Sample:
    features: Tensor
    logits: Tensor
    """(tiles, cells, classes), as the model gives them now."""
    labels: Tensor
    weights: Tensor


class FineTuning:
    """Takes slides one at a time, and keeps only a sample of each."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._rng = np.random.default_rng(0)
        self._tiles: list[list[_Sample]] = [[] for _ in model.networks]
        self._slides: list[list[tuple[Tensor, int]]] = [[] for _ in model.networks]
        self._cells: list[_Sample] = []

    @torch.no_grad()
    def add(self, lesson: Lesson) -> None:
        task = self._model.card.task
        for network, tiles, slides in zip(self._model.networks, self._tiles, self._slides, strict=True):
            scored = network.score(lesson.bag)
            features = scored.tiles.features
            if task.is_focal or task.is_composition:
                tiles.append(self._sample(features, scored.tile_logits[:, None], lesson.tile_labels[:, None]))
            elif lesson.label is not None:  # a subtype is the whole slide's, and no single tile's
                mean = (features.mean(0)[None], scored.tile_logits.mean(0)[None, None])
                tiles.append(self._sample(*mean, np.array([[lesson.label]])))
            if lesson.label is not None and not task.is_composition:
                slides.append((network(scored).vector, lesson.label))
        if lesson.cell_labels is not None:
            logs = self._model.close_reader(lesson.bag)(lesson.bag.features, np.arange(len(lesson.bag))[:, None])
            features = self._model.networks[0].tensors(lesson.bag)[0]
            self._cells.append(self._sample(features, torch.from_numpy(logs).flatten(2).mT, lesson.cell_labels))

    def finish(self) -> Steps[Model]:
        """The corrected model. It has the old one's card, and is not yet sealed."""
        old = self._model
        networks = [copy.deepcopy(network) for network in old.networks]
        for done, (network, tiles, slides) in enumerate(zip(networks, self._tiles, self._slides, strict=True)):
            yield Progress("Fine-tuning", done, len(networks))
            if tiles:
                _correct_tile_classifier(network, *_fit_correction(tiles))
            if len({label for _, label in slides}) > 1:  # one class alone would only teach it to say that class
                _correct_head(network, slides)
        shift = old.map_shift
        if self._cells:
            weight, bias = _fit_correction(self._cells)
            finding, negative = old.card.task.findings[0], old.card.task.negative
            gain = torch.cat([weight[finding] - weight[negative], (bias[finding] - bias[negative])[None]]).numpy()
            shift = gain if shift is None else shift + gain
        return Model(old.card, networks, old.familiarity, shift)

    def _sample(self, features: Tensor, logits: Tensor, labels: Integers) -> _Sample:
        """The tiles that the model has most wrong, and some of the others, weighted to stand for them all."""
        features, logits, targets = features.cpu(), logits.cpu().float(), torch.as_tensor(labels).long()
        ranked = _losses(logits, targets).argsort(descending=True).numpy()
        ranked = ranked[(labels[ranked] != UNKNOWN).any(1)]
        hardest, others = ranked[:_HARDEST_TILES], ranked[_HARDEST_TILES:]
        drawn = self._rng.permutation(others)[:_OTHER_TILES]
        rows = np.r_[hardest, drawn]
        weights = np.r_[np.ones(len(hardest)), np.full(len(drawn), len(others) / max(1, len(drawn)))]
        return _Sample(features[rows], logits[rows], targets[rows], torch.from_numpy(weights).float())


def _losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Each tile's loss: the mean over its cells."""
    return functional.cross_entropy(logits.mT, labels, ignore_index=UNKNOWN, reduction="none").mean(1)


def _fit_correction(samples: Sequence[_Sample]) -> tuple[Tensor, Tensor]:
    features, logits, labels, weights = (
        torch.cat([getattr(sample, name) for sample in samples]) for name in ("features", "logits", "labels", "weights")
    )
    width = features.shape[1]
    weight = torch.zeros(logits.shape[-1], width, requires_grad=True)
    bias = torch.zeros(logits.shape[-1], requires_grad=True)

    def loss() -> Tensor:
        corrected = logits + functional.linear(features, weight, bias)[:, None]
        penalty = _PENALTY_PER_FEATURE * width * weight.square().sum() + _BIAS_PENALTY * bias.square().sum()
        return weights @ _losses(corrected, labels) + penalty

    _minimise(loss, [weight, bias])
    return weight.detach(), bias.detach()


@torch.no_grad()
def _correct_tile_classifier(network: SlideNetwork, weight: Tensor, bias: Tensor) -> None:
    classifier = network.tile_classifier
    own = classifier.own
    share = classifier.context[0] * (1 if own.hidden is None else 1 - own.hidden_share)
    own.linear.weight.add_(weight.to(share.device) / share)
    own.linear.bias.add_(bias.to(share.device) / share)


def _correct_head(network: SlideNetwork, slides: Sequence[tuple[Tensor, int]]) -> None:
    """Only its last layer moves, and never the map into the ball, so that the training slides' disc still holds."""
    last = network.head[-1] if isinstance(network.head, nn.Sequential) else network.head
    parameters = [value.requires_grad_() for name, value in last.named_parameters() if "hyperbolic" not in name]
    anchors = [value.detach().clone() for value in parameters]

    def loss() -> Tensor:
        misses = [network.task.loss(network.aggregator.logits(Pooled(v), network.head), label) for v, label in slides]
        moves = [(value - anchor).square().sum() for value, anchor in zip(parameters, anchors, strict=True)]
        return torch.stack(misses).sum() + _HEAD_PENALTY * torch.stack(moves).sum()

    _minimise(loss, parameters)


def _minimise(loss: Callable[[], Tensor], parameters: Sequence[Tensor]) -> None:
    optimiser = torch.optim.LBFGS(parameters, max_iter=100, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        raise_if_cancelled()
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(step)
