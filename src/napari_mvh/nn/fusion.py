"""MVH-MIL's three ways of joining Euclidean and hyperbolic geometry."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.nn.poincare import PoincareBall, clip_norm

_CLIP_NORM = 2.3
"""The longest vector that is mapped into the ball. Longer ones would land by the rim, where gradients vanish."""
_SCALE_MOMENTUM = 0.02


def _tangent_layer(in_width: int, width: int) -> nn.Linear:
    """Build the paper's W_H, whose outputs exp₀ maps into the ball."""
    linear = nn.Linear(in_width, width, bias=False)
    # Normalised inputs then start at a norm near 1. At the usual scale all would be clipped onto one sphere.
    if not linear.weight.is_meta:  # when a model loads, this call would spend seconds importing torch's compiler
        nn.init.normal_(linear.weight, std=1 / math.sqrt(in_width * width))
    return linear


class GeometricFusion(nn.Module):
    """A layer that joins a Euclidean and a hyperbolic embedding of each vector (MVH-MIL, Eq. 11 and 15).

    It fuses z_E = W_E h with log₀(z_H). The paper has z_H = exp₀(W_H h), but log₀ undoes exp₀, which leaves a linear
    layer in which curvature plays no part. So by default z_H = exp₀(clip(W_H h)) ⊕ exp₀(clip(b)), with a learned b.

    Args:
        in_width: The width of the vectors h.
        width: The width of both embeddings, and of the result.
        kind: `add` for the weighted addition of Eq. 15, `concatenate` for Eq. 11 and a linear layer after it.
        curvature: The ball's c.
        literal: Keep the paper's z_H, with no clipping and no b.
    """

    def __init__(
        self,
        in_width: int,
        width: int,
        kind: Literal["add", "concatenate"] = "add",
        curvature: float = 0.1,
        *,
        literal: bool = False,
    ) -> None:
        super().__init__()
        self.ball = PoincareBall(curvature)
        self.euclidean = nn.Linear(in_width, width, bias=False)
        self.hyperbolic = _tangent_layer(in_width, width)
        self.mobius_bias = None if literal else nn.Parameter(torch.zeros(width))
        self.gate = nn.Parameter(torch.zeros(())) if kind == "add" else None
        self.compress = nn.Linear(2 * width, width) if kind == "concatenate" else nn.Identity()

    def forward(self, vectors: Tensor) -> Tensor:
        """Embed (..., in_width) vectors in both geometries, and fuse the two embeddings into (..., width)."""
        flat = self.euclidean(vectors)
        # Points of the ball cannot be mixed with flat vectors, so z_H returns to the tangent space first.
        curved = self.ball.log0(self.embed(vectors))
        if self.gate is None:
            return self.compress(torch.cat([flat, curved], dim=-1))  # Eq. 11
        alpha = torch.sigmoid(self.gate)
        return torch.lerp(curved, flat, alpha)  # Eq. 15: α·z_E + (1 − α)·log₀(z_H)

    def embed(self, vectors: Tensor) -> Tensor:
        """Map (..., in_width) vectors to their (..., width) points z_H in the ball."""
        tangent = self.hyperbolic(vectors)
        if self.mobius_bias is None:
            return self.ball.exp0(tangent)
        point = self.ball.exp0(clip_norm(tangent, _CLIP_NORM))
        shift = self.ball.exp0(clip_norm(self.mobius_bias, _CLIP_NORM))
        # This is the only operation inside the ball, and so the only one that the curvature affects.
        return self.ball.project(self.ball.add(point, shift))


class ProjectionClassifier(nn.Module):
    """A classifier whose logits are minus the fused distances to each class's prototype (MVH-MIL, Eq. 12 and 13).

    The paper's projection fusion gives only a distance between two vectors. Here the second is a learned prototype,
    which goes into the ball through the same W_H.

    Args:
        in_width: The width of the vectors h, and of the prototypes.
        width: The number of the ball's dimensions.
        classes: The number of classes.
        curvature: The ball's c.
        literal: Map vectors into the ball without clipping them, as the paper does.
    """

    euclidean_scale: Tensor

    def __init__(
        self, in_width: int, width: int, classes: int, curvature: float = 0.1, *, literal: bool = False
    ) -> None:
        super().__init__()
        self.ball = PoincareBall(curvature)
        self.clipped = not literal
        self.hyperbolic = _tangent_layer(in_width, width)
        self.prototypes = nn.Parameter(torch.randn(classes, in_width))
        # The factors are learned as logarithms to keep them positive, so a more distant vector never scores higher.
        self.log_intensity = nn.Parameter(torch.zeros(()))  # γ
        self.log_sharpness = nn.Parameter(torch.zeros(()))  # κ
        self.centre = nn.Parameter(torch.ones(()))  # μ
        self.log_temperature = nn.Parameter(torch.zeros(()))
        self.register_buffer("euclidean_scale", torch.tensor(math.sqrt(2 * in_width)))  # σ_E, a running mean

    def forward(self, vectors: Tensor) -> Tensor:
        """Turn (..., in_width) vectors into (..., classes) logits, none above 0. In training, also update σ_E."""
        vectors = vectors.unsqueeze(-2)
        flat = functional.pairwise_distance(vectors, self.prototypes)  # d_E, Eq. 7
        if self.training:
            # In the paper, σ_E is the data set's scale. These vectors change in training, so it is a running mean.
            self.euclidean_scale = torch.lerp(self.euclidean_scale, flat.detach().mean(), _SCALE_MOMENTUM)
        curved = self.ball.distance(self.embed(vectors), self.embed(self.prototypes))  # d_H
        stretch = torch.sigmoid(self.log_sharpness.exp() * (flat / self.euclidean_scale - self.centre))  # Eq. 13
        fused = curved * (1 + self.log_intensity.exp() * stretch)  # Eq. 12
        return -fused / self.log_temperature.exp()

    def embed(self, vectors: Tensor) -> Tensor:
        """Map (..., in_width) vectors to their (..., width) points in the ball."""
        tangent = self.hyperbolic(vectors)
        return self.ball.exp0(clip_norm(tangent, _CLIP_NORM) if self.clipped else tangent)
