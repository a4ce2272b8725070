"""Batches of views as other labs might have stained and scanned them. Views are (n, 3, side, side), from 0 to 1."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

_STAINS = functional.normalize(torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]))
"""Optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston 2001)."""
_TO_YCC = torch.tensor([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])
_FADED_SHARE = 0.12
_PIGMENTED_ONE_IN = 13
_BLOCK_PX = 8


def uniform(views: Tensor, low: float, high: float) -> Tensor:
    """A random number for each view, shaped to multiply it."""
    return low + (high - low) * torch.rand(len(views), 1, 1, 1, device=views.device)


def density(views: Tensor) -> Tensor:
    return -(views * (255 / 256) + 1 / 256).log()


def _mixed(matrices: Tensor, views: Tensor) -> Tensor:
    return (matrices @ views.flatten(2)).view_as(views)


def restained(views: Tensor, most_strength: float = 1.3) -> Tensor:
    """With other amounts and hues of each stain, and another camera's saturation and contrast."""
    strength = uniform(views, 0.1, most_strength)

    def jitter(spread: float, *shape: int) -> Tensor:
        return torch.randn(len(views), *shape, device=views.device) * spread * strength.view(-1, *[1] * len(shape))

    stains, unmixing, *_ = _constants(views.device)
    fading = torch.where(uniform(views, 0, 1) < _FADED_SHARE, uniform(views, 0.35, 0.8), 1)
    amounts = (jitter(0.22, 3, 1) + jitter(0.18, 1, 1)).exp() * fading[:, 0]
    mixing = unmixing @ (amounts * (stains + jitter(0.06, 3, 3)))
    light = (-_mixed(mixing.mT, density(views)) - jitter(0.04, 1, 1, 1) - jitter(0.02, 3, 1, 1)).exp()
    light = torch.lerp(light.mean(1, keepdim=True), light, jitter(0.25, 1, 1, 1).exp())
    light = torch.lerp(light.mean((2, 3), keepdim=True), light, jitter(0.15, 1, 1, 1).exp())
    return light.clamp(0, 1) ** jitter(0.15, 1, 1, 1).exp()


def pigmented(views: Tensor) -> Tensor:
    """Some get clumps of black or brown grains, as of carbon, a tattoo or old blood. Few real pictures have any."""
    some = views[::_PIGMENTED_ONE_IN]

    def noise(grain_px: int) -> Tensor:
        knots = torch.randn(len(some), 1, *(side // grain_px for side in some.shape[2:]), device=some.device)
        return functional.interpolate(knots, some.shape[2:], mode="bilinear")

    amounts = (noise(2) + 1.5 * noise(8) - uniform(some, 0.5, 2.5)).clamp(0, 1.5) * density(some[:, 1:2]).clamp_max(1)
    brown = uniform(some, -0.5, 0.5).clamp_min(0) * torch.arange(-1, 2, device=some.device).view(3, 1, 1)
    some *= (-uniform(some, 1, 3) * amounts * (1 + brown)).exp()
    return views


def blurred(views: Tensor, sigmas: Tensor) -> Tensor:
    offsets = torch.arange(views.shape[-1], device=views.device)
    kernels = (-(offsets[:, None] - offsets).square() / (2 * sigmas.square())).softmax(-1)
    return kernels @ views @ kernels.mT


def rescanned(views: Tensor) -> Tensor:
    """Softer or crisper, and sometimes compressed harder."""
    lot = uniform(views, 0, 1)
    sigmas = torch.where((lot < 0.08), uniform(views, 0.9, 1.7), uniform(views, 0.4, 0.9))
    softness = torch.where(lot < 0.4, 1, torch.where(lot < 0.62, uniform(views, -1.5, -0.2), 0))
    views = torch.lerp(views, blurred(views, sigmas), softness).clamp(0, 1)
    views[::3] = _compressed(views[::3])
    return views


def _compressed(views: Tensor) -> Tensor:
    """JPEG's losses at a quality from about 30 to 90: coarser steps for higher frequencies, and halved colour."""
    _, _, to_ycc, from_ycc, cosines, steps = _constants(views.device)
    planes = _mixed(to_ycc, views)
    colour = functional.interpolate(functional.avg_pool2d(planes[:, 1:], 2), scale_factor=2, mode="bilinear")
    blocks = views.shape[-1] // _BLOCK_PX
    transform = torch.block_diag(*[cosines] * blocks)
    steps = steps.repeat(blocks, blocks) * uniform(views, 0.2, 1.6)
    spectra = transform @ torch.cat([planes[:, :1], colour], 1) @ transform.T
    return _mixed(from_ycc, transform.T @ ((spectra / steps).round() * steps) @ transform).clamp(0, 1)


@cache
def _constants(device: torch.device) -> list[Tensor]:
    frequencies = torch.arange(_BLOCK_PX)
    cosines = functional.normalize(torch.cos(math.pi * frequencies[:, None] * (frequencies + 0.5) / _BLOCK_PX))
    steps = (10 + 7 * (frequencies[:, None] + frequencies)) / 255
    return [each.to(device) for each in (_STAINS, _STAINS.inverse(), _TO_YCC, _TO_YCC.inverse(), cosines, steps)]
