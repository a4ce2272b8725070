"""Full multi-head attention, a chunk of queries at a time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.nn.chunks import chunks, map_rows

_PAIRS_PER_CHUNK = 1 << 24
_PAIRS_PER_FUSED_CHUNK = 1 << 30
"""A GPU's fused kernel never stores the pairs, and needs thousands of queries at once to use all its cores."""


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Compute exact attention, from arguments of the shape (heads, tokens, width)."""
    pairs = _PAIRS_PER_FUSED_CHUNK if _is_fused(queries, keys, values) else _PAIRS_PER_CHUNK
    parts = [
        functional.scaled_dot_product_attention(queries[None, :, part], keys[None], values[None])[0]
        for part in chunks(queries.shape[1], max(1, pairs // keys.shape[1]))
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def _is_fused(queries: Tensor, keys: Tensor, values: Tensor) -> bool:
    arguments = torch.backends.cuda.SDPAParams(queries[None], keys[None], values[None], None, 0.0, False, False)
    return queries.is_cuda and torch.backends.cuda.can_use_efficient_attention(arguments)


def similarities(queries: Tensor, keys: Tensor) -> Tensor:
    """Compute attention logits: each query's dot product with each key, divided by the square root of the width."""
    return (queries * queries.shape[-1] ** -0.5) @ keys.mT


class MultiHead(nn.Module):
    """The query, key, value and output projections that all kinds of attention share."""

    def __init__(self, width: int, heads: int, *, inner_width: int | None = None, bias: bool = True) -> None:
        super().__init__()
        inner = inner_width or width
        if inner % heads:
            raise ValueError(f"{heads} heads do not divide a width of {inner}.")
        self.heads = heads
        self.query = nn.Linear(width, inner, bias=bias)
        self.key = nn.Linear(width, inner, bias=bias)
        self.value = nn.Linear(width, inner, bias=bias)
        self.output = nn.Linear(inner, width)

    def split(self, tokens: Tensor) -> Tensor:
        """Split (tiles, width) into (heads, tiles, width / heads)."""
        return tokens.unflatten(1, (self.heads, -1)).transpose(0, 1)

    def project(self, tokens: Tensor, queries: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Make queries from `queries`, by default `tokens`, and keys and values from `tokens`, all split by head."""
        asking = tokens if queries is None else queries
        return (
            self.split(map_rows(self.query, asking)),
            self.split(map_rows(self.key, tokens)),
            self.split(map_rows(self.value, tokens)),
        )

    def attend_within(self, tokens: Tensor, queries: Tensor, allowed: Tensor) -> Tensor:
        """Compute attention under a (queries, tokens) mask. It computes all pairs, so it suits only small inputs."""
        asking, keys, values = (part[None] for part in self.project(tokens, queries))
        return self.merge(functional.scaled_dot_product_attention(asking, keys, values, allowed)[0])

    def merge(self, heads: Tensor) -> Tensor:
        """Join (heads, tiles, width / heads) into (tiles, width), through the output layer."""
        return self.output(heads.transpose(0, 1).flatten(1))


class DenseAttention(MultiHead):
    """Multi-head attention of every tile to every tile.

    Time is quadratic in the number of tiles, but memory is linear, since queries are taken a chunk at a time.

    Args:
        width: The width of the tokens.
        heads: The number of heads.
        inner_width: The width of all heads together, by default `width`.
        bias: Whether queries, keys and values have a bias.

    Raises:
        ValueError: If `heads` does not divide the inner width.
    """

    def forward(self, tokens: Tensor, queries: Tensor | None = None) -> Tensor:
        """Compute each query's attention over all the tokens.

        Args:
            tokens: (tiles, width).
            queries: (queries, width). By default, the queries are the tokens.

        Returns:
            (queries, width), with no residual added.
        """
        return self.merge(attend(*self.project(tokens, queries)))
