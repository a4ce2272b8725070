"""LongNet (Ding et al., 2023) over tiles, and Prov-GigaPath's slide encoder (Xu et al., 2024), which adds positions.

Neither is pretrained, as in MVH-MIL's comparison. Positions count from the tissue's corner, and only the last block is
read out. In it only the class token is updated, and its gradient also passes through the weights of the branches.
"""

import torch
from torch import Tensor, nn

from napari_mvh.models.baselines.settings import DilatedSettings
from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Sizes, Tiles
from napari_mvh.nn import sincos_positions
from napari_mvh.nn.attention.dilated import DilatedAttention, gigapath_branches
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.gelu import Gelu


class _Block(nn.Module):
    def __init__(self, settings: DilatedSettings, drop_path: float) -> None:
        super().__init__()
        width, hidden = settings.width, settings.width * settings.feed_forward_ratio
        self.norm = nn.LayerNorm(width)
        self.attention = DilatedAttention(width, settings.heads, gigapath_branches(settings.segment_tiles))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), Gelu(), nn.LayerNorm(hidden), nn.Linear(hidden, width)
        )
        self.dropout, self.drop_path = nn.Dropout(settings.dropout), nn.Dropout(drop_path)

    def forward(self, tokens: Tensor) -> Tensor:
        return self._finish(tokens, self.attention(self.norm(tokens)))

    def update_class_token(self, token: Tensor, normal_tiles: Tensor) -> Tensor:
        return self._finish(token, self.attention.first_token(torch.cat([self.norm(token), normal_tiles])))

    def _finish(self, tokens: Tensor, read: Tensor) -> Tensor:
        attention_kept, feed_forward_kept = self.drop_path(tokens.new_ones(2))
        tokens = tokens + attention_kept * self.dropout(read)
        return tokens + feed_forward_kept * self.dropout(map_rows(self.feed_forward, tokens))


class Longnet(Aggregator):
    def __init__(self, settings: DilatedSettings, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.has_positions = settings.width, settings.needs_coordinates
        self.by_mean = settings.read_out == "mean"
        self.embed = nn.Linear(sizes.feature_width, self.width)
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
