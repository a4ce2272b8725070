"""Reading weights files without running any code in them, and loading them strictly into a network."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from napari_mvh.encoders.weights.folder import weight_files
from napari_mvh.errors import EncoderError
from napari_mvh.text import first_line


def read_weights(folder: Path) -> dict[str, Tensor]:
    """Read all of an encoder's tensors. Files are memory-mapped if possible, to avoid a second copy in memory."""
    return {name: value for file in weight_files(folder) for name, value in _read(file).items()}


def _read(file: Path) -> dict[str, Tensor]:
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        content = torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
        weights = content.get("state_dict", content)
        return {name.removeprefix("module."): value for name, value in weights.items()}
    except pickle.UnpicklingError as error:
        cause = "is damaged, or holds more than tensors. It was not opened, because that could run code."
        raise EncoderError(f"{cause} Download it again, or use a model.safetensors.", file) from error
    except (SafetensorError, RuntimeError, OSError, EOFError, ValueError, AttributeError) as error:
        raise EncoderError(f"cannot be read as weights ({first_line(error)}). Download it again.", file) from error


def fit_weights(network: nn.Module, weights: Mapping[str, Tensor], unused: tuple[str, ...] = ()) -> None:
    """Load weights into a network, or raise `ValueError` unless they fit exactly.

    A missing or an extra weight means that the architecture is another one, whose features would be silently wrong.
    """
    for name, own in network.state_dict().items():
        if name in weights and weights[name].shape != own.shape:
            raise ValueError(f"its {name} has the shape {tuple(weights[name].shape)}, not {tuple(own.shape)}")
    missing, unexpected = network.load_state_dict(weights, strict=False)
    if missing:
        raise ValueError(f"its weights lack {missing[0]}")
    computed = dict(network.named_buffers())
    extra = [name for name in unexpected if not name.startswith(unused) and name not in computed]
    if extra:
        raise ValueError(f"the architecture has no place for its {extra[0]}")
