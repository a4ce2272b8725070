"""The image networks of transformers, and the image towers of its models of images and text."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_mvh.encoders.backbones.interface import NO_POOLING, Backbone, quiet_transformers, require_layer
from napari_mvh.encoders.catalogue.entry import Architecture
from napari_mvh.encoders.weights.checkpoints import read_weights
from napari_mvh.encoders.weights.folder import read_config, weight_files
from napari_mvh.errors import EncoderError
from napari_mvh.features.recipe import FeatureSpec

_PREFIX_TOKENS = ("cls_token", "class_embedding", "distillation_token", "register_tokens")
_FINAL_NORMS = ("layernorm", "norm", "post_layernorm")
_UNSAFE_KEYS = ("_", "auto_map", "attn_implementation", "experts_implementation", "transformers_weights")
"""These keys are dropped, since they can make transformers fetch and run code, or load unchecked weights."""


class TransformersBackbone(Backbone):
    def __init__(
        self, folder: Path, feature_spec: FeatureSpec, architecture: Architecture, *, remote_code: bool
    ) -> None:
        super().__init__()
        config = _own_config(folder) if remote_code else _library_config(folder, architecture)
        self.stage: int | None = None
        if feature_spec.layer is not None and hasattr(config, "depths"):
            require_layer(feature_spec.layer, len(config.depths), "stages")
            self.stage = feature_spec.layer
        elif feature_spec.layer is not None:
            require_layer(feature_spec.layer, config.num_hidden_layers, "blocks")
            config.num_hidden_layers = feature_spec.layer
        self.is_mae = config.model_type == "vit_mae"
        if self.is_mae:
            config.mask_ratio = 0.0
        self.model = _load(folder, config, with_pooler=feature_spec.pooling == "pooler", remote_code=remote_code)
        arguments = inspect.signature(self.model.forward).parameters
        if self.model.main_input_name != "pixel_values" and "pixel_values" not in arguments:
            raise ValueError(f"a {type(self.model).__name__} does not take images")
        self.options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in arguments else {}
        tokens = (value for name, value in self.model.named_parameters() if name.endswith(_PREFIX_TOKENS))
        self.prefix_tokens = sum(value.numel() // value.shape[-1] for value in tokens)
        if feature_spec.layer is not None and self.stage is None:
            tower = getattr(self.model, "vision_model", self.model)
            for name in _FINAL_NORMS:
                if hasattr(tower, name):
                    setattr(tower, name, nn.Identity())  # The norm was trained for the last block's output only.

    def forward(self, pixels: Tensor) -> Tensor:
        if self.stage is None:
            return self._run(pixels).last_hidden_state
        return self._run(pixels, output_hidden_states=True).hidden_states[self.stage]  # State 0 is the stem's.

    def own_pooling(self, pixels: Tensor) -> Tensor:
        pooled = getattr(self._run(pixels), "pooler_output", None)
        if pooled is None:
            raise EncoderError(NO_POOLING)
        return pooled.flatten(1)

    def _run(self, pixels: Tensor, **options: Any) -> Any:
        if self.is_mae:
            # MAE sorts the patches by this noise even when none is masked, so it must not be random.
            patch_px = self.model.config.patch_size
            count = (pixels.shape[2] // patch_px) * (pixels.shape[3] // patch_px)
            in_order = torch.arange(count, dtype=torch.float32, device=pixels.device)
            options["noise"] = in_order.expand(pixels.shape[0], -1)
        return self.model(pixel_values=pixels, **self.options, **options)


def _own_config(folder: Path) -> Any:
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(folder, trust_remote_code=True)


def _library_config(folder: Path, architecture: Architecture) -> Any:
    from transformers import CONFIG_MAPPING

    values = _without_unsafe_keys(read_config(folder)) | dict(architecture.options)
    stated = values.pop("model_type", None)
    kind = architecture.name or stated
    if kind not in CONFIG_MAPPING:
        raise ValueError(f"transformers does not know its model_type, {kind}")
    config = CONFIG_MAPPING[kind].from_dict(values)
    return getattr(config, "vision_config", None) or config


def _without_unsafe_keys(values: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in values.items() if not key.startswith(_UNSAFE_KEYS)}
    return {key: _without_unsafe_keys(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _load(folder: Path, config: Any, *, with_pooler: bool, remote_code: bool) -> Any:
    from transformers import AutoModel

    read_weights(folder)  # This gives a clearer error for a damaged or unsafe file than transformers does.
    with quiet_transformers():
        model, report = AutoModel.from_pretrained(
            folder,
            config=config,
            trust_remote_code=remote_code,
            weights_only=True,
            use_safetensors=weight_files(folder)[0].suffix == ".safetensors",
            dtype=torch.float32,
            ignore_mismatched_sizes=True,  # They are then reported, and refused below.
            output_loading_info=True,
        )
    mismatched = sorted(name for name, *_ in report["mismatched_keys"])
    if mismatched:
        raise ValueError(f"its {mismatched[0]} has another shape than config.json says")
    missing = sorted(name for name in report["missing_keys"] if with_pooler or not name.startswith("pooler"))
    if missing:
        raise ValueError(f"its weights lack {missing[0]}")
    extra = sorted(name for name in report["unexpected_keys"] if name.endswith("embeddings.register_tokens"))
    if extra:
        raise ValueError(f"the architecture has no place for its {extra[0]}")
    return model
