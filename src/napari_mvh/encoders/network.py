"""A pretrained backbone as one torch module from uint8 tiles to feature vectors."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_mvh.cohorts.recipe import Identity
from napari_mvh.encoders.weights import is_timm, read_config
from napari_mvh.errors import EncoderError


class TileNetwork(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, folder: Path, identity: Identity) -> None:
        super().__init__()
        try:
            kind = _TimmBackbone if is_timm(read_config(folder)) else _TransformersBackbone
            self.backbone = kind(folder, identity)
        except Exception as error:  # both libraries raise many kinds for a folder that they cannot use
            cause = str(error).strip().partition("\n")[0]
            raise EncoderError(f"cannot be loaded as an encoder ({cause}).", folder) from error
        self.pooling = identity.pooling
        # As large as a tile, because ONNX Runtime is twenty times slower at broadcasting three values.
        for name, values in (("mean", identity.mean), ("std", identity.std)):
            self.register_buffer(name, 255 * torch.tensor(values).repeat(identity.crop_px, identity.crop_px, 1))
        self.eval().requires_grad_(False)

    def forward(self, tiles: Tensor) -> Tensor:
        """`tiles` is (n, height, width, 3)."""
        output = self.backbone(((tiles.to(self.mean.dtype) - self.mean) / self.std).permute(0, 3, 1, 2))
        if output.ndim == 4:
            if self.pooling != "mean":
                raise EncoderError("This encoder, at this layer, has no class token. Use the pooling 'mean'.")
            return output.mean((2, 3))
        parts = {"cls": output[:, 0], "mean": output[:, self.backbone.prefix_tokens :].mean(1)}
        return torch.cat([parts[name] for name in self.pooling.split("+")], dim=1)


class _TimmBackbone(nn.Module):
    def __init__(self, folder: Path, identity: Identity) -> None:
        import timm

        super().__init__()
        is_vit = read_config(folder)["architecture"].startswith("vit_")
        options: dict[str, Any] = {"img_size": identity.crop_px} if is_vit else {}
        self.model: Any = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, **options)
        self.prefix_tokens = getattr(self.model, "num_prefix_tokens", 0)
        # Among a convolutional network's outputs, the stem comes first.
        self.output_index = None if identity.layer is None else identity.layer - is_vit

    def forward(self, pixels: Tensor) -> Tensor:
        if self.output_index is None:
            return self.model.forward_features(pixels)
        options = {"stop_early": True, "intermediates_only": True}
        return self.model.forward_intermediates(pixels, indices=[self.output_index], **options)[0]


class _TransformersBackbone(nn.Module):
    def __init__(self, folder: Path, identity: Identity) -> None:
        from transformers import AutoConfig, AutoModel
        from transformers.utils import logging

        super().__init__()
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if identity.layer is not None:
            if identity.layer > config.num_hidden_layers:
                raise ValueError(f"it has only {config.num_hidden_layers} blocks")
            config.num_hidden_layers = identity.layer
        # Leaving blocks out is intended, but would print a table of unused weights.
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            self.model, report = AutoModel.from_pretrained(
                folder, config=config, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
        finally:
            logging.set_verbosity(verbosity)
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler")):
            raise ValueError(f"its weights lack {missing[0]}")
        if identity.layer is not None:
            self.model.layernorm = nn.Identity()  # fitted to the last block's output, not to this one's
        self.prefix_tokens = 1 + getattr(config, "num_register_tokens", 0)
        self.options = {"interpolate_pos_encoding": True} if config.model_type == "vit" else {}

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model(pixel_values=pixels, **self.options).last_hidden_state
