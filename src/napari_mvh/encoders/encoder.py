"""Embedding batches of tiles."""

import functools
from pathlib import Path

import numpy as np
import torch

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.cohorts.recipe import Identity
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.encoders.weights import weights_digest
from napari_mvh.errors import EncoderError
from napari_mvh.slides.slide import resize

_CPU_BATCH_PIXELS = 32 * 98 * 98
"""Small enough that a batch takes well under the second in which Cancel must work."""
_GPU_BATCH_PIXELS = 128 * 224 * 224


class Encoder:
    def __init__(self, folder: Path, identity: Identity, device: torch.device) -> None:
        if weights_digest(folder) != identity.revision:
            raise EncoderError(f"holds other weights than the {identity.encoder} that the model needs.", folder)
        self.identity = identity
        self.device = device
        self.batch_size = max(
            1, (_CPU_BATCH_PIXELS if device.type == "cpu" else _GPU_BATCH_PIXELS) // identity.crop_px**2
        )
        self._network = TileNetwork(folder, identity).to(device)

    def embed(self, tiles: Pixels) -> Floats:
        with torch.inference_mode():
            return self._network(torch.from_numpy(self._fit(tiles)).to(self.device)).float().cpu().numpy()

    def _fit(self, tiles: Pixels) -> Pixels:
        side, crop = self.identity.resize_px, self.identity.crop_px
        if tiles.shape[1] != side:
            tiles = np.stack([resize(tile, side, side) for tile in tiles])
        start = (side - crop) // 2
        return np.ascontiguousarray(tiles[:, start : start + crop, start : start + crop])


@functools.lru_cache(maxsize=1)
def load_encoder(folder: Path, identity: Identity, device: torch.device) -> Encoder:
    """The last encoder stays loaded for the next slide."""
    return Encoder(folder, identity, device)
