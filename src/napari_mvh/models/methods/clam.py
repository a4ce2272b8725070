"""CLAM (Lu et al., 2021): gated attention pooling, with a loss that separates the most and least attended tiles.

Unlike the paper, this uses cross-entropy and not a smooth SVM as the clustering loss, and has no dropout inside the
attention. A small bag gives half its tiles to each set. A cohort without a negative class gets the subtyping loss.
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
    """Number of most attended tiles, and of least attended tiles, that the clustering loss separates."""
    bag_weight: float = Field(0.7, gt=0, le=1)
    """Weight of the slide-level loss. The clustering loss gets the rest."""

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
        """Compute the slide's logits. With a branch for each class, each logit comes from that class's branch."""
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
