"""CLAM (Lu et al., 2021): gated attention pooling, with a loss that sets the most and least attended tiles apart.

The clustering loss is a cross-entropy, not the smooth SVM. A bag too small for both sets gives half its tiles to each.
There is no dropout inside the attention. A cohort without a negative class gets the loss for subtyping.
"""

from functools import partial
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import Dropout, PoolingSettings
from napari_mvh.nn.pooling import AttentionScorer, Embedding


class ClamSettings(PoolingSettings):
    paper_size = {"width": 512, "attention_width": 256}
    branch_per_class: ClassVar[bool] = False

    dropout: Dropout = 0.25
    clustered_tiles: int = Field(8, ge=1)
    """The most attended tiles, and as many least attended ones, that the clustering loss sets apart."""
    bag_weight: float = Field(0.7, gt=0, le=1)
    """The slide's share of the loss. The rest is the clustering loss."""

    def build(self, problem: Problem) -> Aggregator:
        return Clam(self, problem)


class ClamSbSettings(ClamSettings):
    """CLAM with one attention branch."""

    method: Literal["clam-sb"] = "clam-sb"


class ClamMbSettings(ClamSettings):
    """CLAM with an attention branch for each class."""

    branch_per_class = True

    method: Literal["clam-mb"] = "clam-mb"


class Clam(Aggregator):
    def __init__(self, settings: ClamSettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.settings = settings
        self.task = problem.task
        branches = problem.task.head_width if settings.branch_per_class else 1
        self.embed = Embedding(problem.feature_width, self.width, settings.dropout)
        self.scorer = AttentionScorer(self.width, settings.attention_width, branches=branches)
        self.clusterers = nn.ModuleList(nn.Linear(self.width, 2) for _ in range(problem.task.head_width))

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(self.embed(tiles.features))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        tokens = encoded.tokens
        logits = self.scorer(tokens)
        attention = logits.softmax(0)
        losses = partial(self._clustering_loss, tokens, logits)
        if self.settings.branch_per_class:
            return Pooled(attention.T @ tokens, attention[:, self.task.findings], losses)
        return Pooled(attention @ tokens, attention, losses)

    def logits(self, pooled: Pooled, head: nn.Module) -> Tensor:
        """The slide's logits. With several branches, each class takes its logit from its own."""
        return head(pooled.vector).diagonal() if self.settings.branch_per_class else head(pooled.vector)

    def _clustering_loss(self, tokens: Tensor, attention: Tensor, label: int) -> dict[str, Tensor]:
        count = min(self.settings.clustered_tiles, len(tokens) // 2)
        if not count:
            return {}
        losses = []
        for index in range(self.task.head_width) if not self.task.is_focal else [label]:
            order = (attention[:, index] if self.settings.branch_per_class else attention).argsort(descending=True)
            rows = torch.cat([order[:count], order[-count:]]) if index == label else order[:count]
            targets = torch.zeros_like(rows)
            targets[:count] = index == label
            losses.append(functional.cross_entropy(self.clusterers[index](tokens.index_select(0, rows)), targets))
        return {"clustering": (1 / self.settings.bag_weight - 1) * torch.stack(losses).mean()}
