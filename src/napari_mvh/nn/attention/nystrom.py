"""Nyström attention (Xiong et al., 2021), linear in the number of tokens."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.nn.attention.dense import MultiHead, attend, similarities
from napari_mvh.nn.clusters import group_means

_INVERSE_STEPS = 6
_TAPS = 33


def pseudo_inverse(matrices: Tensor, steps: int) -> Tensor:
    """Approximate the inverses of matrices whose rows sum to 1, by Razavi's iteration.

    With few steps, the directions with the smallest singular values stay uninverted.
    """
    inverse = matrices.mT / matrices.sum(1).amax(1)[:, None, None]
    identity = torch.eye(matrices.shape[1], device=matrices.device)
    for _ in range(steps):
        # Z ← Z(13 − AZ(15 − AZ(7 − AZ))) / 4, with A the matrix and Z its inverse so far.
        product = matrices @ inverse
        series = torch.baddbmm(identity, product, 7 * identity - product, beta=15, alpha=-1)
        inverse = inverse @ torch.baddbmm(identity, product, series, beta=13 / 4, alpha=-1 / 4)
    return inverse


def nystrom(
    queries: Tensor, keys: Tensor, values: Tensor, landmarks: int, steps: int = _INVERSE_STEPS, rows: int | None = None
) -> Tensor:
    """Approximate the attention output of the first `rows` queries, by default of all.

    Queries attend to landmarks, and landmarks to keys, so the matrix of all pairs is never built. A landmark is the
    mean of a run of consecutive tokens.
    """
    count = keys.shape[1]
    runs = torch.arange(count, device=keys.device) * min(landmarks, count) // count
    query_marks = _run_means(queries, runs)
    key_marks = _run_means(keys, runs)
    inverse = pseudo_inverse(similarities(query_marks, key_marks).softmax(2), steps)
    return attend(queries[:, :rows], key_marks, inverse @ attend(query_marks, keys, values))


def _run_means(by_head: Tensor, runs: Tensor) -> Tensor:
    """Average (heads, tokens, width) into (heads, runs, width). `runs` numbers each token's run."""
    by_token = by_head.transpose(0, 1).flatten(1)
    return group_means(by_token, runs).unflatten(1, (len(by_head), -1)).transpose(0, 1)


class NystromAttention(MultiHead):
    """Attention through landmarks, plus a residual convolution of each head's values along the sequence."""

    def __init__(self, width: int, heads: int, landmarks: int) -> None:
        super().__init__(width, heads, bias=False)
        self.landmarks = landmarks
        self.taps = nn.Parameter((2 * torch.rand(heads, _TAPS) - 1) * _TAPS**-0.5)

    def forward(self, tokens: Tensor, rows: int | None = None) -> Tensor:
        """Compute the attention output of the first `rows` tokens, by default of all."""
        queries, keys, values = self.project(tokens)
        if len(tokens) <= self.landmarks:  # each token is a landmark, so there is nothing to approximate
            read = attend(queries[:, :rows], keys, values)
        else:
            read = nystrom(queries, keys, values, self.landmarks, rows=rows)
        return self.merge(read + self._convolve(values, read.shape[1]))

    def first_token_attention(self, tokens: Tensor) -> Tensor:
        """Return the first token's attention weight on each token, averaged over the heads.

        The weights are computed exactly, because the approximated ones can be negative.
        """
        query = self.split(self.query(tokens[:1]))
        keys = self.split(self.key(tokens))
        return similarities(query, keys).softmax(2).mean((0, 1))

    def _convolve(self, values: Tensor, rows: int) -> Tensor:
        # This multiplies blocks by a banded matrix, since a CPU convolution is set up again for each bag length.
        reach = _TAPS // 2
        blocks = math.ceil(rows / _TAPS)
        near = values[:, : rows + reach]
        padded = functional.pad(near, (0, 0, reach, blocks * _TAPS + reach - near.shape[1]))
        spans = padded.unfold(1, 2 * _TAPS - 1, _TAPS)  # (heads, blocks, width, span)
        band = functional.pad(self.taps, (_TAPS - 1, _TAPS - 1)).unfold(1, 2 * _TAPS - 1, 1).flip(1)
        return torch.einsum("hbcw,hrw->hbrc", spans, band).flatten(1, 2)[:, :rows]
