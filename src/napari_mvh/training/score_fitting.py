"""Fits the tile classifier for a score, such as a risk, as a ridge model of the slides' mean features.

The model is linear, so a slide's score is the mean of its tiles' scores and the heatmap shows where it comes from. Such
targets show only faintly in tissue, and a hidden layer would overfit a few hundred patients.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_mvh.models.examples import Example, targets_of
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.tasks.interface import Task
from napari_mvh.models.tasks.scoring import HIGH
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.lbfgs import minimise

_PENALTIES = (0.003, 0.001, 0.0003)
"""These are per feature, on the mean loss. Heavier ones would lose weak signals, so `_SHRINKAGES` do the rest."""
_SHRINKAGES = (0.25, 0.5, 1.0)
_INNER_FOLDS = 5
_SAMPLED_TILES = 16


def fit_scorer(network: SlideNetwork, training: Sequence[Example], progress: Progress) -> Steps[None]:
    task = network.task
    means = []
    samples = []
    for example in training:
        yield progress
        features = network.tensors(example.load())[0].cpu()
        means.append(features.mean(0))
        samples.append(features[torch.randperm(len(features))[:_SAMPLED_TILES]])
    slides = torch.stack(means)
    centre = slides.mean(0)
    spread = slides.std(0).clamp_min(1e-3)
    _, patients, counts = np.unique([each.patient for each in training], return_inverse=True, return_counts=True)
    goals = torch.as_tensor(task.goals(targets_of(training)))
    weights = (
        _ridge(task, (slides - centre) / spread, goals, torch.as_tensor(patients), torch.as_tensor(counts)) / spread
    )

    # The logits are stretched to a standard deviation of 1 over the training tiles, and the vote undoes that.
    stretch = 1 / ((torch.cat(samples) @ weights).std().item() or 1)
    own = network.tile_classifier.own
    with torch.no_grad():
        own.linear.weight.zero_()[HIGH] = stretch * weights
        own.linear.bias.zero_()[HIGH] = -stretch * centre @ weights
    own.hidden_share.fill_(0)
    network.vote_scale.fill_(1 / stretch)


def _ridge(task: Task, features: Tensor, goals: Tensor, patients: Tensor, slide_counts: Tensor) -> Tensor:
    """Fit the weights, with the penalties chosen by a cross-validation by patient. Each patient counts once."""
    shares = 1 / slide_counts[patients]
    fold_of = (torch.randperm(len(slide_counts)) % _INNER_FOLDS)[patients]
    # All fits run together, with a column for each penalty in each fold. An extra fold leaves nobody out.
    is_left_out = fold_of[:, None] == torch.arange(_INNER_FOLDS + 1)
    counted = shares[:, None] * ~is_left_out
    counted = (counted / counted.sum(0))[..., None]
    penalties = features.shape[1] * torch.tensor(_PENALTIES)
    # Rotating to the principal axes and scaling by their curvature makes every fit equally well conditioned.
    _, lengths, axes = torch.linalg.svd(features, full_matrices=False)
    rotated = features @ axes.T
    units = (lengths[:, None, None] ** 2 / len(features) / 2 + penalties) ** -0.5
    steps = torch.zeros(len(axes), _INNER_FOLDS + 1, len(penalties), requires_grad=True)

    def losses(shrinkage: float = 1.0) -> Tensor:
        scores = shrinkage * torch.einsum("sa,afp->sfp", rotated, steps * units)
        logits = torch.stack([torch.zeros_like(scores), scores], dim=-1).view(-1, 2)
        return task.loss(logits, goals.repeat_interleave(scores[0].numel(), dim=0)).view_as(scores)

    def objective() -> Tensor:
        return (counted * losses()).sum() + (penalties * (steps * units).square()).sum() / 2

    minimise(objective, [steps], 30)
    with torch.no_grad():
        held_out = torch.stack(
            [(losses(s) * (shares[:, None] * is_left_out)[..., None]).sum((0, 1)) for s in _SHRINKAGES]
        )
        # The fits are averaged by their likelihood, because with few events the best one is a matter of luck.
        beliefs = (-held_out).flatten().softmax(0).view_as(held_out)
        return axes.T @ (steps * units)[:, -1] @ (torch.tensor(_SHRINKAGES) @ beliefs)
