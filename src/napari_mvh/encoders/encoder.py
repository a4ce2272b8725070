"""Embedding batches of tiles, on whichever runtime suits the device."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.encoders.catalogue.lookup import find_entry
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.encoders.resizing import network_input
from napari_mvh.encoders.runtimes.onnx_runner import ExportError, load_onnx
from napari_mvh.encoders.runtimes.torch_runner import TorchRunner
from napari_mvh.encoders.weights.folder import weight_files, weights_digest
from napari_mvh.encoders.weights.remote_code import check_remote_code
from napari_mvh.errors import EncoderError
from napari_mvh.features.recipe import Execution, Identity
from napari_mvh.progress import Progress, Steps, in_background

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
        """Start embedding a batch.

        A caller who submits the next batch before waiting for this one keeps the device busy.
        """
        return self.runner.submit(network_input(tiles, self.identity))

    def embed(self, tiles: Pixels) -> Floats:
        return self.submit(tiles)()


_last_loaded: dict[object, Encoder] = {}


def load_encoder(
    folder: Path, identity: Identity, device: torch.device, execution: Execution, *, allow_remote_code: bool = False
) -> Steps[Encoder]:
    """Load an encoder. The last encoder stays loaded for the next slide."""
    # Before anything is reused, so that leave for one run does not carry over to the next.
    remote_code = check_remote_code(folder, find_entry(identity.encoder), folder, allowed=allow_remote_code)
    key = (folder, identity, device, execution)
    if (encoder := _last_loaded.get(key)) is None:
        _last_loaded.clear()
        yield Progress("Loading the encoder")
        encoder = _last_loaded[key] = yield from _load(folder, identity, device, execution, remote_code)
    return encoder


def _load(
    folder: Path, identity: Identity, device: torch.device, execution: Execution, remote_code: bool
) -> Steps[Encoder]:
    status = Progress("Loading the encoder")
    if (yield from in_background(lambda: weights_digest(folder), lambda: status)) != identity.revision:
        advice = "Give a folder with the very file that the model's features were made with."
        file = weight_files(folder)[0].name
        raise EncoderError(
            f"holds other weights, in {file}, than the {identity.encoder} that the model needs. {advice}", folder
        )
    cores = torch.get_num_threads()
    notice = ""
    if device.type == "cpu":
        batch_size = max(cores, cores * _BATCH_PIXELS_PER_CORE // identity.crop_px**2)
    else:
        batch_size = max(1, _GPU_BATCH_PIXELS // identity.crop_px**2)
    batch_size = min(batch_size, _MAX_BATCH_TILES)
    if execution.runtime == "onnx":
        try:
            runner = yield from load_onnx(folder, identity, execution.precision, cores, allow_remote_code=remote_code)
            return Encoder(identity, execution, runner, batch_size)
        except ExportError as error:
            execution = Execution(precision="fp32", runtime="torch")
            notice = f"ONNX Runtime could not be used ({error}), so the encoder ran in PyTorch, which is slower."
    network = TileNetwork(folder, identity, allow_remote_code=remote_code)
    if find_entry(identity.encoder) is None:
        _try_one_tile(network, folder, identity.crop_px)
    in_torch = TorchRunner(network, device, batch_size, half=execution.precision == "fp16")
    return Encoder(identity, execution, in_torch, batch_size, notice)


def _try_one_tile(network: TileNetwork, folder: Path, side: int) -> None:
    try:
        with torch.inference_mode():
            network(torch.zeros((1, side, side, 3), dtype=torch.uint8))
    except EncoderError:
        raise
    except Exception as error:  # an unknown model may raise anything
        cause = str(error).strip().partition("\n")[0]
        advice = "Try the tile size that it was trained on, with --tile-px."
        raise EncoderError(f"cannot embed a tile of {side} px ({cause}). {advice}", folder) from error
