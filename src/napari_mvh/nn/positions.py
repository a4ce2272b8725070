"""Fixed 2-D sin-cos positions, laid out as in Prov-GigaPath."""

import torch
from torch import Tensor


def sincos_positions(cells: Tensor, width: int) -> Tensor:
    """Encode each tile's position on the grid as sines and cosines.

    They are computed directly, and not looked up in a table, so a slide can be of any size.

    Args:
        cells: (tiles, 2), each tile's column and row.
        width: The width of the tokens to which the positions will be added.

    Returns:
        (tiles, width), in four quarters: the row's sines, its cosines, the column's sines and its cosines.

    Raises:
        ValueError: If `width` is not a multiple of 4.
    """
    if width % 4:
        raise ValueError(f"The width must be a multiple of 4, not {width}.")
    quarter = width // 4
    # Frequencies fall from one radian per tile. High ones tell neighbours apart, and low ones distant tiles.
    frequencies = 10000 ** -(torch.arange(quarter, device=cells.device) / quarter)
    columns = cells[:, 0, None] * frequencies
    rows = cells[:, 1, None] * frequencies
    return torch.cat([rows.sin(), rows.cos(), columns.sin(), columns.cos()], dim=1)
