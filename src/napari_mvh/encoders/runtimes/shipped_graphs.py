"""ONNX graphs that ship without their weights, so that the shipped models' encoders need no export.

Such a graph reads each weight from a file beside it. The file's name is a checksum of the weight's values, by which the
weight is found in the encoder's or the adapter's file.
"""

import lzma
import re
from pathlib import Path

import xxhash
from safetensors.torch import load

from napari_mvh.encoders.runtimes.onnx_runner import ExportError
from napari_mvh.encoders.weights.checkpoints import read_weights
from napari_mvh.features.recipe import FeatureSpec

_FILE_NAME = re.compile(rb"weight-[0-9a-f]{32}")


def add_weights(shipped: Path, folder: Path, feature_spec: FeatureSpec, target: Path) -> None:
    graph = lzma.decompress(shipped.read_bytes())
    weights = weights_by_file_name(folder, feature_spec)
    for name in {name.decode() for name in _FILE_NAME.findall(graph)}:
        if name not in weights:
            raise ExportError("its weights are not those of its graph")
        target.with_name(name).write_bytes(weights[name])
    target.write_bytes(graph)


def weights_by_file_name(folder: Path, feature_spec: FeatureSpec) -> dict[str, bytes]:
    tuned = {} if feature_spec.adapter is None else load(feature_spec.adapter_content())
    contents = (weight.float().numpy().tobytes() for weight in (*read_weights(folder).values(), *tuned.values()))
    return {file_name_of(content): content for content in contents}


def file_name_of(content: bytes) -> str:
    return f"weight-{xxhash.xxh128_hexdigest(content)}"
