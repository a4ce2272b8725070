"""Snuffy's sparse attention with MVH-MIL's experts.

There are no positions, so the place of a lesion cannot matter; its shape enters through the tile classifier, which
weighs neighbours. The slide is pooled by attention, because a mean would dilute a small lesion in a large slide. In a
detector, each token is told its tile's evidence and the pooling leans towards it. A subtyper gets neither: its tile
classifier has half memorised the training slides, and the transformer would learn to repeat that.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import (
    Depth,
    Dropout,
    ExpertSettings,
    Fusion,
    Share,
)
from napari_mvh.nn import MixtureOfExperts, SparseAttention
from napari_mvh.nn.attention.sparse import top_tiles, with_random_tiles
from napari_mvh.nn.experts import Routed
from napari_mvh.nn.gelu import Gelu
from napari_mvh.nn.pooling import AttentionScorer

_EVIDENCE_SPAN = 4.0
"""Log-odds of this size reach the tokens nearly unchanged; larger ones level off."""
_FIRST_GATE = 0.1
"""Attention and experts start faint. At full strength they overfit a few hundred slides before pooling has learned."""


class MvhSnuffySettings(ExpertSettings):
    """Snuffy's sparse attention with MVH-MIL's experts and hyperbolic head."""

    own_tile_score = "attention"

    method: Literal["mvh-snuffy"] = "mvh-snuffy"
    depth: Depth = 1
    """Transformer blocks."""
    top_tiles: int = Field(32, ge=1, le=4096)
    """Class-related global tiles."""
    random_tiles: int = Field(32, ge=0, le=4096)
    """Random global tiles."""
    fusion: Fusion = "add"
    dropout: Dropout = 0.25
    tile_vote: Share = 0.5

    def build(self, problem: Problem) -> Aggregator:
        return MvhSnuffy(self, problem)


class _Block(nn.Module):
    def __init__(self, settings: MvhSnuffySettings) -> None:
        super().__init__()
        width = settings.width
        self.attention = SparseAttention(width, settings.heads)
        self.norm = nn.LayerNorm(width)
        self.experts = MixtureOfExperts(width, width * settings.expert_ratio, settings.experts, settings.top_k)
        self.gates = nn.Parameter(torch.full((2,), _FIRST_GATE))

    def forward(self, tokens: Tensor, global_tiles: Tensor) -> tuple[Tensor, Routed]:
        tokens = torch.lerp(tokens, self.attention(tokens, global_tiles), self.gates[0])
        routed = self.experts(self.norm(tokens))
        return tokens + self.gates[1] * routed.output, routed


class MvhSnuffy(Aggregator):
    def __init__(self, settings: MvhSnuffySettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.settings = settings
        self.is_focal = problem.task.is_focal
        self.embed = nn.Sequential(nn.Linear(problem.feature_width, self.width), Gelu(), nn.Dropout(settings.dropout))
        self.embed_evidence = nn.Linear(len(problem.task.findings), self.width, bias=False) if self.is_focal else None
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.depth))
        self.norm = nn.LayerNorm(self.width)
        self.scorer = AttentionScorer(self.width, self.width // 2)

    def encode(self, tiles: Tiles) -> Encoded:
        tokens = self.embed(tiles.features)
        if self.embed_evidence is not None:
            tokens = tokens + self.embed_evidence(torch.tanh(tiles.evidence / _EVIDENCE_SPAN))
        top = top_tiles(tiles.evidence, self.settings.top_tiles)
        routes = []
        balance = []
        for block in self.blocks:
            global_tiles = with_random_tiles(top, len(tokens), self.settings.random_tiles, tiles.generator)
            tokens, routed = block(tokens, global_tiles)
            routes.append(routed.choices[:, 0])
            balance.append(routed.balance_loss)
        losses = {"balance": self.settings.balance_weight * torch.stack(balance).mean()}
        return Encoded(self.norm(tokens), routes=routes, losses=losses)

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        logits = self.scorer(encoded.tokens)
        if self.is_focal:
            logits = logits + tiles.evidence.amax(1)
        attention = logits.softmax(0)
        return Pooled(attention @ encoded.tokens, attention)
