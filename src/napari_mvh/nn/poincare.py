"""The Poincaré ball of curvature −c, whose radius is 1/√c. Points lie along the last axis."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

_RIM_MARGIN = 4e-3
"""In float32, points nearer to the rim than this lose their distances to rounding."""
_TINY_NORM = 1e-7


def _norm(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp_min(_TINY_NORM)


def clip_norm(vectors: Tensor, limit: float) -> Tensor:
    return vectors * (limit / _norm(vectors).clamp_min(limit))


@dataclass(frozen=True)
class PoincareBall:
    curvature: float = 0.1

    def project(self, points: Tensor) -> Tensor:
        return clip_norm(points, (1 - _RIM_MARGIN) / math.sqrt(self.curvature))

    def exp0(self, vectors: Tensor) -> Tensor:
        """From the tangent space at the origin into the ball."""
        reach = math.sqrt(self.curvature) * _norm(vectors)
        return self.project(vectors * (torch.tanh(reach) / reach))

    def log0(self, points: Tensor) -> Tensor:
        """The inverse of `exp0`."""
        reach = math.sqrt(self.curvature) * _norm(points)
        return points * (torch.atanh(reach.clamp_max(1 - 1e-6)) / reach)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        """Möbius addition, x ⊕ y."""
        c = self.curvature
        xy, xx, yy = ((a * b).sum(-1, keepdim=True) for a, b in ((x, y), (x, x), (y, y)))
        numerator = (1 + 2 * c * xy + c * yy) * x + (1 - c * xx) * y
        return numerator / (1 + 2 * c * xy + c * c * xx * yy).clamp_min(1e-12)

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        """2‖log₀(−x ⊕ y)‖. The paper's Eq. 8 lacks the minus, without which d(x, x) is not 0."""
        return 2 * torch.linalg.vector_norm(self.log0(self.add(-x, y)), dim=-1)
