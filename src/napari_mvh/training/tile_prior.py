"""Fits a detector's prior probability that a tile is part of a lesion, with and without its neighbours' scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_mvh.models.examples import UNKNOWN, Example
from napari_mvh.models.network import SlideNetwork
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.lbfgs import minimise

_MAX_TILES = 400_000
_MIN_OUTLINED_TILES = 100


@dataclass(frozen=True)
class SlideScores:
    own: Tensor
    """(tiles, classes) logits from each tile's own features."""
    support: Tensor | None
    """The neighbours' scores in the same shape, or None if neighbours are unknown or not used."""


def score_slides(network: SlideNetwork, examples: Sequence[Example], progress: Progress) -> Steps[list[SlideScores]]:
    classifier = network.tile_classifier.eval()
    scores = []
    for example in examples:
        yield progress
        with torch.no_grad():
            features, cells = network.tensors(example.load())
            own = classifier.own(features)
            support = (
                classifier.support(own, cells).cpu() if cells is not None and network.settings.tile_context else None
            )
        scores.append(SlideScores(own.cpu(), support))
    return scores


def fit_prior(
    network: SlideNetwork, training: Sequence[Example], validation: Sequence[Example], progress: Progress
) -> Steps[None]:
    """Fit the weights of a tile's own evidence and of its neighbours'.

    With enough outlines on the validation slides, tile scores are calibrated on them by logistic regression.

    Otherwise no tile labels are needed. The classifier was fitted on balanced classes, so its odds are likelihood
    ratios, and the prior is the one that makes them most likely. If lesion tiles were scattered at random,
    neighbours would get no weight.
    """
    classifier = network.tile_classifier
    outlined = [e for e in validation if e.tile_labels is not None and UNKNOWN not in e.tile_labels]
    supervised = sum(np.count_nonzero(e.tile_labels == e.label) for e in outlined) >= _MIN_OUTLINED_TILES
    examples = outlined + [e for e in validation if e.label == classifier.negative] if supervised else training
    scores = yield from score_slides(network, examples, progress)
    rows = torch.randperm(sum(len(score.own) for score in scores))[:_MAX_TILES]
    own = torch.cat([score.own for score in scores])[rows].double()
    possible = torch.cat(
        [_possible_classes(e, s.own, classifier.negative) for e, s in zip(examples, scores, strict=True)]
    )
    ruled_out = torch.zeros_like(own).masked_fill(~possible[rows], -torch.inf)
    is_finding = classifier.is_finding.cpu()

    def fit(support: Tensor | float) -> Tensor:
        def log_likelihood(parameters: Tensor) -> Tensor:
            own_weight, neighbour_weight, bias = parameters
            prior = (neighbour_weight * support + bias) * is_finding
            joint = (own_weight * own + prior).log_softmax(1) if supervised else prior.log_softmax(-1) + own
            return (joint + ruled_out).logsumexp(1)

        return _maximise(log_likelihood, torch.tensor([1.0, 0.0, -2.0], dtype=torch.float64))

    supports = [score.support for score in scores if score.support is not None]
    lone = fit(0.0)
    context = fit(torch.cat(supports)[rows].double()) if len(supports) == len(scores) else lone
    classifier.lone.copy_(lone)
    # Suspicious neighbours must never lower a tile's score.
    classifier.context.copy_(context if context[1] > 0 else lone)


def _possible_classes(example: Example, own: Tensor, negative: int | None) -> Tensor:
    possible = torch.zeros_like(own, dtype=torch.bool)
    possible[:, example.label] = possible[:, negative] = True
    if example.tile_labels is not None:
        labels = torch.as_tensor(example.tile_labels).long()
        possible[labels != UNKNOWN] = functional.one_hot(labels[labels != UNKNOWN], own.shape[1]).bool()
    return possible


def _maximise(log_likelihood: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    parameters = start.clone().requires_grad_()

    def loss() -> Tensor:
        terms = log_likelihood(parameters)
        # The penalty keeps the parameters finite when the classes separate perfectly.
        return 100 * (0.05 * (parameters - start).square().sum() - terms.sum()) / len(terms)

    minimise(loss, [parameters], 60)
    return parameters.detach()
