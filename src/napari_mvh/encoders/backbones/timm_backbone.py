"""timm's networks, built from a catalogue entry or from a folder's config.json."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from napari_mvh.encoders.backbones.interface import NO_POOLING, Backbone, require_layer
from napari_mvh.encoders.catalogue.entry import Architecture
from napari_mvh.encoders.weights.checkpoints import fit_weights, read_weights
from napari_mvh.encoders.weights.folder import read_config, weight_files
from napari_mvh.errors import EncoderError
from napari_mvh.features.recipe import FeatureSpec

_HEADS = ("head.", "head_dist.", "fc.", "classifier.")


def build_vit(name: str, options: Mapping[str, Any], input_px: int) -> Any:
    """Build a ViT with no head and uninitialised weights, since initialising them is slower than loading them."""
    import timm
    from timm.layers.mlp import SwiGLUPacked

    arguments: dict[str, Any] = dict(
        options, num_classes=0, img_size=input_px, dynamic_img_size=True, weight_init="skip"
    )
    if arguments.pop("swiglu", False):
        arguments |= {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    return timm.create_model(name, **arguments)


def block_count(weights: Mapping[str, Tensor]) -> int:
    matches = (re.match(r"blocks\.(\d+)\.", name) for name in weights)
    count = len({match[1] for match in matches if match})
    if not count:
        raise ValueError("its weights are not those of a ViT in timm's layout")
    return count


class TimmBackbone(Backbone):
    def __init__(self, folder: Path, feature_spec: FeatureSpec, architecture: Architecture) -> None:
        from timm.models.vision_transformer import VisionTransformer

        super().__init__()
        self.model = self._load(folder, feature_spec.crop_px, architecture)
        self.prefix_tokens = getattr(self.model, "num_prefix_tokens", 0)
        self.channels_last = getattr(self.model, "output_fmt", "") == "NHWC"
        self.output_index: int | None = None
        if feature_spec.layer is None:
            return
        if isinstance(self.model, VisionTransformer):
            require_layer(feature_spec.layer, len(self.model.blocks), "blocks")
            self.model.blocks = self.model.blocks[: feature_spec.layer]
            self.model.norm = nn.Identity()  # The norm was trained for the last block's output only.
        else:
            outputs = self.model.feature_info
            stems = 1 if outputs[0]["reduction"] <= 2 else 0  # Some networks list their stem before the stages.
            require_layer(feature_spec.layer, len(outputs) - stems, "stages")
            self.output_index = stems + feature_spec.layer - 1
            if hasattr(self.model, "prune_intermediate_layers"):  # This keeps the unused stages out of an adapter file.
                self.model.prune_intermediate_layers([self.output_index], prune_norm=False)

    def _load(self, folder: Path, input_px: int, architecture: Architecture) -> Any:
        weights = read_weights(folder)
        if architecture.name is None:
            model = _build_as_configured(folder, architecture.options, input_px)
        else:
            model = build_vit(architecture.name, {**architecture.options, "depth": block_count(weights)}, input_px)
        if not weight_files(folder):  # An adapter will bring all the weights.
            return model
        # timm's filter renames the weights of older versions, and resamples positions for another input size.
        convert = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
        if convert is not None:
            weights = convert(weights, model)
        heads = model.pretrained_cfg.get("classifier") or ()
        if isinstance(heads, str):
            heads = (heads,)
        fit_weights(model, weights, (*_HEADS, *heads))
        return model

    @property
    def blocks(self) -> list[nn.Module]:
        return super().blocks[: None if self.output_index is None else self.output_index + 1]

    def forward(self, pixels: Tensor) -> Tensor:
        if self.output_index is None:
            output = self.model.forward_features(pixels)
            return output.permute(0, 3, 1, 2) if self.channels_last else output
        options = {"stop_early": True, "intermediates_only": True}
        return self.model.forward_intermediates(pixels, indices=[self.output_index], **options)[0]

    def own_pooling(self, pixels: Tensor) -> Tensor:
        pooled = self.model(pixels)
        if pooled.ndim != 2:
            raise EncoderError(NO_POOLING)
        return pooled


def _build_as_configured(folder: Path, options: Mapping[str, Any], input_px: int) -> Any:
    import timm

    config = read_config(folder)
    source = f"local-dir:{folder}"
    # This leaves out timm's hybrids and its ViTs with relative positions, whose names begin alike.
    if config["architecture"] in timm.list_models(module="vision_transformer"):
        return build_vit(source, options, input_px)
    if config.get("pretrained_cfg", config).get("fixed_input_size"):
        options = {**options, "img_size": input_px}
    return timm.create_model(source, num_classes=0, **options)
