"""Saves the state of a training as it goes, so that an interrupted run can resume."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from napari_mvh.files import replacing
from napari_mvh.metrics.history import Epoch

_FORMAT_VERSION = 1


@dataclass
class FitState:
    networks: nn.ModuleDict
    optimiser: torch.optim.Optimizer
    history: list[Any] = field(default_factory=list)
    entry: type = Epoch
    """The dataclass of the items in `history`."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run_key: str
    """It identifies the data and the settings. A file that was saved under another key is ignored."""

    def save(self, state: FitState) -> None:
        tensors = {f"networks/{name}": value for name, value in state.networks.state_dict().items()}
        for index, moments in state.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
        metadata = self._header() | {"history": json.dumps([asdict(epoch) for epoch in state.history])}
        with replacing(self.path) as temporary:
            temporary.write_bytes(save({name: value.cpu().clone() for name, value in tensors.items()}, metadata))

    def restore(self, state: FitState) -> bool:
        """Fill `state` from the file, and return whether there was a file from this run."""
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
                if not self._header().items() <= metadata.items():
                    return False
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError):
            return False
        weights: dict[str, Tensor] = {}
        moments: dict[int, dict[str, Tensor]] = {}
        for name, value in tensors.items():
            match name.split("/"):
                case ["networks", key]:
                    weights[key] = value
                case ["optimiser", index, key]:
                    moments.setdefault(int(index), {})[key] = value
        state.networks.load_state_dict(weights)
        state.optimiser.load_state_dict(state.optimiser.state_dict() | {"state": moments})
        state.history = [state.entry(**epoch) for epoch in json.loads(metadata["history"])]
        return True

    def _header(self) -> dict[str, str]:
        return {"format_version": str(_FORMAT_VERSION), "run": self.run_key}
