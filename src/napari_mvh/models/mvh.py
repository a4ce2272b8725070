"""MVH-MIL's backbone: a slide ViT whose feed-forward layers are mixtures of experts."""

import torch
from torch import Tensor, nn

from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Tiles
from napari_mvh.models.settings import MvhSettings
from napari_mvh.nn import DenseAttention, MixtureOfExperts, sincos_positions
from napari_mvh.nn.experts import Routed


class _Block(nn.Module):
    def __init__(self, settings: MvhSettings) -> None:
        super().__init__()
        width = settings.width
        self.attention_norm, self.experts_norm = nn.LayerNorm(width, eps=1e-6), nn.LayerNorm(width, eps=1e-6)
        self.attention = DenseAttention(width, settings.heads)
        self.experts = MixtureOfExperts(width, width * settings.expert_ratio, settings.experts, settings.top_k)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, tokens: Tensor, normal_context: Tensor | None = None) -> tuple[Tensor, Routed]:
        """`tokens` attend to each other and to `normal_context`, which is normalised already and is not updated."""
        normal = self.attention_norm(tokens)
        context = normal if normal_context is None else torch.cat([normal, normal_context])
        tokens = tokens + self.dropout(self.attention(context, normal))
        routed = self.experts(self.experts_norm(tokens))
        return tokens + self.dropout(routed.output), routed


class Mvh(Aggregator):
    """Read out through a class token. A bag without coordinates gets no positions."""

    def __init__(self, settings: MvhSettings, feature_width: int) -> None:
        super().__init__()
        self.width = settings.width
        self.balance_weight = settings.balance_weight
        self.embed = nn.Linear(feature_width, self.width)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, self.width))
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.depth - 1))
        self.last_block = _Block(settings)
        self.norm = nn.LayerNorm(self.width, eps=1e-6)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)

    def encode(self, tiles: Tiles) -> Encoded:
        tokens = self.embed(tiles.features)
        if tiles.cells is not None:
            tokens = tokens + sincos_positions(tiles.cells, self.width)
        tokens = torch.cat([self.class_token, tokens])
        routes, balance = [], []
        for block in self.blocks:
            tokens, routed = block(tokens)
            routes.append(routed.choices[1:, 0])
            balance.append(routed.balance_loss)
        losses = {"balance": self.balance_weight * torch.stack(balance).mean()}
        return Encoded(self.last_block.attention_norm(tokens[1:]), tokens[:1], routes, losses)

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        assert encoded.class_token is not None
        # Nothing reads the tiles after the last block, so only the class token passes through it.
        token, _ = self.last_block(encoded.class_token, encoded.tokens)
        return Pooled(self.norm(token[0]))
