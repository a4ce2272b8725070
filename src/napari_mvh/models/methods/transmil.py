"""TransMIL (Shao et al., 2021). It folds the sequence of tiles into a square, so their order matters but not position.

Landmarks are means of nearly equal runs of tokens, whereas the authors pad with zeros to make them equal. A bag with no
more tokens than landmarks gets exact attention. The tile score is the class token's exact last-layer attention.
"""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import TransformerSettings
from napari_mvh.nn.attention.nystrom import NystromAttention
from napari_mvh.nn.pooling import Embedding


class TransmilSettings(TransformerSettings):
    """TransMIL: two layers of Nyström attention with convolutions between them."""

    own_tile_score = "attention"
    paper_size = {"width": 512, "heads": 8, "landmarks": 256}

    method: Literal["transmil"] = "transmil"
    landmarks: int = Field(32, ge=1, le=4096)
    """Number of landmarks, which are the means of consecutive tiles through which attention is approximated."""

    def build(self, problem: Problem) -> Aggregator:
        return Transmil(self, problem)


class PyramidPositions(nn.Module):
    """PPEG: tokens laid out as a square, plus their depthwise 7 × 7, 5 × 5 and 3 × 3 convolutions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.large, self.medium, self.small = (nn.Conv2d(width, width, side, groups=width) for side in (7, 5, 3))

    def forward(self, tokens: Tensor) -> Tensor:
        side = math.isqrt(len(tokens))
        width = tokens.shape[1]
        # A sum of convolutions is one convolution with the sum of their kernels.
        layers = (self.large, self.medium, self.small)
        kernel = torch.stack([functional.pad(layer.weight, [rim] * 4) for rim, layer in enumerate(layers)]).sum(0)
        bias = torch.stack([layer.get_parameter("bias") for layer in layers]).sum(0)
        square = tokens.view(1, side, side, width).permute(0, 3, 1, 2)
        return tokens + functional.conv2d(square, kernel, bias, padding=3, groups=width).reshape(width, -1).T


class Transmil(Aggregator):
    def __init__(self, settings: TransmilSettings, problem: Problem) -> None:
        super().__init__()
        self.width = width = settings.width
        self.embed = Embedding(problem.feature_width, width, 0.0)
        self.class_token = nn.Parameter(torch.randn(1, width))
        self.first, self.last = (NystromAttention(width, settings.heads, settings.landmarks) for _ in range(2))
        self.first_norm, self.last_norm, self.norm = (nn.LayerNorm(width) for _ in range(3))
        self.positions = PyramidPositions(width)
        self.dropout = nn.Dropout(settings.dropout)

    def encode(self, tiles: Tiles) -> Encoded:
        tokens = self.embed(tiles.features)
        count = len(tiles.features)
        repeats = (math.isqrt(count - 1) + 1) ** 2 - count
        tokens = torch.cat([self.class_token, tokens, tokens[:repeats]])
        tokens = tokens + self.dropout(self.first(self.first_norm(tokens)))
        square = self.positions(tokens[1:])
        return Encoded(self.last_norm(square[:count]), torch.cat([tokens[:1], square[count:]]))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        assert encoded.other_tokens is not None
        read = self.last(self._last_input(encoded), rows=1)
        return Pooled(self.norm(encoded.other_tokens[0] + self.dropout(read[0])))

    def tile_scores(self, encoded: Encoded, pooled: Pooled, head: nn.Module) -> Tensor:
        shares = self.last.first_token_attention(self._last_input(encoded))[1 : 1 + len(encoded.tokens)]
        return functional.normalize(shares, p=1, dim=0)

    def _last_input(self, encoded: Encoded) -> Tensor:
        others = self.last_norm(encoded.other_tokens)
        return torch.cat([others[:1], encoded.tokens, others[1:]])
