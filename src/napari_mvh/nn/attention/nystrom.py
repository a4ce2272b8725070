"""Nyström attention (Xiong et al., 2021), linear in the number of tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.nn.attention.dense import MultiHead, attend, similarities
from napari_mvh.nn.clusters import group_means

_INVERSE_STEPS = 6
_TAPS = 33


def pseudo_inverse(matrices: Tensor, steps: int) -> Tensor:
    """Razavi's iteration, for matrices whose rows are shares. Few steps leave the weakest directions uninverted."""
    inverse = matrices.mT / matrices.sum(1).amax(1)[:, None, None]
    identity = torch.eye(matrices.shape[1], device=matrices.device)
    for _ in range(steps):
        product = matrices @ inverse
        series = torch.baddbmm(identity, product, 7 * identity - product, beta=15, alpha=-1)
        inverse = inverse @ torch.baddbmm(identity, product, series, beta=13 / 4, alpha=-1 / 4)
    return inverse


def nystrom(
    queries: Tensor, keys: Tensor, values: Tensor, landmarks: int, steps: int = _INVERSE_STEPS, rows: int | None = None
) -> Tensor:
    """What the first `rows` queries, by default all, read. A landmark is the mean of a run of tokens."""
    heads, count, _ = keys.shape
    runs = torch.arange(count, device=keys.device) * min(landmarks, count) // count
    query_marks, key_marks = (
        group_means(part.transpose(0, 1).flatten(1), runs).unflatten(1, (heads, -1)).transpose(0, 1)
        for part in (queries, keys)
    )
    inverse = pseudo_inverse(similarities(query_marks, key_marks).softmax(2), steps)
    return attend(queries[:, :rows], key_marks, inverse @ attend(query_marks, keys, values))


class NystromAttention(MultiHead):
    """With a convolution of each head's values along the sequence as a bypass."""

    def __init__(self, width: int, heads: int, landmarks: int) -> None:
        super().__init__(width, heads, bias=False)
        self.landmarks = landmarks
        self.taps = nn.Parameter((2 * torch.rand(heads, _TAPS) - 1) * _TAPS**-0.5)

    def forward(self, tokens: Tensor, rows: int | None = None) -> Tensor:
        """What the first `rows` tokens, by default all, read."""
        queries, keys, values = self.project(tokens)
        if len(tokens) <= self.landmarks:  # each token is a landmark, so there is nothing to approximate
            read = attend(queries[:, :rows], keys, values)
        else:
            read = nystrom(queries, keys, values, self.landmarks, rows=rows)
        return self.merge(read + self._convolve(values, read.shape[1]))

    def first_token_attention(self, tokens: Tensor) -> Tensor:
        """Exact shares, averaged over heads. The approximated ones can be negative."""
        return similarities(self.split(self.query(tokens[:1])), self.split(self.key(tokens))).softmax(2).mean((0, 1))

    def _convolve(self, values: Tensor, rows: int) -> Tensor:
        # Blocks times a banded matrix: on a CPU, a convolution would be set up anew for each length of bag.
        reach, blocks = _TAPS // 2, -(-rows // _TAPS)
        near = values[:, : rows + reach]
        padded = functional.pad(near, (0, 0, reach, blocks * _TAPS + reach - near.shape[1]))
        windows = padded.unfold(1, 2 * _TAPS - 1, _TAPS)  # (heads, blocks, width, window)
        band = functional.pad(self.taps, (_TAPS - 1, _TAPS - 1)).unfold(1, 2 * _TAPS - 1, 1).flip(1)
        return torch.einsum("hbcw,hrw->hbrc", windows, band).flatten(1, 2)[:, :rows]
