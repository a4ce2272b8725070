"""Estimating how large a slide's cells look at its stated pixel size, which reveals a wrong pixel size."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.slides.readers.source import Box
from napari_mvh.slides.slide import Slide

WEIGHTS = Path(__file__).parents[1] / "bundled" / "cell-size.safetensors"
MPP = 0.972
_SIDE_PX = 96
_SAMPLED_PLACES = 32
_FEWEST_PLACES = 4
_COARSEST_MPP = 2.2
"""With coarser pixels than this, nuclei merge and cannot be measured."""
_NOISE = 0.45
_LAYERS = ((2, 24, 4, 2), (24, 40, 3, 2), (40, 56, 3, 2), (56, 56, 3, 1))
"""Each convolution's channels in and out, its kernel and its stride."""


class CellSizeNetwork(nn.Module):
    """A small network that was trained to tell by how much a picture of tissue has been enlarged or shrunk."""

    def __init__(self) -> None:
        super().__init__()
        steps = (step for layer in _LAYERS for step in (nn.Conv2d(*layer), nn.BatchNorm2d(layer[1]), nn.ReLU()))
        self.layers = nn.Sequential(*steps, nn.Conv2d(_LAYERS[-1][1], 1, 1))

    def forward(self, views: Tensor) -> Tensor:
        """Return the logarithm of each view's enlargement. `views` is (n, 3, height, width), from 0 to 1."""
        densities = nn.functional.instance_norm(-(views[:, :2] + 0.02).log(), eps=1e-3)
        # Noise hides compression artefacts, whose size depends on the scan's pixels and not on its cells.
        noise = torch.randn(densities.shape, generator=None if self.training else torch.Generator().manual_seed(0))
        return self.layers(densities + _NOISE * noise).mean((1, 2, 3))


def sample_views(slide: Slide, centres: Floats) -> Pixels | None:
    """Read the cells around a sample of `centres`. Return None if there are too few, or the slide is too coarse."""
    pixel_um = np.array(slide.require_pixel_size())
    if len(centres) < _FEWEST_PLACES or pixel_um.max() > _COARSEST_MPP:
        return None
    size = np.rint(_SIDE_PX * MPP / pixel_um).astype(int)
    sample = centres[np.unique(np.linspace(0, len(centres) - 1, _SAMPLED_PLACES).astype(int))]
    corners = (sample - size / 2).clip(0).astype(int)
    return np.stack([slide.read(Box(*corner, *size.tolist()), _SIDE_PX, _SIDE_PX) for corner in corners.tolist()])


def measure_cell_size(views: Pixels) -> float:
    """Measure the cells in the pictures from `sample_views`, as a multiple of their usual size."""
    with torch.inference_mode(), torch.autocast("cpu", enabled=False):
        return round(float(_network()(torch.from_numpy(views).permute(0, 3, 1, 2) / 255).median().exp()), 3)


@cache
def _network() -> CellSizeNetwork:
    with torch.device("meta"):  # Initialising real weights would use up the caller's random numbers.
        network = CellSizeNetwork()
    network.load_state_dict(load_file(WEIGHTS), assign=True)
    return network.eval()
