"""The base class of the objectives, and the choice of which weights of an encoder are trained."""

import torch
from torch import Tensor, nn

from napari_mvh.encoders.adapters.adapter_file import Tuning
from napari_mvh.encoders.adapters.adapter_weights import insert_adapters
from napari_mvh.encoders.network import TileNetwork


class Objective(nn.Module):
    """Holds the encoder and whatever else its loss needs. All parameters that require gradients are trained."""

    def __init__(self, network: TileNetwork) -> None:
        super().__init__()
        self.network = network

    @property
    def outcome(self) -> TileNetwork:
        """The network that is kept."""
        return self.network

    def forward(self, tiles: Tensor) -> Tensor:
        """Return the loss for a batch of uint8 tiles (n, height, width, 3)."""
        raise NotImplementedError

    def after_step(self, step: int, steps: int) -> None:
        """Update what is not learned by gradient."""

    def changing(self) -> list[Tensor]:
        """List every tensor that a step can change."""
        return [*(parameter for parameter in self.parameters() if parameter.requires_grad), *self.buffers()]

    def collapse(self) -> str | None:
        """Describe any sign of a collapse that is particular to this objective."""
        return None


def open_for_tuning(network: TileNetwork, tuning: Tuning, bottleneck: int, scale: float) -> None:
    if tuning == "adapter":
        network.adapters = insert_adapters(network.backbone.blocks, bottleneck, scale)
        return
    if tuning == "scratch":
        reinitialise(network.backbone)
    network.backbone.requires_grad_(True)


@torch.no_grad()
def reinitialise(network: nn.Module) -> None:
    """Replace every weight by a fresh random one."""
    for module in network.modules():
        if hasattr(module, "reset_parameters") and not list(module.children()):
            module.reset_parameters()  # type: ignore[operator]
            continue
        for parameter in module.parameters(recurse=False):
            # Vectors are a block's layer scales; the rest are tokens and positions.
            nn.init.ones_(parameter) if parameter.ndim == 1 else nn.init.trunc_normal_(parameter, std=0.02)


def feature_width(network: TileNetwork) -> int:
    with torch.no_grad():
        return network.eval()(network.mean[None]).shape[1]
