"""MAE (He et al. 2022): from a quarter of a tile's patches, the encoder and its decoder redraw the rest."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_mvh.encoders.adapters.adapter_file import Tuning
from napari_mvh.encoders.adapters.adapter_weights import insert_adapters
from napari_mvh.encoders.backbones.interface import quiet_transformers
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.errors import SettingsError
from napari_mvh.training.adaptation.objective import Objective, reinitialise
from napari_mvh.training.adaptation.settings import AdaptationSettings
from napari_mvh.training.adaptation.views import Views

_MASKED_SHARE = 0.75
_NO_DECODER = "has no MAE decoder. Choose facebook/vit-mae-base, or the objective dino."


class Mae(Objective):
    def __init__(self, network: TileNetwork, settings: AdaptationSettings, tuning: Tuning, folder: Path) -> None:
        super().__init__(network)
        self.views = Views(len(network.mean), (0.2, 1.0), settings.stain_jitter)
        self.autoencoder = _load_autoencoder(folder, network).requires_grad_(False)
        decoder = self.autoencoder.decoder
        config = self.autoencoder.config
        positions = _positions_for(decoder.decoder_pos_embed, len(network.mean) // config.patch_size)
        if tuning == "adapter":
            bottleneck = int(settings.or_default("bottleneck") * config.decoder_hidden_size / config.hidden_size)
            blocks = list(decoder.decoder_layers)
            self.decoder_adapters = insert_adapters(blocks, max(1, bottleneck), settings.or_default("scale"))
            nn.ModuleList([decoder.decoder_embed, decoder.decoder_pred]).requires_grad_(True)
        else:
            if tuning == "scratch":
                reinitialise(decoder)
            decoder.requires_grad_(True)
        decoder.decoder_pos_embed = nn.Parameter(positions, requires_grad=False)
        # The autoencoder keeps only its own masking. All its encoder's weights become those of our network.
        theirs = self.autoencoder.vit
        ours = network.backbone.model
        for name, part in ours.named_children():
            if name != "embeddings":
                setattr(theirs, name, part)
        for name in ("cls_token", "position_embeddings", "patch_embeddings"):
            setattr(theirs.embeddings, name, getattr(ours.embeddings, name))

    def forward(self, tiles: Tensor) -> Tensor:
        return self.autoencoder(self.network.normalise(self.views(tiles)), interpolate_pos_encoding=True).loss


def _load_autoencoder(folder: Path, network: TileNetwork) -> Any:
    from transformers import ViTMAEForPreTraining

    if getattr(getattr(network.backbone.model, "config", None), "model_type", "") != "vit_mae":
        raise SettingsError(f"This encoder {_NO_DECODER}")
    with quiet_transformers():
        load: Any = ViTMAEForPreTraining.from_pretrained  # Its type hints do not cover `output_loading_info`.
        options = {"mask_ratio": _MASKED_SHARE, "dtype": torch.float32, "output_loading_info": True}
        autoencoder, report = load(folder, **options)
    if report["missing_keys"]:
        raise SettingsError(_NO_DECODER, folder)
    if len(network.backbone.blocks) < autoencoder.config.num_hidden_layers:
        raise SettingsError("MAE's decoder reads the encoder's last block. Adapt it whole, and cut it when embedding.")
    return autoencoder


def _positions_for(positions: Tensor, patches_a_side: int) -> Tensor:
    """Resize the decoder's position embeddings as a grid. transformers would stretch them as one long row."""
    from timm.layers.pos_embed import resample_abs_pos_embed

    return resample_abs_pos_embed(positions.detach().clone(), [patches_a_side, patches_a_side])
