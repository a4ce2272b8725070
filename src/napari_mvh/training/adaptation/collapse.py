"""Detects a collapse: an encoder that no longer tells tiles apart, which a self-supervised loss need not show."""

import torch
from torch import Tensor

from napari_mvh.encoders.network import TileNetwork

_MIN_SPREAD, _MIN_RANK = 0.02, 0.25
"""These are shares of the values before training."""


class CollapseWatch:
    def __init__(self, network: TileNetwork, tiles: Tensor) -> None:
        """`tiles` is (n, 3, side, side) from 0 to 1."""
        self._network = network
        self._tiles = tiles
        self._spread, self._rank = self._measure()

    def collapse(self) -> str | None:
        spread, rank = self._measure()
        if not spread >= _MIN_SPREAD * self._spread:
            return "all tiles get nearly the same features"
        if rank < _MIN_RANK * self._rank:
            return f"the features span {rank:.0f} directions, down from {self._rank:.0f}"
        return None

    @torch.no_grad()
    def _measure(self) -> tuple[float, float]:
        """Return the spread of the features' directions, and their effective rank (Roy and Vetterli 2007)."""
        network = self._network.eval()
        features = torch.cat([network.pooled(network.normalise(part)) for part in self._tiles.split(8)])
        if not features.isfinite().all():
            return 0.0, 0.0
        directions = torch.nn.functional.normalize(features.cpu().double())
        strengths = torch.linalg.svdvals(directions - directions.mean(0))
        return float(strengths.norm()), float(torch.special.entr(strengths / strengths.sum()).sum().exp())
