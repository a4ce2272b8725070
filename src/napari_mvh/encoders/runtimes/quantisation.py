"""Quantising an exported encoder to int8.

A tile's features must not depend on its slide or its batch. So a convolutional network's value ranges are calibrated
once, on synthetic tiles. A transformer's activations vary too much for that, and it takes its ranges from each tile.
"""

from pathlib import Path

import numpy as np

from napari_mvh.arrays import Pixels
from napari_mvh.encoders.runtimes.onnx_runner import INPUT_NAME
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.slides.chunks import resize
from napari_mvh.slides.phantom import PHANTOM_MPP, draw_phantom

_CALIBRATION_TILES = 48
_PHANTOM_PX = 1024


def calibration_tiles(feature_spec: FeatureSpec, count: int) -> Pixels:
    """Draw tiles of synthetic tissue at about the encoder's scale, from pale to dark and from smooth to grainy."""
    rng = np.random.default_rng(0)
    side = feature_spec.crop_px
    pixels = draw_phantom(0, _PHANTOM_PX, _PHANTOM_PX, 3, fill=True).pixels
    tiles = []
    for _ in range(count):
        span = int(np.clip(feature_spec.tile_um / PHANTOM_MPP * rng.uniform(0.7, 1.4), 16, _PHANTOM_PX))
        top, left = rng.integers(0, _PHANTOM_PX - span + 1, 2)
        tile = resize(pixels[top : top + span, left : left + span], side, side) / 255
        restained = 255 * tile ** (rng.uniform(0.6, 1.6) * rng.uniform(0.85, 1.15, 3))
        tiles.append(restained + rng.normal(0, rng.uniform(0, 12), (side, side, 1)))
    return np.clip(tiles, 0, 255).astype(np.uint8)


def quantise(exact: Path, target: Path, feature_spec: FeatureSpec) -> None:
    import onnx
    from onnxruntime import quantization

    class Tiles(quantization.CalibrationDataReader):  # type: ignore[misc]
        tiles = iter(calibration_tiles(feature_spec, _CALIBRATION_TILES))

        def get_next(self) -> dict[str, Pixels] | None:
            tile = next(self.tiles, None)
            return None if tile is None else {INPUT_NAME: tile[None]}

    nodes = onnx.load(exact, load_external_data=False).graph.node
    # The weights get seven bits, because eight would overflow the 16-bit sums of processors without VNNI.
    options = {"per_channel": True, "reduce_range": True, "use_external_data_format": True}
    if any(node.op_type == "MatMul" for node in nodes):
        quantization.quantize_dynamic(exact, target, op_types_to_quantize=["MatMul"], **options)
        return
    quantization.quantize_static(
        exact,
        target,
        Tiles(),
        op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
        activation_type=quantization.QuantType.QUInt8,
        **options,
    )
