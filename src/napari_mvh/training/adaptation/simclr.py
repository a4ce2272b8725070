"""SimCLR (Chen et al. 2020): two views of a tile must be more alike than either is to the batch's other tiles."""

from torch import Tensor

from napari_mvh.encoders.network import TileNetwork
from napari_mvh.training.adaptation.heads import simclr_head
from napari_mvh.training.adaptation.losses import nt_xent_loss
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

    def forward(self, tiles: Tensor, rows: Tensor) -> Tensor:
        views = self.network.normalise(self.views(tiles.repeat(2, 1, 1, 1)))
        first, second = self.head(self.network.pooled(views)).float().chunk(2)
        return nt_xent_loss(first, second, _TEMPERATURE)
