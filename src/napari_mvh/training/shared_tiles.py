"""Fits one self-trained tile classifier for all the methods of a fold, since it does not depend on the method."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from napari_mvh.files import digest_of, replacing
from napari_mvh.models.methods.pooling import MeanSettings
from napari_mvh.models.network import SlideNetwork
from napari_mvh.progress import Steps
from napari_mvh.training.fitting import Fit


@dataclass(frozen=True)
class SharedTiles:
    network: SlideNetwork
    """Only its feature scales, tile classifier and votes are fitted."""
    seconds: float

    @property
    def weights(self) -> dict[str, Tensor]:
        state = self.network.state_dict()
        return {name: value for name, value in state.items() if not name.startswith(("aggregator.", "head."))}


def shared_tiles(fit: Fit, folder: Path, fold_key: str) -> Steps[SharedTiles]:
    """Return the tile classifier that `fit` would fit, or the default one if its method trains another kind.

    It is cached in `folder`. `fold_key` identifies the slides.
    """
    method = MeanSettings()
    if fit.method.tile_training == "self-training":
        method = MeanSettings(tile_hidden=fit.method.tile_hidden, tile_context=fit.method.tile_context)
    key = (fold_key, method.tile_hidden, method.tile_context, fit.settings.tile_steps, fit.settings.seed)
    path = folder / f"tiles-{digest_of(*key)}.safetensors"
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:  # A damaged file is fitted again.
        with torch.device("meta"):
            network = SlideNetwork(method, fit.problem)
        network.load_state_dict({name: file.get_tensor(name).clone() for name in file.keys()}, assign=True)  # noqa: SIM118
        return SharedTiles(network.to(fit.device).eval(), float(file.metadata()["seconds"]))
    start = time.perf_counter()
    network = yield from replace(fit, method=method).fit_tile_classifier()
    seconds = time.perf_counter() - start
    with replacing(path) as temporary:
        weights = {name: value.cpu().clone() for name, value in network.state_dict().items()}
        temporary.write_bytes(save(weights, {"seconds": str(seconds)}))
    return SharedTiles(network.eval(), seconds)
