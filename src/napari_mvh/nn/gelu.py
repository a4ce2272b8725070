"""GELU for bags of any length."""

from torch import Tensor, nn
from torch.nn import functional


class Gelu(nn.Module):
    """A GELU that keeps no kernel for each length of bag.

    torch hands a contiguous input to oneDNN, which compiles and keeps a kernel for each new shape. No two bags have one
    shape, so those kernels would fill a gigabyte. A transposed view takes torch's own, as fast.
    """

    def forward(self, rows: Tensor) -> Tensor:
        return functional.gelu(rows.transpose(0, -1)).transpose(0, -1)
