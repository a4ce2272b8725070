"""HIPT's slide stage (Chen et al., 2022): a post-norm transformer over regions, gated attention pooling and an MLP.

The paper embeds each region with a second pretrained ViT. Here a region is the mean of its tiles after the first layer,
so this only approximates HIPT, unless the features are HIPT's own region features. A tile gets its region's score.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import Depth, Dropout, Heads, TransformerSettings, Width
from napari_mvh.nn import DenseAttention
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.clusters import group_means
from napari_mvh.nn.experts import feed_forward
from napari_mvh.nn.pooling import AttentionScorer, Embedding


class HiptSettings(TransformerSettings):
    """HIPT-style: a transformer over square regions of tiles, without HIPT's pretraining."""

    own_tile_score = "attention"
    paper_size = {"width": 192, "heads": 3, "depth": 2, "region_side": 16}

    method: Literal["hipt"] = "hipt"
    width: Width = 96
    heads: Heads = 3
    depth: Depth = 1
    """Number of transformer layers."""
    region_side: int = Field(4, ge=1)
    """Side of a square region, in tiles. Without coordinates, each row of features is a region."""
    dropout: Dropout = 0.25

    def build(self, problem: Problem) -> Aggregator:
        return Hipt(self, problem)


class _Layer(nn.Module):
    def __init__(self, settings: HiptSettings) -> None:
        super().__init__()
        width = settings.width
        self.attention = DenseAttention(width, settings.heads)
        self.feed_forward = feed_forward(width, width, nn.ReLU)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.attention_norm(tokens + self.dropout(self.attention(tokens)))
        return self.feed_forward_norm(tokens + self.dropout(map_rows(self.feed_forward, tokens)))


class Hipt(Aggregator):
    def __init__(self, settings: HiptSettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.region_side = settings.region_side
        self.embed = Embedding(problem.feature_width, self.width, settings.dropout)
        self.layers = nn.Sequential(*(_Layer(settings) for _ in range(settings.depth)))
        self.scorer = AttentionScorer(self.width, self.width)
        self.output = Embedding(self.width, self.width, settings.dropout)

    def encode(self, tiles: Tiles) -> Encoded:
        tokens = self.embed(tiles.features)
        if tiles.cells is None:
            regions = torch.arange(len(tokens), device=tokens.device)
        else:
            columns, rows = (tiles.cells // self.region_side).T
            regions = (rows * (columns.max() + 1) + columns).unique(return_inverse=True)[1]
        # Grad-CAM needs a token for each tile, so each tile gets its region's token.
        return Encoded(self.layers(group_means(tokens, regions)).index_select(0, regions), grouping=regions)

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        assert encoded.grouping is not None
        tokens = group_means(encoded.tokens, encoded.grouping)
        attention = self.scorer(tokens).softmax(0)
        return Pooled(self.output(attention[None] @ tokens)[0], attention[encoded.grouping])
