"""MambaMIL (Yang, Wang and Chen, 2024): SR-Mamba blocks, then attention pooling.

The scans run in plain PyTorch, one chunk at a time. The second scan order is a permutation of the tiles, whereas the
authors pad the sequence with zeros to a multiple of the stride.
"""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import Depth, PoolingSettings, Width
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.pooling import AttentionScorer, Embedding
from napari_mvh.nn.selective_scan import SelectiveScan


class MambamilSettings(PoolingSettings):
    """MambaMIL: selective scans along the tiles in two orders, then attention pooling."""

    paper_size = {"width": 512, "attention_width": 128, "depth": 2, "states": 16}

    method: Literal["mambamil"] = "mambamil"
    width: Width = 64
    depth: Depth = 1
    """Number of SR-Mamba blocks."""
    states: int = Field(4, ge=1, le=256)
    """Size of each channel's state."""
    stride: int = Field(10, ge=1)
    """The second scan steps through the tiles with this stride, then starts again one tile further on."""

    def build(self, problem: Problem) -> Aggregator:
        return Mambamil(self, problem)


class _Block(nn.Module):
    def __init__(self, width: int, states: int) -> None:
        super().__init__()
        inner = 2 * width
        self.norm = nn.LayerNorm(width)
        self.signal, self.gate = (nn.Linear(width, inner, bias=False) for _ in range(2))
        self.in_order, self.reordered = (SelectiveScan(inner, states, math.ceil(width / 16)) for _ in range(2))
        self.output = nn.Linear(inner, width, bias=False)

    def forward(self, tokens: Tensor, order: Tensor) -> Tensor:
        normed = self.norm(tokens)
        signal = map_rows(self.signal, normed)
        scanned = self.in_order(signal).index_add_(0, order, self.reordered(signal.index_select(0, order)))
        return tokens + map_rows(self.output, scanned * functional.silu(map_rows(self.gate, normed)))


class Mambamil(Aggregator):
    def __init__(self, settings: MambamilSettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.stride = settings.stride
        self.embed = Embedding(problem.feature_width, self.width, settings.dropout)
        self.blocks = nn.ModuleList(_Block(self.width, settings.states) for _ in range(settings.depth))
        self.norm = nn.LayerNorm(self.width)
        self.scorer = AttentionScorer(self.width, settings.attention_width, gated=False)

    def encode(self, tiles: Tiles) -> Encoded:
        tokens = self.embed(tiles.features)
        order = (torch.arange(len(tokens), device=tokens.device) % self.stride).argsort(stable=True)
        for block in self.blocks:
            tokens = block(tokens, order)
        return Encoded(self.norm(tokens))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        attention = self.scorer(encoded.tokens).softmax(0)
        return Pooled(attention @ encoded.tokens, attention)
