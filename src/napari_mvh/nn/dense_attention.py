"""Full multi-head attention, a chunk of queries at a time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.nn.chunks import chunks

_PAIRS_PER_CHUNK = 1 << 24


class MultiHead(nn.Module):
    """The projections that every form of attention has."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"{heads} heads do not divide a width of {width}.")
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def split(self, tokens: Tensor) -> Tensor:
        """(tiles, width) to (heads, tiles, width / heads)."""
        return tokens.unflatten(1, (self.heads, -1)).transpose(0, 1)

    def merge(self, heads: Tensor) -> Tensor:
        return self.output(heads.transpose(0, 1).flatten(1))


class DenseAttention(MultiHead):
    """Time is quadratic in the number of tiles, but memory is linear."""

    def forward(self, tokens: Tensor, queries: Tensor | None = None) -> Tensor:
        """What each of `queries`, by default every token, reads from all `tokens`."""
        asked = self.split(self.query(tokens if queries is None else queries))[None]
        keys, values = self.split(self.key(tokens))[None], self.split(self.value(tokens))[None]
        parts = [
            functional.scaled_dot_product_attention(asked[:, :, part], keys, values)[0]
            for part in chunks(asked.shape[2], max(1, _PAIRS_PER_CHUNK // len(tokens)))
        ]
        return self.merge(torch.cat(parts, dim=1))
