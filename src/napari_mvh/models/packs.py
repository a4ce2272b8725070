"""Several small bags as one, since a step on a few dozen tiles costs far more in calls than in arithmetic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

PACK_TILES = 320
"""Attention within a pack takes the square of this."""


@dataclass(frozen=True)
class Tiles:
    """One bag in raster order, as an aggregator receives it."""

    features: Tensor
    """(tiles, width), standardised."""
    cells: Tensor | None
    """(tiles, 2) columns and rows from the tissue's corner, where the bag has coordinates."""
    evidence: Tensor
    """(tiles, classes other than the negative one): the tile classifier's log-odds. It carries no gradient."""
    generator: torch.Generator | None = None
    """The source of any randomness. Seeded outside training, so that a slide always gets the same answer."""

    def take(self, rows: Tensor) -> "Tiles":
        return Tiles(self.features[rows], None if self.cells is None else self.cells[rows], self.evidence[rows])


@dataclass(frozen=True)
class Pack:
    """The bags' tiles, one bag after another."""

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
        """Each tile's bag."""
        return torch.repeat_interleave(torch.tensor(self.sizes, device=self.features.device))

    @cached_property
    def members(self) -> Tensor:
        """(bags, tiles): whether the tile is the bag's."""
        return self.owners == torch.arange(len(self.bags), device=self.owners.device)[:, None]

    def attention(self, logits: Tensor) -> Tensor:
        """(bags, tiles): the softmax of the tiles' logits within each bag."""
        return torch.where(self.members, logits, -torch.inf).softmax(1)


def fill_packs(sizes: Sequence[int]) -> Iterator[range]:
    """Divide bags of these sizes, in their order, into runs that fit a pack. A large bag is a run of its own."""
    start = filled = 0
    for place, size in enumerate(sizes):
        if filled and filled + size > PACK_TILES:
            yield range(start, place)
            start, filled = place, 0
        filled += size
    if filled:
        yield range(start, len(sizes))
