"""ONNX graphs without their weights. Those of the shipped models' encoders ship, so they need no export.

In place of each weight stands a digest of its values, by which it is found again in the encoder's or adapter's file.
"""

import lzma
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash
from safetensors.torch import load
from torch import Tensor

from napari_mvh.encoders.runtimes.onnx_runner import ExportError
from napari_mvh.encoders.weights.checkpoints import read_weights
from napari_mvh.features.recipe import Identity

if TYPE_CHECKING:
    from onnx import ModelProto

_MARK = "xxh128 "


def hollow_graph(model: "ModelProto", folder: Path, identity: Identity) -> bytes:
    """An exported graph, compressed, less the weights that `fill_graph` can put back."""
    weights = _by_digest(folder, identity)
    for tensor in model.graph.initializer:
        if (digest := _digest(tensor.raw_data)) in weights:
            tensor.doc_string = digest
            tensor.ClearField("raw_data")
    strip_notes(model)
    return lzma.compress(model.SerializeToString())


def strip_notes(model: "ModelProto") -> None:
    """The exporter notes the files and lines that each step came from."""
    parts: list[Any] = [model, model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input]
    for part in parts:
        part.ClearField("metadata_props")


def fill_graph(hollow: Path, folder: Path, identity: Identity, target: Path) -> None:
    import onnx

    model = onnx.load_from_string(lzma.decompress(hollow.read_bytes()))
    weights = _by_digest(folder, identity)
    for tensor in model.graph.initializer:
        if tensor.doc_string.startswith(_MARK):
            if tensor.doc_string not in weights:
                raise ExportError(f"its weights lack {tensor.name}")
            tensor.raw_data = _bytes_of(weights[tensor.doc_string])
    onnx.save(model, target)


def _by_digest(folder: Path, identity: Identity) -> dict[str, Tensor]:
    tuned = {} if identity.adapter is None else load(identity.adapter_content())
    return {_digest(_bytes_of(weight)): weight for weight in (*read_weights(folder).values(), *tuned.values())}


def _bytes_of(weight: Tensor) -> bytes:
    return weight.float().numpy().tobytes()


def _digest(values: bytes) -> str:
    return _MARK + xxhash.xxh128_hexdigest(values)
