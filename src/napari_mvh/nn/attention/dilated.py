"""LongNet's dilated attention (Ding et al., 2023)."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.nn.attention.dense import MultiHead, similarities
from napari_mvh.nn.chunks import chunks, chunks_of_rows


class Branch(NamedTuple):
    """One attention pattern: in each run of `segment` tokens, every `dilation`-th attends to the other such tokens."""

    segment: int
    dilation: int


def gigapath_branches(shortest: int) -> list[Branch]:
    """Return Prov-GigaPath's five branches. Each has longer segments and twice the dilation of the one before."""
    return [Branch(int(shortest * 2 ** (2.5 * index)), 2**index) for index in range(5)]


class DilatedAttention(MultiHead):
    """Attention that is dense between near tokens and ever sparser between distant ones.

    Groups of heads start at different offsets, and branches are weighted by the denominators of their softmaxes.
    """

    def __init__(self, width: int, heads: int, branches: Sequence[Branch]) -> None:
        super().__init__(width, heads)
        self.branches = branches
        self.inner_norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        projected = [part.flatten(0, 1) for part in self.project(tokens)]
        log_mass = tokens.new_full((self.heads * len(tokens),), -torch.inf)
        pieces = []
        for branch in self.branches:
            for rows, read, piece_mass in self._read(branch, len(tokens), projected):
                log_mass[rows] = torch.logaddexp(log_mass[rows], piece_mass)
                pieces.append((rows, read, piece_mass))
        # Weighted by their shares of the whole mass, the branches' softmaxes add up to one softmax over all their keys.
        mixed = torch.zeros_like(projected[0])
        for rows, read, piece_mass in pieces:
            mixed.index_add_(0, rows, read * (piece_mass - log_mass[rows]).exp()[:, None])
        return self.merge(mixed.unflatten(0, (self.heads, -1)))

    def first_token(self, tokens: Tensor) -> Tensor:
        """Compute only `self(tokens)[:1]`. A token counts once for each branch that connects it to the first token."""
        places = torch.arange(len(tokens), device=tokens.device)
        counts = tokens.new_zeros(self.heads, 1, len(tokens))
        for branch in self.branches:
            joined = (places < branch.segment) & (places % branch.dilation == 0)
            counts[: self._heads_per_offset(branch)] += joined
        query, keys, values = self.project(tokens, tokens[:1])
        return self.merge((similarities(query, keys) + counts.log()).softmax(2) @ values)

    def merge(self, heads: Tensor) -> Tensor:
        return self.output(self.inner_norm(heads.transpose(0, 1).flatten(1)))

    def _heads_per_offset(self, branch: Branch) -> int:
        return math.ceil(self.heads / branch.dilation)

    def _read(self, branch: Branch, count: int, projected: list[Tensor]) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Compute one branch in chunks. Yield their rows of the (heads × tokens) table, outputs and log-sum-exps."""
        device = projected[0].device
        heads = torch.arange(self.heads, device=device)[:, None]
        for segment in chunks(count, branch.segment):
            stop = min(segment.stop, count)
            places = torch.arange(segment.start, stop, branch.dilation, device=device)
            places = places + heads // self._heads_per_offset(branch)
            real = places < stop
            rows = heads * count + places.clamp_max(stop - 1)
            queries, keys, values = (functional.embedding(rows, part) for part in projected)
            # The padding is not −∞, because a head that starts beyond a short segment must still get finite gradients.
            padding = torch.where(real, 0.0, -1e30)[:, None]
            for part in chunks_of_rows(rows.shape[1], rows.numel()):
                logits = similarities(queries[:, part], keys).add_(padding)
                weights = logits.softmax(2)
                kept = real[:, part].flatten().nonzero()[:, 0]
                # A weight is exp(logit − mass), so the largest gives the log-sum-exp with no second exponential.
                mass = logits.detach().amax(2) - weights.detach().amax(2).log()
                read = (weights @ values).flatten(0, 1).index_select(0, kept)
                yield rows[:, part].flatten()[kept], read, mass.flatten()[kept]
