"""GELU for bags of any length."""

from torch import Tensor, nn
from torch.nn import functional


class Gelu(nn.Module):
    """A GELU that does not cache a kernel for each bag length.

    torch passes a contiguous input to oneDNN, which compiles and caches a kernel for each new shape. Bags all differ in
    length, so that cache would grow to a gigabyte. A transposed view uses torch's own kernel, which is as fast.
    """

    def forward(self, rows: Tensor) -> Tensor:
        return functional.gelu(rows.transpose(0, -1)).transpose(0, -1)
