"""Taking an adapter file's weights out of a trained network, and putting them into a pretrained one."""

import tempfile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from napari_mvh.encoders.adapters.adapter_file import VERSION_WITH_MAP_HEAD, AdapterCard, parse_adapter
from napari_mvh.encoders.backbones.interface import Backbone, quiet_transformers
from napari_mvh.errors import EncoderError
from napari_mvh.features.adapters import METADATA_KEY
from napari_mvh.nn.adapter import Adapter

_MAP_HEAD = "map_head."


def insert_adapters(blocks: list[nn.Module], bottleneck: int, scale: float) -> nn.ModuleList:
    try:
        if not blocks:
            raise ValueError("it has no transformer blocks")
        return nn.ModuleList(Adapter.beside_mlp(block, bottleneck, scale) for block in blocks)
    except ValueError as error:
        raise EncoderError(f"Adapters need a ViT, and {error}. Choose the tuning 'full' or 'scratch'.") from error


def pack_adapter(
    card: AdapterCard, backbone: Backbone, adapters: nn.ModuleList, map_head: nn.Conv2d | None = None
) -> bytes:
    weights = adapters.state_dict() if card.tuning == "adapter" else _as_published(backbone.model)
    if map_head is not None:
        weights |= map_head.state_dict(prefix=_MAP_HEAD)
        card = card.model_copy(update={"format_version": VERSION_WITH_MAP_HEAD})
    tensors = {name: value.cpu().contiguous().clone() for name, value in weights.items()}
    return save(tensors, {METADATA_KEY: card.model_dump_json()})


def apply_adapter(backbone: Backbone, content: bytes) -> nn.ModuleList:
    """Put an adapter file's weights into a backbone, and return the adapter layers that were added, if any."""
    card = parse_adapter(content)
    adapters = nn.ModuleList()
    try:
        weights = load(content)
        if card.tuning == "adapter":
            adapters = tuned = insert_adapters(backbone.blocks, card.bottleneck, card.scale)
        else:
            tuned = backbone.model
            weights = _as_in_memory(backbone.model, weights)
        # The backbone stops at the chosen layer, so the file may hold more weights than are needed.
        tuned.load_state_dict({name: weights[name] for name in tuned.state_dict()})
    except (KeyError, RuntimeError, SafetensorError) as error:
        raise EncoderError(f"The adapter is damaged: its weights do not fit {card.base.encoder}.") from error
    return adapters


def load_map_head(content: bytes) -> nn.Conv2d | None:
    """Load the layer that scores each cell of a convolutional encoder's last feature map, if the file has one."""
    weights = {
        name.removeprefix(_MAP_HEAD): value for name, value in load(content).items() if name.startswith(_MAP_HEAD)
    }
    if not weights:
        return None
    try:
        head = nn.Conv2d(weights["weight"].shape[1], 1, 1)
        head.load_state_dict(weights)
    except (LookupError, RuntimeError) as error:
        raise EncoderError("The adapter is damaged: its map head has the wrong shape.") from error
    return head


def _as_published(model: Any) -> dict[str, Tensor]:
    """Return a model's weights under the names that they have in its published files.

    transformers renames its modules between versions, and translates only the names of published files.
    """
    if not hasattr(model, "save_pretrained"):
        return model.state_dict()
    with tempfile.TemporaryDirectory() as folder, quiet_transformers():
        model.save_pretrained(folder)
        shards = (load(shard.read_bytes()) for shard in Path(folder).glob("*.safetensors"))
        return {name: value for shard in shards for name, value in shard.items()}


def _as_in_memory(model: Any, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    if not hasattr(model, "save_pretrained"):
        return weights
    with quiet_transformers():
        twin, report = type(model).from_pretrained(
            None, config=model.config, state_dict=weights, output_loading_info=True
        )
    return {name: value for name, value in twin.state_dict().items() if name not in report["missing_keys"]}
