"""DTFD-MIL (Zhang et al., 2022): gated attention within random pseudo-bags, and then over what each one passes on.

The paper has an optimiser for each tier. Here one trains both, and the second tier's gradient stops at its input. The
authors rank tiles by the last of two classes; here a detector ranks by any finding, and a subtyper by the class that
the pseudo-bag favours. Outside training, the split into pseudo-bags is seeded.
"""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import PoolingSettings
from napari_mvh.nn.evidence import log_odds
from napari_mvh.nn.pooling import AttentionScorer, Embedding


class DtfdSettings(PoolingSettings):
    own_tile_score = "probability"
    paper_size = {"width": 512, "attention_width": 128}
    passes_on: ClassVar[Literal["top", "top and bottom", "pooled"]]

    pseudo_bags: int = Field(4, ge=1, le=64)
    """Number of random pseudo-bags into which a slide is split."""

    def build(self, problem: Problem) -> Aggregator:
        return Dtfd(self, problem)


class DtfdMaxsSettings(DtfdSettings):
    """DTFD-MIL in which each pseudo-bag passes on its top tile."""

    passes_on = "top"

    method: Literal["dtfd-maxs"] = "dtfd-maxs"


class DtfdMaxminsSettings(DtfdSettings):
    """DTFD-MIL in which each pseudo-bag passes on its top and bottom tiles."""

    passes_on = "top and bottom"

    method: Literal["dtfd-maxmins"] = "dtfd-maxmins"


class DtfdAfsSettings(DtfdSettings):
    """DTFD-MIL in which each pseudo-bag passes on its pooled vector."""

    passes_on = "pooled"

    method: Literal["dtfd-afs"] = "dtfd-afs"


class Dtfd(Aggregator):
    def __init__(self, settings: DtfdSettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.settings = settings
        self.task = problem.task
        self.embed = Embedding(problem.feature_width, self.width, settings.dropout, bias=False)
        self.first_scorer, self.second_scorer = (
            AttentionScorer(self.width, settings.attention_width) for _ in range(2)
        )
        self.first_head = nn.Linear(self.width, problem.task.head_width)

    def encode(self, tiles: Tiles) -> Encoded:
        groups = torch.randperm(len(tiles.features), generator=tiles.generator) % self.settings.pseudo_bags
        return Encoded(self.embed(tiles.features), grouping=groups.to(tiles.features.device))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        assert encoded.grouping is not None
        tokens = encoded.tokens
        count = min(self.settings.pseudo_bags, len(encoded.tokens))
        outside = encoded.grouping != torch.arange(count, device=tokens.device)[:, None]
        attention = self.first_scorer(tokens).masked_fill(outside, -torch.inf).softmax(1)
        vectors = attention @ tokens
        logits = self.first_head(vectors)
        with torch.no_grad():
            evidence = log_odds(attention.sum(0)[:, None] * (tokens @ self.first_head.weight.T), self.task.findings)
        if self.settings.passes_on != "pooled":
            vectors = tokens[self._chosen_tiles(evidence, logits, outside)]
        if self.training:  # only in training, because Grad-CAM needs this gradient
            vectors = vectors.detach()
        return Pooled(
            self.second_scorer(vectors).softmax(0) @ vectors,
            evidence.sigmoid(),
            lambda label: {"pseudo-bags": -logits.log_softmax(1)[:, label].mean()},
        )

    def _chosen_tiles(self, evidence: Tensor, logits: Tensor, outside: Tensor) -> Tensor:
        ranks = evidence.amax(1) if evidence.shape[1] < logits.shape[1] else evidence.T[logits.argmax(1)]
        top = ranks.masked_fill(outside, -torch.inf).argmax(1)
        if self.settings.passes_on == "top":
            return top
        return torch.cat([top, ranks.masked_fill(outside, torch.inf).argmin(1)])
