"""KAT (Zheng et al., 2022): tiles and anchors attend to each other, and the class token reads the anchors.

Unlike in the paper, anchors are the centres of a seeded k-means of the tile positions, not the nearest tiles, and a
training step finds them in its own sample of tiles. There is no contrastive loss (KAT-KCL). Updates that cannot affect
the output are skipped: those of the tiles in the last two blocks, and of the anchors in the last.
"""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import TransformerSettings, Width
from napari_mvh.nn.attention.dense import MultiHead, attend, similarities
from napari_mvh.nn.chunks import chunks_of_rows, map_rows
from napari_mvh.nn.clusters import k_means
from napari_mvh.nn.experts import feed_forward
from napari_mvh.progress import raise_if_cancelled

_LOWEST_EXPONENT = -40.0
"""The exponential of this is practically 0. Lower exponents would underflow, which is many times slower."""


class KatSettings(TransformerSettings):
    """KAT: tiles exchange information with anchors spread over the tissue. Needs coordinates."""

    needs_coordinates = True
    paper_size = {"width": 256, "depth": 4, "heads": 8, "attention_width": 512}

    method: Literal["kat"] = "kat"
    depth: int = Field(3, ge=2, le=48)
    """Number of transformer blocks."""
    attention_width: Width = 64
    """Width of all attention heads together, rounded up to a multiple of their number."""
    tiles_per_anchor: int = Field(144, ge=4)
    """Number of tiles per anchor. It is also the variance of the first block's Gaussian kernel, in tiles squared."""

    def build(self, problem: Problem) -> Aggregator:
        return Kat(self, problem)


class KernelAttention(MultiHead):
    """Attention between tokens that have positions.

    After the softmax, each weight is multiplied by a Gaussian of the distance between the two positions.
    """

    def __init__(self, width: int, heads: int, inner_width: int, variance: float) -> None:
        super().__init__(width, heads, inner_width=inner_width, bias=False)
        self.variance = variance

    def forward(self, readers: Tensor, reader_places: Tensor, sources: Tensor, source_places: Tensor) -> Tensor:
        queries, keys, values = (part.contiguous() for part in self.project(sources, readers))

        def read(part: slice) -> Tensor:
            raise_if_cancelled()  # Grad-CAM's backward pass reruns this function, outside the loop below
            across, down = (reader_places[part, axis, None] - source_places[:, axis] for axis in (0, 1))
            nearness = ((across**2 + down**2) / (-2 * self.variance)).clamp_min_(_LOWEST_EXPONENT).exp_()
            return (similarities(queries[:, part], keys).softmax(2) * nearness) @ values

        # Checkpointing avoids storing every chunk's weights for the gradient, which would take quadratic memory.
        parts = [
            checkpoint(read, part, use_reentrant=False) if part.start and torch.is_grad_enabled() else read(part)
            for part in chunks_of_rows(len(readers), len(sources))
        ]
        return self.merge(torch.cat(parts, dim=1))


class _Block(nn.Module):
    def __init__(self, settings: KatSettings, index: int) -> None:
        super().__init__()
        width = settings.width
        heads = settings.heads
        inner = heads * math.ceil(settings.attention_width / heads)
        self.norm = nn.LayerNorm(width)
        self.attention = KernelAttention(width, heads, inner, settings.tiles_per_anchor * 2**index)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), feed_forward(width, 2 * width))
        self.dropout = nn.Dropout(settings.dropout)

    def update(self, tokens: Tensor, read: Tensor) -> Tensor:
        tokens = tokens + self.dropout(read)
        return tokens + self.dropout(map_rows(self.feed_forward, tokens))

    def class_token_reads(self, normed: Tensor) -> Tensor:
        return self.attention.merge(attend(*self.attention.project(normed[1:], normed[:1])))

    def update_summaries(self, summaries: Tensor, anchors: Tensor, normed_tiles: Tensor, cells: Tensor) -> Tensor:
        """Update the summaries, which are the class token followed by the anchors' tokens, from the tiles."""
        normed = self.norm(summaries)
        read = self.attention(normed[1:], anchors, normed_tiles, cells)
        return self.update(summaries, torch.cat([self.class_token_reads(normed), read]))

    def forward(self, summaries: Tensor, anchors: Tensor, tokens: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(tokens)
        tokens = self.update(tokens, self.attention(normed, cells, self.norm(summaries[1:]), anchors))
        return self.update_summaries(summaries, anchors, normed, cells), tokens


class Kat(Aggregator):
    def __init__(self, settings: KatSettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.tiles_per_anchor = settings.tiles_per_anchor
        self.embed = nn.Linear(problem.feature_width, self.width)
        self.class_token, self.anchor_token = (nn.Parameter(0.02 * torch.randn(1, self.width)) for _ in range(2))
        self.blocks = nn.ModuleList(_Block(settings, index) for index in range(settings.depth - 2))
        self.gathering_block, self.last_block = (_Block(settings, settings.depth - back) for back in (2, 1))
        self.norm = nn.LayerNorm(self.width)

    def encode(self, tiles: Tiles) -> Encoded:
        assert tiles.cells is not None
        tokens = map_rows(self.embed, tiles.features)
        # This runs on the CPU, so that ties on the regular grid break the same way on every device.
        anchors = k_means(tiles.cells.cpu().double(), math.ceil(len(tokens) / self.tiles_per_anchor))[0].to(tokens)
        summaries = torch.cat([self.class_token, self.anchor_token.expand(len(anchors), -1)])
        for block in self.blocks:
            summaries, tokens = block(summaries, anchors, tokens, tiles.cells)
        return Encoded(self.gathering_block.norm(tokens), summaries, grouping=anchors)

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        assert encoded.other_tokens is not None and encoded.grouping is not None and tiles.cells is not None
        summaries = self.gathering_block.update_summaries(
            encoded.other_tokens, encoded.grouping, encoded.tokens, tiles.cells
        )
        read = self.last_block.class_token_reads(self.last_block.norm(summaries))
        return Pooled(self.norm(self.last_block.update(summaries[:1], read)[0]))
