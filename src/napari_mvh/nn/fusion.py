"""MVH-MIL's three ways of joining Euclidean and hyperbolic geometry."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.nn.poincare import PoincareBall, clip_norm

_CLIP_NORM = 2.3


def _towards_ball(in_width: int, width: int) -> nn.Linear:
    linear = nn.Linear(in_width, width, bias=False)
    # Normalised inputs then start at a norm near 1. At the usual scale all would be clipped onto one sphere.
    if not linear.weight.is_meta:  # there, while a model loads, this call would import torch's compiler for seconds
        nn.init.normal_(linear.weight, std=1 / math.sqrt(in_width * width))
    return linear


class GeometricFusion(nn.Module):
    """Weighted addition (Eq. 15) or concatenation (Eq. 11) of z_E = W_E h and log₀(z_H).

    The paper has z_H = exp₀(W_H h). log₀ undoes that, which leaves a linear layer; `literal` keeps this form.
    Otherwise z_H = exp₀(clip(W_H h)) ⊕ exp₀(clip(b)), with a learned b, which is not linear and depends on curvature.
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
        self.hyperbolic = _towards_ball(in_width, width)
        self.mobius_bias = None if literal else nn.Parameter(torch.zeros(width))
        self.gate = nn.Parameter(torch.zeros(())) if kind == "add" else None
        self.compress = nn.Linear(2 * width, width) if kind == "concatenate" else nn.Identity()

    def forward(self, vectors: Tensor) -> Tensor:
        flat, tangent = self.euclidean(vectors), self.hyperbolic(vectors)
        if self.mobius_bias is None:
            point = self.ball.exp0(tangent)
        else:
            point, shift = (self.ball.exp0(clip_norm(v, _CLIP_NORM)) for v in (tangent, self.mobius_bias))
            point = self.ball.project(self.ball.add(point, shift))
        curved = self.ball.log0(point)
        if self.gate is None:
            return self.compress(torch.cat([flat, curved], dim=-1))
        return torch.lerp(curved, flat, torch.sigmoid(self.gate))


class ProjectionClassifier(nn.Module):
    """The projection fusion (Eq. 12) as a classifier: a logit is minus the fused distance to a class's prototype."""

    euclidean_scale: Tensor

    def __init__(
        self, in_width: int, width: int, classes: int, curvature: float = 0.1, *, literal: bool = False
    ) -> None:
        super().__init__()
        self.ball = PoincareBall(curvature)
        self.clipped = not literal
        self.hyperbolic = _towards_ball(in_width, width)
        self.prototypes = nn.Parameter(torch.randn(classes, in_width))
        self.log_intensity = nn.Parameter(torch.zeros(()))  # γ
        self.log_sharpness = nn.Parameter(torch.zeros(()))  # κ
        self.centre = nn.Parameter(torch.ones(()))  # μ
        self.log_temperature = nn.Parameter(torch.zeros(()))
        self.register_buffer("euclidean_scale", torch.tensor(math.sqrt(2 * in_width)))  # σ_E, a running mean

    def forward(self, vectors: Tensor) -> Tensor:
        vectors = vectors.unsqueeze(-2)
        flat = functional.pairwise_distance(vectors, self.prototypes)
        if self.training:
            self.euclidean_scale = torch.lerp(self.euclidean_scale, flat.detach().mean(), 0.02)
        curved = self.ball.distance(self._embed(vectors), self._embed(self.prototypes))
        stretch = torch.sigmoid(self.log_sharpness.exp() * (flat / self.euclidean_scale - self.centre))
        return -curved * (1 + self.log_intensity.exp() * stretch) / self.log_temperature.exp()

    def _embed(self, vectors: Tensor) -> Tensor:
        tangent = self.hyperbolic(vectors)
        return self.ball.exp0(clip_norm(tangent, _CLIP_NORM) if self.clipped else tangent)
