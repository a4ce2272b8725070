"""Reading an encoder's normalisation, pooling and patch size from its own files. It imports no torch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_mvh.encoders.catalogue.entry import IMAGENET, Normalisation
from napari_mvh.encoders.weights.folder import is_timm, read_config, read_preprocessing
from napari_mvh.errors import EncoderError
from napari_mvh.features.recipe import Pooling

_WITH_OWN_POOLER = ("clip", "siglip", "beit", "data2vec-vision", "convnext")
_UNCHANGED = Normalisation((0, 0, 0), (1, 1, 1))


@dataclass(frozen=True)
class Conventions:
    normalisation: Normalisation
    pooling: Pooling
    patch_px: int
    """The side of a patch in pixels. The side of the input must be a multiple of it."""


def read_conventions(folder: Path) -> Conventions:
    config = read_config(folder)
    try:
        return _of_timm(config) if is_timm(config) else _of_transformers(config, read_preprocessing(folder))
    except (TypeError, ValueError, AttributeError, LookupError) as error:
        raise EncoderError(f"does not describe an encoder of RGB images ({error}).", folder) from error


def _of_timm(config: dict[str, Any]) -> Conventions:
    name = config["architecture"]
    arguments = config.get("model_args") or {}
    data = config.get("pretrained_cfg", config)  # Older files have no such section.
    in_name = re.search(r"_patch(\d+)", name)
    patch_px = _side(arguments.get("patch_size") or (in_name[1] if in_name else 1))
    pool = config.get("global_pool", arguments.get("global_pool"))
    has_class_token = pool == "token" or (not pool and name.startswith(("vit_", "deit")) and "siglip" not in name)
    pooling: Pooling = "mean"
    if has_class_token:
        pooling = "cls"
    elif patch_px > 1:
        pooling = "pooler"
    return Conventions(_normalisation(data.get("mean"), data.get("std")), pooling, patch_px)


def _of_transformers(config: dict[str, Any], preprocessing: dict[str, Any]) -> Conventions:
    kind = config.get("model_type", "")
    vision = config.get("vision_config") or config
    patch_px = _side(vision.get("patch_size", 1))
    pooling: Pooling = "cls"
    if kind.startswith(_WITH_OWN_POOLER):
        pooling = "pooler"
    elif patch_px == 1 or "depths" in vision or kind == "ijepa":
        pooling = "mean"
    if preprocessing.get("do_normalize") is False:
        return Conventions(_UNCHANGED, pooling, patch_px)
    normalisation = _normalisation(preprocessing.get("image_mean"), preprocessing.get("image_std"))
    return Conventions(normalisation, pooling, patch_px)


def _side(size: Any) -> int:
    return max(1, int(size[0] if isinstance(size, list) else size))


def _normalisation(mean: Any, std: Any) -> Normalisation:
    def colour(values: Any) -> tuple[float, float, float]:
        red, green, blue = map(float, values if isinstance(values, list | tuple) else [values] * 3)
        return red, green, blue

    return Normalisation(colour(IMAGENET.mean if mean is None else mean), colour(std or IMAGENET.std))
