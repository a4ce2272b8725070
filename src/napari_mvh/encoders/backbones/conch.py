"""CONCH's image tower (Lu et al. 2024): a ViT, and one learned query that attends to all of its tokens."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_mvh.encoders.backbones.timm_backbone import TimmBackbone, block_count, build_vit
from napari_mvh.encoders.catalogue.entry import Architecture
from napari_mvh.encoders.weights.checkpoints import fit_weights, read_weights

_WIDTH = 512
_HEADS = 8
_OUR_PREFIXES = {
    "visual.trunk.": "",
    "visual.attn_pool_contrast.": "pooler.",
    "visual.ln_contrast.": "pooler.norm.",
}
"""Maps the file's prefixes to ours. The file's other weights are for text, and are not used."""


class ConchBackbone(TimmBackbone):
    def _load(self, folder: Path, input_px: int, architecture: Architecture) -> Any:
        from timm.layers.pos_embed import resample_abs_pos_embed

        assert architecture.name is not None
        weights = {
            ours + name.removeprefix(theirs): value
            for name, value in read_weights(folder).items()
            for theirs, ours in _OUR_PREFIXES.items()
            if name.startswith(theirs)
        }
        model = build_vit(architecture.name, {"depth": block_count(weights)}, input_px)
        model.pooler = _QueryPooler(model.embed_dim)
        weights["pos_embed"] = resample_abs_pos_embed(
            weights["pos_embed"], model.patch_embed.grid_size, interpolation="bilinear", antialias=False
        )
        fit_weights(model, weights)
        return model

    def own_pooling(self, pixels: Tensor) -> Tensor:
        return self.model.pooler(self(pixels))


class _QueryPooler(nn.Module):
    """Pools tokens by the attention of one learned query. Its attributes are named as in the published weights."""

    def __init__(self, token_width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(1, _WIDTH))
        self.ln_q = nn.LayerNorm(_WIDTH)
        self.ln_k = nn.LayerNorm(token_width)
        self.norm = nn.LayerNorm(_WIDTH)
        self.attn = nn.MultiheadAttention(_WIDTH, _HEADS, kdim=token_width, vdim=token_width, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        context = self.ln_k(tokens)
        query = self.ln_q(self.query).expand(tokens.shape[0], 1, _WIDTH)
        pooled, _ = self.attn(query, context, context, need_weights=False)
        return self.norm(pooled[:, 0])
