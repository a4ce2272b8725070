"""A pretrained backbone, with its adapter, as one torch module from uint8 tiles to feature vectors."""

from pathlib import Path

import torch
from torch import Tensor, nn

from napari_mvh.encoders.adapters.adapter_weights import apply_adapter, load_map_head
from napari_mvh.encoders.backbones.loading import load_backbone
from napari_mvh.errors import EncoderError
from napari_mvh.features.recipe import FeatureSpec


class TileNetwork(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, folder: Path, feature_spec: FeatureSpec, *, allow_remote_code: bool = False) -> None:
        super().__init__()
        self.backbone = load_backbone(folder, feature_spec, allow_remote_code=allow_remote_code)
        self.adapters = nn.ModuleList()
        self.map_head: nn.Conv2d | None = None
        """If there is a map head, its score for each cell of a tile is appended to the features, row by row."""
        if feature_spec.adapter is not None:
            content = feature_spec.adapter_content()
            self.adapters = apply_adapter(self.backbone, content)
            self.map_head = load_map_head(content)
        self.pooling = feature_spec.pooling
        # These have a tile's full shape, because ONNX Runtime is twenty times slower at broadcasting three values.
        for name, values in (("mean", feature_spec.mean), ("std", feature_spec.std)):
            self.register_buffer(name, 255 * torch.tensor(values).repeat(feature_spec.crop_px, feature_spec.crop_px, 1))
        self.eval().requires_grad_(False)

    def forward(self, tiles: Tensor) -> Tensor:
        """Embed uint8 tiles. `tiles` is (n, height, width, 3)."""
        return self.pooled(((tiles.to(self.mean.dtype) - self.mean) / self.std).permute(0, 3, 1, 2))

    def normalise(self, views: Tensor) -> Tensor:
        """Normalise training views for the backbone. `views` is (n, 3, height, width) from 0 to 1, of any size."""
        return (255 * views - self.mean[0, 0, :, None, None]) / self.std[0, 0, :, None, None]

    def pooled(self, normalised: Tensor) -> Tensor:
        if self.pooling == "pooler":
            return self.backbone.own_pooling(normalised)
        output = self.backbone(normalised)
        if self.pooling != "mean" and (output.ndim == 4 or not self.backbone.prefix_tokens):
            raise EncoderError("This encoder, at this layer, has no class token. Use the pooling 'mean'.")
        if self.map_head is not None:
            return torch.cat([output.mean((2, 3)), self.map_head(output).flatten(1)], dim=1)
        if output.ndim == 4:
            return output.mean((2, 3))
        parts = {"cls": output[:, 0], "mean": output[:, self.backbone.prefix_tokens :].mean(1)}
        return torch.cat([parts[name] for name in self.pooling.split("+")], dim=1)
