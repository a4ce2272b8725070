"""Embedding batches of tiles, on whichever runtime suits the device."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import psutil
import torch

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.encoders.catalogue.lookup import find_entry
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.encoders.resizing import network_input
from napari_mvh.encoders.runtimes.exports import Export
from napari_mvh.encoders.runtimes.onnx_runner import ExportError
from napari_mvh.encoders.runtimes.switching_runner import SwitchingRunner
from napari_mvh.encoders.runtimes.torch_runner import TorchRunner
from napari_mvh.encoders.weights.folder import BARE_RESNET, weight_files, weights_digest, weights_size
from napari_mvh.encoders.weights.remote_code import check_remote_code
from napari_mvh.errors import EncoderError
from napari_mvh.features.recipe import Execution, Identity
from napari_mvh.progress import Progress, Steps, in_background

_BATCH_PIXELS_PER_CORE = 16 * 98 * 98
"""Small enough that a batch takes well under the second in which Cancel must work."""
_GPU_BATCH_PIXELS = 128 * 224 * 224
_MAX_BATCH_TILES = 256
_COPIES_WHILE_EXPORTING = 5
"""Of the weights in memory: one to work with, and those that the export makes."""


class Runner(Protocol):
    def submit(self, tiles: Pixels) -> Callable[[], Floats]:
        """Start on tiles of the network's input size. Calling the result waits for their features."""


@dataclass(frozen=True)
class Encoder:
    identity: Identity
    execution: Execution
    device: torch.device
    runner: Runner
    batch_size: int
    export_failure: ExportError | None = None

    @property
    def notice(self) -> str:
        """Why it does not run as was asked."""
        failure = self.runner.failure if isinstance(self.runner, SwitchingRunner) else self.export_failure
        if failure is None:
            return ""
        return f"ONNX Runtime could not be used ({failure}), so the encoder ran in PyTorch, which is slower."

    def submit(self, tiles: Pixels) -> Callable[[], Floats]:
        """Start embedding a batch.

        A caller who submits the next batch before waiting for this one keeps the device busy.
        """
        return self.runner.submit(network_input(tiles, self.identity))

    def embed(self, tiles: Pixels) -> Floats:
        return self.submit(tiles)()


@dataclass(frozen=True)
class Loading:
    """All that it takes to load an encoder, also in another process."""

    folder: Path
    identity: Identity
    device: torch.device
    execution: Execution
    allow_remote_code: bool = field(compare=False)

    def load(self) -> Steps[Encoder]:
        """The last encoder stays loaded for the next slide."""
        # Before anything is reused, so that leave for one run does not carry over to the next.
        entry = find_entry(self.identity.encoder)
        remote_code = check_remote_code(self.folder, entry, self.folder, allowed=self.allow_remote_code)
        if (encoder := _last_loaded.get(self)) is None:
            _last_loaded.clear()
            yield Progress("Loading the encoder")
            encoder = yield from _load(self.folder, self.identity, self.device, self.execution, remote_code)
            _last_loaded[self] = encoder
        return encoder


_last_loaded: dict[Loading, Encoder] = {}


def load_encoder(
    folder: Path, identity: Identity, device: torch.device, execution: Execution, *, allow_remote_code: bool = False
) -> Steps[Encoder]:
    return Loading(folder, identity, device, execution, allow_remote_code).load()


def settled_loading() -> Loading | None:
    """How this process's encoder was loaded. None if it has none, or has yet to export it."""
    for loading, encoder in _last_loaded.items():
        if not isinstance(encoder.runner, SwitchingRunner) or encoder.runner.is_settled:
            return loading
    return None


def finish_export() -> Steps[None]:
    """Wait for the export of the loaded encoder, if one is under way. It would end with this process."""
    for encoder in _last_loaded.values():
        if isinstance(encoder.runner, SwitchingRunner):
            yield from encoder.runner.switch()


def _load(
    folder: Path, identity: Identity, device: torch.device, execution: Execution, remote_code: bool
) -> Steps[Encoder]:
    status = Progress("Loading the encoder")
    digest = yield from in_background(lambda: weights_digest(folder), lambda: status)
    if digest != identity.revision and not (folder == BARE_RESNET and identity.adapter):
        advice = "Give a folder with the very file that the model's features were made with."
        file = weight_files(folder)[0].name
        raise EncoderError(
            f"holds other weights, in {file}, than the {identity.encoder} that the model needs. {advice}", folder
        )
    cores = torch.get_num_threads()
    if device.type == "cpu":
        batch_size = max(cores, cores * _BATCH_PIXELS_PER_CORE // identity.crop_px**2)
    else:
        batch_size = max(1, _GPU_BATCH_PIXELS // identity.crop_px**2)
    batch_size = min(batch_size, _MAX_BATCH_TILES)

    def in_torch() -> TorchRunner:
        network = TileNetwork(folder, identity, allow_remote_code=remote_code)
        if find_entry(identity.encoder) is None:
            _try_one_tile(network, folder, identity.crop_px)
        return TorchRunner(network, device, batch_size, half=execution.precision == "fp16")

    if execution.runtime != "onnx":
        return Encoder(identity, execution, device, in_torch(), batch_size)
    try:
        export = Export(folder, identity, execution.precision, cores, allow_remote_code=remote_code)
        runner: Runner | None = export.at_hand()
        if runner is None:
            # int8 gives other features than PyTorch, so it has to be waited for.
            at_once = execution.precision == "fp32" and _fits_beside_its_export(folder)
            runner = SwitchingRunner(in_torch(), export) if at_once else (yield from export.finish())
        return Encoder(identity, execution, device, runner, batch_size)
    except ExportError as error:
        fallback = Execution(precision="fp32", runtime="torch")
        return Encoder(identity, fallback, device, in_torch(), batch_size, error.with_traceback(None))


def _fits_beside_its_export(folder: Path) -> bool:
    return _COPIES_WHILE_EXPORTING * weights_size(folder) < psutil.virtual_memory().available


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
