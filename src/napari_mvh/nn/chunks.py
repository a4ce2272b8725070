"""Splits the work on a large bag into chunks, which bounds memory and allows cancelling between them."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from napari_mvh.progress import raise_if_cancelled

CHUNK_TILES = 2048
CHUNK_NUMBERS = 1 << 22


def chunks(count: int, size: int | None = None) -> Iterator[slice]:
    """Yield slices that cover `count` rows, and check for cancellation before each. The last may pass the end."""
    size = size or CHUNK_TILES
    for start in range(0, count, size):
        raise_if_cancelled()
        yield slice(start, start + size)


def chunks_of_rows(count: int, row_numbers: int) -> Iterator[slice]:
    """Yield chunks of a size that suits a computation which stores `row_numbers` numbers for each row."""
    return chunks(count, max(1, CHUNK_NUMBERS // row_numbers))


def map_rows(function: Callable[[Tensor], Tensor], rows: Tensor, *, reuse: bool = False) -> Tensor:
    """Compute `function(rows)` chunk by chunk, for a function that treats each row alone.

    With `reuse`, the result may overwrite `rows`, which saves hundreds of megabytes for a large bag.
    """
    if len(rows) <= CHUNK_TILES:
        return function(rows)
    if not reuse or torch.is_grad_enabled():
        # Use `split`, because with slicing the gradient of each slice would be as large as the whole bag.
        parts = zip(chunks(len(rows)), rows.split(CHUNK_TILES), strict=True)
        return torch.cat([function(part) for _, part in parts])
    for part in chunks(len(rows)):
        rows[part] = function(rows[part])
    return rows
