"""Embedding batches of tiles, on whichever runtime suits the device."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.cohorts.recipe import Execution, Identity
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.encoders.onnx_runner import ExportError, load_onnx
from napari_mvh.encoders.torch_runner import TorchRunner
from napari_mvh.encoders.weights import weights_digest
from napari_mvh.errors import EncoderError
from napari_mvh.progress import Progress, Task
from napari_mvh.slides.slide import resize

_BATCH_PIXELS_PER_CORE = 16 * 98 * 98
"""Small enough that a batch takes well under the second in which Cancel must work."""
_GPU_BATCH_PIXELS = 128 * 224 * 224
_MAX_BATCH_TILES = 256


class Runner(Protocol):
    def submit(self, tiles: Pixels) -> Callable[[], Floats]:
        """Start on tiles of the network's input size. Calling the result waits for their features."""


@dataclass(frozen=True)
class Encoder:
    identity: Identity
    execution: Execution
    runner: Runner
    batch_size: int
    notice: str = ""
    """Why `execution` is not the one that was asked for."""

    def submit(self, tiles: Pixels) -> Callable[[], Floats]:
        """A caller who submits the next batch before waiting for this one keeps the device busy."""
        side, crop = self.identity.resize_px, self.identity.crop_px
        if tiles.shape[1] != side:
            tiles = np.stack([resize(tile, side, side) for tile in tiles])
        start = (side - crop) // 2
        return self.runner.submit(np.ascontiguousarray(tiles[:, start : start + crop, start : start + crop]))

    def embed(self, tiles: Pixels) -> Floats:
        return self.submit(tiles)()


_last_loaded: dict[object, Encoder] = {}


def load_encoder(folder: Path, identity: Identity, device: torch.device, execution: Execution) -> Task[Encoder]:
    """The last encoder stays loaded for the next slide."""
    key = (folder, identity, device, execution)
    if (encoder := _last_loaded.get(key)) is None:
        _last_loaded.clear()
        yield Progress("Loading the encoder")
        encoder = _last_loaded[key] = yield from _load(folder, identity, device, execution)
    return encoder


def _load(folder: Path, identity: Identity, device: torch.device, execution: Execution) -> Task[Encoder]:
    if weights_digest(folder) != identity.revision:
        raise EncoderError(f"holds other weights than the {identity.encoder} that the model needs.", folder)
    cores, notice = torch.get_num_threads(), ""
    if device.type == "cpu":
        batch_size = max(cores, cores * _BATCH_PIXELS_PER_CORE // identity.crop_px**2)
    else:
        batch_size = max(1, _GPU_BATCH_PIXELS // identity.crop_px**2)
    batch_size = min(batch_size, _MAX_BATCH_TILES)
    if execution.runtime == "onnx":
        try:
            runner = yield from load_onnx(folder, identity, execution.precision, cores)
            return Encoder(identity, execution, runner, batch_size)
        except ExportError as error:
            execution = Execution(precision="fp32", runtime="torch")
            notice = f"ONNX Runtime could not be used ({error}), so the encoder ran in PyTorch, which is slower."
    network = TileNetwork(folder, identity)
    in_torch = TorchRunner(network, device, batch_size, half=execution.precision == "fp16")
    return Encoder(identity, execution, in_torch, batch_size, notice)
