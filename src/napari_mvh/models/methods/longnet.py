"""LongNet (Ding et al., 2023) over tiles, and Prov-GigaPath's slide encoder (Xu et al., 2024), which adds positions.

Neither is pretrained, as in MVH-MIL's comparison. Positions count from the tissue's corner. Only the last block is read
out; there only the class token is updated, and its gradient also passes through the weights of the branches.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import Depth, Dropout, TransformerSettings
from napari_mvh.nn import sincos_positions
from napari_mvh.nn.attention.dilated import DilatedAttention, gigapath_branches
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.gelu import Gelu


class DilatedSettings(TransformerSettings):
    paper_size = {"width": 768, "depth": 12, "heads": 16, "feed_forward_ratio": 4, "learning_rate": 1e-4}

    depth: Depth = 2
    """Number of transformer blocks."""
    feed_forward_ratio: int = Field(2, ge=1, le=16)
    """Hidden width of the feed-forward layers, as a multiple of the transformer's width."""
    segment_tiles: int = Field(1024, ge=2, le=65_536)
    """Length of the undilated segments, in tiles. Each further branch has segments 5.66 times as long."""
    drop_path: Dropout = 0.0
    """Stochastic depth: the chance of skipping a layer in training. It rises from 0 to this in the last block."""
    read_out: Literal["class-token", "mean"] = "class-token"
    """Whether the slide vector is the class token or the mean of the tiles."""

    def build(self, problem: Problem) -> Aggregator:
        return Longnet(self, problem)


class LongnetSettings(DilatedSettings):
    """LongNet: dilated attention along the tiles in raster order."""

    method: Literal["longnet"] = "longnet"


class GigapathSettings(DilatedSettings):
    """Prov-GigaPath's slide encoder, without its pretraining: LongNet with positions. Needs coordinates."""

    needs_coordinates = True

    method: Literal["gigapath"] = "gigapath"
    dropout: Dropout = 0.25
    drop_path: Dropout = 0.1


class _Block(nn.Module):
    def __init__(self, settings: DilatedSettings, drop_path: float) -> None:
        super().__init__()
        width = settings.width
        hidden = settings.width * settings.feed_forward_ratio
        self.norm = nn.LayerNorm(width)
        self.attention = DilatedAttention(width, settings.heads, gigapath_branches(settings.segment_tiles))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), Gelu(), nn.LayerNorm(hidden), nn.Linear(hidden, width)
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.drop_path = nn.Dropout(drop_path)

    def forward(self, tokens: Tensor) -> Tensor:
        return self._finish(tokens, self.attention(self.norm(tokens)))

    def update_class_token(self, token: Tensor, normed_tiles: Tensor) -> Tensor:
        return self._finish(token, self.attention.first_token(torch.cat([self.norm(token), normed_tiles])))

    def _finish(self, tokens: Tensor, read: Tensor) -> Tensor:
        attention_kept, feed_forward_kept = self.drop_path(tokens.new_ones(2))
        tokens = tokens + attention_kept * self.dropout(read)
        return tokens + feed_forward_kept * self.dropout(map_rows(self.feed_forward, tokens))


class Longnet(Aggregator):
    def __init__(self, settings: DilatedSettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.has_positions = settings.needs_coordinates
        self.by_mean = settings.read_out == "mean"
        self.embed = nn.Linear(problem.feature_width, self.width)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, self.width))
        rates = [settings.drop_path * index / max(1, settings.depth - 1) for index in range(settings.depth)]
        self.blocks = nn.ModuleList(_Block(settings, rate) for rate in rates[:-1])
        self.last_block = _Block(settings, rates[-1])
        self.norm = nn.LayerNorm(self.width)

    def encode(self, tiles: Tiles) -> Encoded:
        tokens = map_rows(self.embed, tiles.features)
        if self.has_positions:
            assert tiles.cells is not None
            tokens = tokens + sincos_positions(tiles.cells, self.width)
        tokens = torch.cat([self.class_token, tokens])
        for block in self.blocks:
            tokens = block(tokens)
        if self.by_mean:
            return Encoded(self.norm(self.last_block(tokens)[1:]))
        return Encoded(self.last_block.norm(tokens[1:]), tokens[:1])

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        if encoded.other_tokens is None:
            return Pooled(encoded.tokens.mean(0))
        return Pooled(self.norm(self.last_block.update_class_token(encoded.other_tokens, encoded.tokens)[0]))
