"""Fixed 2-D sin-cos positions, laid out as in Prov-GigaPath."""

import torch
from torch import Tensor


def sincos_positions(cells: Tensor, width: int) -> Tensor:
    """(tiles, 2) columns and rows to (tiles, width). Computed directly, so a slide can be of any size."""
    if width % 4:
        raise ValueError(f"The width must be a multiple of 4, not {width}.")
    frequencies = 10000 ** -(torch.arange(width // 4, device=cells.device) / (width // 4))
    columns, rows = (cells[:, axis, None] * frequencies for axis in (0, 1))
    return torch.cat([rows.sin(), rows.cos(), columns.sin(), columns.cos()], dim=1)
