"""Finds each tile's neighbours on the grid, and pools values over them."""

import torch
from torch import Tensor

_STEPS = [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]


def find_neighbours(cells: Tensor) -> Tensor:
    """Return the rows of each tile's neighbours as (tiles, 8), with −1 for a missing one. `cells` must be 0 or more."""
    stride = int(cells[:, 0].max()) + 2  # a spare column keeps the end of a row from touching the next row's start
    keys = cells[:, 1] * stride + cells[:, 0]
    ordered, order = keys.sort(stable=True)
    wanted = keys[:, None] + torch.tensor([y * stride + x for x, y in _STEPS], device=cells.device)
    places = torch.searchsorted(ordered, wanted).clamp_max(len(keys) - 1)
    return torch.where(ordered[places] == wanted, order[places], -1)


def nearby_max(values: Tensor, neighbours: Tensor, steps: int) -> Tensor:
    """Return the maximum of non-negative (tiles, channels) `values` within `steps` steps through the tissue."""
    present = (neighbours >= 0).unsqueeze(2)
    for _ in range(steps):
        values = torch.maximum(values, (values[neighbours] * present).amax(1))
    return values


def neighbour_mean(values: Tensor, neighbours: Tensor, prior: float) -> Tensor:
    """Average (tiles, channels) `values` over each tile's neighbours, with `prior` counted as one more neighbour."""
    present = (neighbours >= 0).unsqueeze(2)
    return ((values[neighbours] * present).sum(1) + prior) / (present.sum(1) + 1)
