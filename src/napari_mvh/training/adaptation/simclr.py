"""SimCLR (Chen et al. 2020): two views of a tile must be more alike than either is to the batch's other tiles."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.encoders.network import TileNetwork
from napari_mvh.training.adaptation.objective import Objective, feature_width
from napari_mvh.training.adaptation.settings import AdaptationSettings
from napari_mvh.training.adaptation.views import Views

_TEMPERATURE = 0.5


class SimClr(Objective):
    """The encoder with SimCLR's head and loss."""

    def __init__(self, network: TileNetwork, settings: AdaptationSettings) -> None:
        super().__init__(network)
        self.views = Views(len(network.mean), (0.2, 1.0), settings.stain_jitter, blur_share=0.5)
        self.head = simclr_head(feature_width(network), hidden_width=512, output_width=128)

    def forward(self, tiles: Tensor) -> Tensor:
        views = self.network.normalise(self.views(tiles.repeat(2, 1, 1, 1)))
        first, second = self.head(self.network.pooled(views)).float().chunk(2)
        return nt_xent_loss(first, second, _TEMPERATURE)


def simclr_head(width: int, hidden_width: int, output_width: int) -> nn.Sequential:
    """Build SimCLR's projection head (Chen et al. 2020, section 2.1), with batch normalisation."""
    return nn.Sequential(
        nn.Linear(width, hidden_width, bias=False),
        nn.BatchNorm1d(hidden_width),
        nn.ReLU(),
        nn.Linear(hidden_width, output_width, bias=False),
        nn.BatchNorm1d(output_width),
    )


def nt_xent_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Return the cross-entropy of picking each view's partner from all other views, by cosine similarity.

    This is equation 1 of Chen et al. 2020. Row i of `first` and of `second` are two views of tile i.
    """
    views = functional.normalize(torch.cat([first, second]), dim=1)
    itself = torch.eye(len(views), dtype=torch.bool, device=views.device)
    logits = (views @ views.T / temperature).masked_fill(itself, -torch.inf)
    partners = torch.arange(len(views), device=views.device).roll(len(first))
    return functional.cross_entropy(logits, partners)
