"""What every method provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn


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
class Encoded:
    tokens: Tensor
    """One row for each tile. Grad-CAM looks here, so any LayerNorm comes first: its gradient ignores the token."""
    class_token: Tensor | None = None
    routes: list[Tensor] = field(default_factory=list)
    """Each tile's first-choice expert, in each block whose routing affects the verdict."""
    losses: dict[str, Tensor] = field(default_factory=dict)
    """Extra losses by name, already weighted."""


@dataclass(frozen=True)
class Pooled:
    vector: Tensor
    attention: Tensor | None = None
    """Each tile's share of the pooling. It tells what was looked at, not what is tumour."""


class Aggregator(nn.Module, ABC):
    """Turns a bag into one vector of `width` numbers, in two steps so that Grad-CAM can sit between them."""

    width: int

    @abstractmethod
    def encode(self, tiles: Tiles) -> Encoded: ...

    @abstractmethod
    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled: ...
