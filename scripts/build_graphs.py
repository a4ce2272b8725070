"""Rebuild the ONNX graphs of the shipped models' encoders, which ship without their weights."""

import lzma
from pathlib import Path

import onnx
from onnx_ir.passes.common import NameFixPass
from onnxscript import optimizer

from napari_mvh.encoders.adapters.adapter_file import source_of
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.encoders.runtimes.exports import Export
from napari_mvh.encoders.runtimes.onnx_export import traced
from napari_mvh.encoders.runtimes.shipped_graphs import file_name_of, weights_by_file_name
from napari_mvh.encoders.weights.obtaining import obtain
from napari_mvh.files import replacing
from napari_mvh.models.card import read_card
from napari_mvh.progress import finish

MODELS = Path(__file__).parents[1] / "src/napari_mvh/bundled"


def keeps_the_weights(node) -> bool:
    return node.op_type in ("Constant", "CastLike", "Cast", "Shape", "Expand", "Concat", "Reshape", "ConstantOfShape")


def without_notes(model: onnx.ModelProto) -> bytes:
    """Serialise a graph without the exporter's notes of the source line that each step came from."""
    for part in (model, model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input):
        part.ClearField("metadata_props")
    return model.SerializeToString()


def without_weights(model: onnx.ModelProto, weights: dict[str, bytes]) -> bytes:
    for tensor in model.graph.initializer:
        if (name := file_name_of(tensor.raw_data)) in weights:
            onnx.external_data_helper.set_external_data(tensor, name)
            tensor.ClearField("raw_data")
    return lzma.compress(without_notes(model))


def main() -> None:
    for model in sorted(MODELS.glob("*.mvh")):
        feature_spec = read_card(model).feature_spec
        folder = finish(obtain(source_of(feature_spec)))
        target = Export(folder, feature_spec, "fp32", 1).shipped_graph
        program = traced(TileNetwork(folder, feature_spec), optimise=False)
        # Fold only what ONNX Runtime needs to merge the layers on loading, so that the weights stay as published.
        optimizer.fold_constants(program.model, onnx_shape_inference=True, should_fold=keeps_the_weights)
        optimizer.remove_unused_nodes(program.model)
        NameFixPass()(program.model)  # A step and a weight are both called "mean".
        with replacing(target) as temporary:
            temporary.write_bytes(without_weights(program.model_proto, weights_by_file_name(folder, feature_spec)))
        print(f"{model.stem}: {target.name}, {target.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
