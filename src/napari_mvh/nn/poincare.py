"""The Poincaré ball, the model of hyperbolic space that MVH-MIL uses (Eq. 8 to 10)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

_RIM_MARGIN = 4e-3
"""In float32, the distances of points nearer to the rim than this are lost to rounding."""
_TINY_NORM = 1e-7


def _norm(vectors: Tensor) -> Tensor:
    """Return each vector's length, kept above zero so that it is safe to divide by."""
    return torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp_min(_TINY_NORM)


def clip_norm(vectors: Tensor, limit: float) -> Tensor:
    """Shorten the vectors that are longer than `limit` to that length."""
    return vectors * (limit / _norm(vectors).clamp_min(limit))


@dataclass(frozen=True)
class PoincareBall:
    """Hyperbolic space of curvature −c, as the ball of radius 1/√c.

    Points and vectors are (..., width), and the leading axes broadcast. Use float32 or float64, because half precision
    cannot tell points near the rim apart.

    Args:
        curvature: The positive number c. As it nears 0, distances become twice the Euclidean ones (MVH-MIL, Eq. 10).
    """

    curvature: float = 0.1

    def project(self, points: Tensor) -> Tensor:
        """Pull points that are at or beyond the rim back to just inside it."""
        return clip_norm(points, (1 - _RIM_MARGIN) / math.sqrt(self.curvature))

    def exp0(self, vectors: Tensor) -> Tensor:
        """Map vectors of any length from the tangent space at the origin into the ball: tanh(√c‖v‖) · v / (√c‖v‖).

        This is the usual form. The paper's, above its Eq. 15, halves v first, which the layer before it absorbs.
        """
        reach = math.sqrt(self.curvature) * _norm(vectors)
        # For a long vector tanh rounds to 1, which is the rim and infinitely far away.
        return self.project(vectors * (torch.tanh(reach) / reach))

    def log0(self, points: Tensor) -> Tensor:
        """Map points back to the tangent space at the origin: artanh(√c‖y‖) · y / (√c‖y‖), the inverse of `exp0`."""
        reach = math.sqrt(self.curvature) * _norm(points)
        return points * (torch.atanh(reach.clamp_max(1 - 1e-6)) / reach)  # artanh(1) is infinite

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        """Compute the Möbius sum x ⊕ y of two points of the ball (MVH-MIL, Eq. 9).

        It is where y goes when the origin is moved to x, and in general it differs from y ⊕ x.
        """
        c = self.curvature
        xy = (x * y).sum(-1, keepdim=True)
        xx = (x * x).sum(-1, keepdim=True)
        yy = (y * y).sum(-1, keepdim=True)
        numerator = (1 + 2 * c * xy + c * yy) * x + (1 - c * xx) * y
        denominator = 1 + 2 * c * xy + c * c * xx * yy
        return numerator / denominator.clamp_min(1e-12)  # it nears 0 for opposite points by the rim

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        """Compute the hyperbolic distance (2/√c) · artanh(√c‖−x ⊕ y‖), which drops the last axis (MVH-MIL, Eq. 8).

        The paper's equation lacks the minus, without which d(x, x) is not 0. Its Eq. 14 is this distance for c = 1.
        """
        # Moving x to the origin keeps distances, and a point's distance from there is twice the length of its log₀.
        return 2 * torch.linalg.vector_norm(self.log0(self.add(-x, y)), dim=-1)
