"""Makes random views of tiles. Tissue has no orientation and its colours depend on the lab, so the views vary both."""

from dataclasses import dataclass

import numpy as np
import torch
from skimage.color import hed_from_rgb, rgb_from_hed
from torch import Tensor
from torchvision.transforms import v2

_TO_STAINS, _TO_COLOURS = (torch.from_numpy(matrix.astype(np.float32)) for matrix in (hed_from_rgb, rgb_from_hed))


@dataclass(frozen=True)
class Views:
    side_px: int
    area: tuple[float, float]
    """The least and the greatest share of the tile that a view shows."""
    stain_jitter: float
    blur_share: float = 0.0

    def __call__(self, tiles: Tensor) -> Tensor:
        """Make one view of each tile, using torch's random generator.

        The tiles are uint8 (n, height, width, 3), and the views are (n, 3, side, side) between 0 and 1.
        """
        crop = v2.RandomResizedCrop(self.side_px, self.area, (0.9, 1.1), v2.InterpolationMode.BICUBIC)
        blur = v2.RandomApply([v2.GaussianBlur(5, (0.1, 1.2))], self.blur_share)
        views = torch.stack([blur(_turned(crop(tile))) for tile in tiles.permute(0, 3, 1, 2)]) / 255
        return restain(views, self.stain_jitter) if self.stain_jitter else views


def _turned(view: Tensor) -> Tensor:
    symmetry = int(torch.randint(8, ()))
    return (view.flip(2) if symmetry >= 4 else view).rot90(symmetry % 4, (1, 2))


def restain(views: Tensor, strength: float) -> Tensor:
    """Scale each stain's density (Tellez et al. 2018), then vary what scanners do: tint, contrast and saturation."""

    def noise(spread: float, channels: int) -> Tensor:
        return torch.empty(len(views), 1, 1, channels, device=views.device).uniform_(-1, 1) * spread * strength

    density = -(views.permute(0, 2, 3, 1) + 1 / 255).log()
    stains = density @ _TO_STAINS.to(views.device) * (noise(0.25, 1) + noise(0.25, 3)).exp()
    colours = (-(stains @ _TO_COLOURS.to(views.device)) * noise(0.1, 3).exp()).exp() - 1 / 255
    grey = colours.mean(3, keepdim=True)
    mean = colours.mean((1, 2), keepdim=True)
    colours = colours + (colours - grey) * noise(0.3, 1) + (colours - mean) * noise(0.25, 1) + noise(0.03, 3)
    return colours.clamp(0, 1).permute(0, 3, 1, 2)
