"""Bags as an aggregator receives them: alone, or several small ones joined into a pack.

Packs speed up training, because a step on a few dozen tiles spends more time on calls than on arithmetic.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

PACK_TILES = 320
"""The most tiles in a pack. Attention within a pack costs the square of this."""


@dataclass(frozen=True)
class Tiles:
    """One bag, with its tiles in raster order."""

    features: Tensor
    """The standardised features, as (tiles, width)."""
    cells: Tensor | None
    """Each tile's column and row, counted from the tissue's corner. It is None if the bag has no coordinates."""
    evidence: Tensor
    """The tile classifier's log-odds for each class but the negative one, as (tiles, findings), with no gradient."""
    generator: torch.Generator | None = None
    """The random generator to use. Outside training it is seeded, so that a slide always gets the same answer."""

    def take(self, rows: Tensor) -> "Tiles":
        return Tiles(self.features[rows], None if self.cells is None else self.cells[rows], self.evidence[rows])


@dataclass(frozen=True)
class Pack:
    """The tiles of several bags, one bag after another."""

    bags: Sequence[Tiles]

    @cached_property
    def sizes(self) -> list[int]:
        return [len(bag.features) for bag in self.bags]

    @cached_property
    def features(self) -> Tensor:
        return torch.cat([bag.features for bag in self.bags]) if self.bags[1:] else self.bags[0].features

    @cached_property
    def evidence(self) -> Tensor:
        return torch.cat([bag.evidence for bag in self.bags])

    @cached_property
    def owners(self) -> Tensor:
        """The index of the bag that each tile belongs to."""
        return torch.repeat_interleave(torch.tensor(self.sizes, device=self.features.device))

    @cached_property
    def members(self) -> Tensor:
        """A (bags, tiles) mask of the tiles that belong to each bag."""
        return self.owners == torch.arange(len(self.bags), device=self.owners.device)[:, None]

    def attention(self, logits: Tensor) -> Tensor:
        """Take the softmax of the tiles' logits within each bag, and return it as (bags, tiles)."""
        return torch.where(self.members, logits, -torch.inf).softmax(1)


def fill_packs(sizes: Sequence[int]) -> Iterator[range]:
    """Group consecutive bags of these sizes into packs. A bag that is too large for a pack stays alone."""
    start = filled = 0
    for place, size in enumerate(sizes):
        if filled and filled + size > PACK_TILES:
            yield range(start, place)
            start, filled = place, 0
        filled += size
    if filled:
        yield range(start, len(sizes))
