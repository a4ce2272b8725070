"""Random views of the training pictures. They are cut and varied on the device that trains, so that it never waits."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scripts.lymph_node.pictures import MPP, TILE_PX, Label, Picture
from scripts.lymph_node.variation import density, pigmented, rescanned, restained, uniform

SHARES = {
    ("pcam", False): 0.24,
    ("pcam", True): 0.29,
    ("nodes", False): 0.11,
    ("nodes", True): 0.03,
    ("other", False): 0.18,
    ("other", True): 0.09,
    ("colorectal", False): 0.035,
    ("colorectal", True): 0.025,
}
"""Of the views, by source and by whether they show tumour. Each lab gives both, or its colours would tell."""
_FAT_WEIGHT = 0.15
_MISTAKE_WEIGHT = 20
_COLLAGE_SHARE = 0.33
_SCATTERED_SHARE = 0.06
_CELL_GROUP_PX = 12
_PARTNER_SHARE = 0.03


class Views:
    def __init__(self, pictures: Sequence[Picture], device: torch.device) -> None:
        planes = [np.dstack([picture.pixels, picture.labels]).view(np.int32).ravel() for picture in pictures]
        self._pixels = torch.from_numpy(np.concatenate(planes)).to(device)
        counts = [len(picture.places) for picture in pictures]

        def by_place(values: Sequence[object]) -> Tensor:
            return torch.from_numpy(np.repeat(values, counts, axis=0)).to(device)

        self._starts = by_place(np.cumsum([0, *map(len, planes[:-1])]))
        self._sizes = by_place([picture.labels.shape[::-1] for picture in pictures])
        self.pixels_per_step = by_place([MPP / picture.mpp for picture in pictures]).float()
        """Of each place's picture, for one pixel of a view at its true size."""
        self._places = torch.from_numpy(np.concatenate([picture.places for picture in pictures])).to(device)
        labels = np.concatenate([picture.labels[*picture.places.T[::-1]] for picture in pictures])
        is_normal = np.isin(labels, [Label.LYMPHOID, Label.FIBROUS, Label.NORMAL])
        self.normal_places = torch.from_numpy(np.flatnonzero(is_normal)).to(device)
        sources, cases = (np.repeat([getattr(p, name) for p in pictures], counts) for name in ("source", "case"))
        self._groups = []
        weights = np.where(labels == Label.FAT, _FAT_WEIGHT, 1)
        for (source, is_tumour), share in SHARES.items():
            group = (sources == source) & ((labels == Label.TUMOUR) == is_tumour)
            for case in np.unique(cases[group]):  # a large piece must not drown out the other cases
                weights[group & (cases == case)] /= weights[group & (cases == case)].sum() ** 0.75
            self._groups.append((torch.from_numpy(group).to(device), share))
        self._first_weights = torch.from_numpy(weights).float().to(device)
        self._mistakes = torch.zeros_like(self._first_weights)
        self._weigh()

    def dwell_on(self, scores: Tensor) -> None:
        """Show more often those of the `normal_places` that a network scores as tumour, now or in earlier rounds."""
        self._mistakes[self.normal_places] = torch.maximum(0.6 * self._mistakes[self.normal_places], scores)
        self._weigh()

    def _weigh(self) -> None:
        weights = self._first_weights * (1 + _MISTAKE_WEIGHT * self._mistakes)
        chances = sum(
            share * group * weights / (group * weights).sum().clamp_min(1e-9) for group, share in self._groups
        )
        self._thresholds = chances.double().cumsum(0) / chances.double().sum()

    def draw(self, count: int) -> Tensor:
        """Random places."""
        lots = torch.rand(count, dtype=torch.double, device=self._pixels.device)
        return torch.searchsorted(self._thresholds, lots).clamp_max(len(self._thresholds) - 1)

    def batch(self, count: int, side: int = TILE_PX) -> tuple[Tensor, Tensor]:
        """Varied views from 0 to 1, and their pixels' labels."""
        views, labels = _collages(*self.cut(self.draw(count), side))
        return rescanned(restained(pigmented(views))), labels

    def cut(self, places: Tensor, side: int = TILE_PX, zoom: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Views around these places, turned and mirrored. With `zoom`, cells are so many times their true size.

        Half of them are turned by right angles only, and keep their picture's own pixels, which blurs nothing.
        """
        count, device = len(places), places.device

        def random(low: float, high: float) -> Tensor:
            return uniform(places, low, high).view(count)

        is_exact = (random(0, 1) < 0.5) & (zoom is None)
        steps = self.pixels_per_step[places] / (random(-0.22, 0.22).exp() if zoom is None else zoom)
        steps = torch.where(is_exact, 1, steps)
        angles = math.pi / 2 * torch.where(is_exact, random(0, 4).floor(), random(0, 4))
        across = torch.stack([angles.cos(), angles.sin()], 1) * steps[:, None]
        down = torch.stack([-across[:, 1], across[:, 0]], 1) * random(-1, 1).sign()[:, None]
        offsets = torch.arange(side, device=device) - (side - 1) / 2
        centres = self._places[places] + torch.randint(-14, 15, (count, 2), device=device) - 0.5
        points = (
            centres[..., None, None] + across[..., None, None] * offsets + down[..., None, None] * offsets[:, None]
        ) + 1e-2
        corner = points.floor()
        (x, y), (right, below) = corner.int().unbind(1), (points - corner)[:, :, None].unbind(1)
        width, height = self._sizes[places].int()[..., None, None].unbind(1)
        columns = [_mirrored(x + more, width) for more in (0, 1)]
        rows = [self._starts[places, None, None] + _mirrored(y + more, height) * width for more in (0, 1)]
        corners = [self._pixels[row + column][..., None].view(torch.uint8) for row in rows for column in columns]
        colours = [each.permute(0, 3, 1, 2)[:, :3].contiguous().float() for each in corners]
        views = torch.lerp(torch.lerp(*colours[:2], right), torch.lerp(*colours[2:], right), below) / 255
        return views, corners[0][..., 3]


def _mirrored(index: Tensor, size: Tensor) -> Tensor:
    return (size - 1 - (size - 1 - index.abs()).abs()).abs()


def _collages(views: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Few pictures show a small deposit or a border. So some views get a part of another, cut along a random curve.

    Normal tissue is joined to normal tissue too, or the seam would give tumour away. So would the stain, and the
    other view is therefore one of a like hue. A few views are mixed cell by cell instead, as lobular cancer lies in its
    stroma, and those are tumour all over.
    """
    count = len(views)
    means = density(views[..., ::4, ::4]).mean((2, 3)).clamp_min(1e-3)
    hues = means[:, ::2] / means[:, 1:2]
    is_candidate = torch.rand(count, count, device=views.device).fill_diagonal_(1) < _PARTNER_SHARE
    partners = torch.where(is_candidate, torch.cdist(hues, hues), torch.inf).argmin(1)
    is_scattered = uniform(views, 0, 1) < _SCATTERED_SHARE
    heights = torch.where(is_scattered, _hills(views, _CELL_GROUP_PX), _hills(views, 32))
    level = torch.where(uniform(views, 0, 1) < _COLLAGE_SHARE, uniform(views, -0.8, 0.8), 99)
    level = torch.where(is_scattered, uniform(views, -0.3, 0.3), level)
    cover = (torch.where(is_scattered, 6, 12) * (heights - level)).sigmoid()
    other = labels[partners]
    joined = torch.where(cover[:, 0] > 0.5, other, labels)
    for own in (labels, other):
        is_tumour = (own == Label.TUMOUR) | (own == Label.NEAR_TUMOUR) | (own == Label.BESIDE_TUMOUR)
        joined = torch.where(is_scattered[:, 0] & is_tumour, own, joined)
    return torch.lerp(views, views[partners], cover), joined


def _hills(views: Tensor, width_px: int) -> Tensor:
    """A smooth random surface for each view, with a mean of 0 and a spread of 1."""
    side = views.shape[-1]
    knots = torch.randn(len(views), 1, side // width_px, side // width_px, device=views.device)
    return functional.instance_norm(functional.interpolate(knots, size=side, mode="bicubic"))
