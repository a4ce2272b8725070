"""The tile classifier that every model has. It generalises Snuffy's max-pooling branch."""

import torch
from torch import Tensor, nn

from napari_mvh.models.aggregator import Problem
from napari_mvh.models.method_settings import MethodSettings
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.evidence import best_tile_logits, log_odds
from napari_mvh.nn.gelu import Gelu
from napari_mvh.nn.neighbours import find_neighbours, neighbour_mean

_NEIGHBOUR_PRIOR = 0.25
"""The score of one imaginary neighbour, for tiles that have few real ones. It lies between normal and lesion."""


class OwnLogits(nn.Module):
    """Computes logits from a tile's features alone, by mixing a linear path with an optional hidden-layer path."""

    FULL_HIDDEN_SHARE = 0.5
    hidden_share: Tensor

    def __init__(self, feature_width: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.linear = nn.Linear(feature_width, classes)
        nn.init.zeros_(self.linear.weight)  # random weights would drown the weak signal of slide labels
        self.hidden = None
        if hidden:
            self.hidden = nn.Sequential(
                nn.Linear(feature_width, hidden), Gelu(), nn.Dropout(0.3), nn.Linear(hidden, classes)
            )
        self.register_buffer("hidden_share", torch.tensor(self.FULL_HIDDEN_SHARE))

    def paths(self, features: Tensor) -> list[Tensor]:
        return [path(features) for path in (self.linear, self.hidden) if path is not None]

    def forward(self, features: Tensor) -> Tensor:
        logits = self.linear(features)
        if self.hidden is None or not self.hidden_share:
            return logits
        return torch.lerp(logits, self.hidden(features), self.hidden_share)


class TileClassifier(nn.Module):
    """Scores each tile.

    A tile's logits are its own evidence plus a prior. In a detector, the prior rises with the neighbours' evidence.
    """

    context: Tensor
    """Three numbers: the weight of the tile's own logits, the weight of its neighbours, and a bias."""
    lone: Tensor
    """The same three numbers, for bags without coordinates."""
    is_finding: Tensor
    """Holds 0 for the negative class and 1 for every other class."""

    def __init__(self, settings: MethodSettings, problem: Problem) -> None:
        super().__init__()
        task = problem.task
        self.negative = task.negative
        self.findings = task.findings
        self.pools_by_mean = not task.is_focal and settings.tile_training == "self-training"
        self.own = OwnLogits(problem.feature_width, settings.tile_hidden, task.head_width)
        self.register_buffer("context", torch.tensor([1.0, 0.0, 0.0]))
        self.register_buffer("lone", torch.tensor([1.0, 0.0, 0.0]))
        self.register_buffer(
            "is_finding", torch.tensor([float(index in self.findings) for index in range(task.head_width)])
        )

    def forward(self, features: Tensor, cells: Tensor | None) -> Tensor:
        own = map_rows(self.own, features)
        own_weight, prior = self.weighing(own, cells)
        return own_weight * own + prior

    def weighing(self, own: Tensor, cells: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the weight of the tiles' own logits, and the prior logits to add to each tile."""
        own_weight, neighbour_weight, bias = self.lone if cells is None else self.context
        support = self.support(own, cells) if cells is not None and neighbour_weight else torch.zeros_like(own)
        return own_weight, (neighbour_weight * support + bias) * self.is_finding

    def support(self, own: Tensor, cells: Tensor) -> Tensor:
        """Return the mean probability of each class among each tile's neighbours."""
        return neighbour_mean(own.softmax(1), find_neighbours(cells), _NEIGHBOUR_PRIOR)

    def evidence(self, logits: Tensor) -> Tensor:
        """Return the log-odds of each finding against all other classes."""
        return log_odds(logits, self.findings)

    def vote(self, logits: Tensor, evidence: Tensor) -> Tensor:
        """Pool tile logits into slide logits: by the mean in a self-trained subtyper, and else by the best tile."""
        return logits.mean(0) if self.pools_by_mean else best_tile_logits(evidence, self.findings, logits.shape[1])
