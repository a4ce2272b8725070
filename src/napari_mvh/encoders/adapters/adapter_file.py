"""Reading an adapter file's metadata, and using such a file in place of an encoder's name. It imports no torch."""

import json
import os
from pathlib import Path
from typing import Literal

from pydantic import Field

from napari_mvh.cohorts.private_records import remember_patients
from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.encoders.weights.folder import BARE_RESNET, BARE_RESNET_NAME
from napari_mvh.errors import EncoderError, MvhError, SettingsError
from napari_mvh.features.adapters import ADAPTER_SUFFIX, METADATA_KEY, adapter_digest, split_header, with_adapter_file
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.files import home_folder, require_known_version
from napari_mvh.settings import Settings

FORMAT_VERSION = 1
VERSION_WITH_MAP_HEAD = 2

Tuning = Literal["adapter", "full", "scratch"]


class AdapterCard(Settings):
    format_version: int = FORMAT_VERSION
    base: FeatureSpec
    """The encoder that was adapted, and the tiles that it was shown."""
    tuning: Tuning
    """With `adapter`, the file holds only adapter layers. Otherwise it holds all of the encoder's weights."""
    bottleneck: int = Field(ge=1, le=4096)
    scale: float
    objective: str
    tiles: int
    steps: int
    seen: SeenPatients = SeenPatients()


def parse_adapter(content: bytes, name: Path | str = "The adapter") -> AdapterCard:
    try:
        header, tensors = split_header(content)
        values = json.loads(header.pop("__metadata__")[METADATA_KEY])
        require_known_version(values.get("format_version"), VERSION_WITH_MAP_HEAD, Path(name))
        if max(tensor["data_offsets"][1] for tensor in header.values()) != len(tensors):
            raise ValueError("it is cut short")
        return AdapterCard(**values)
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError, SettingsError) as error:
        advice = "Give a file that 'adapt' wrote, or an encoder's name or folder."
        raise EncoderError(f"is not an adapter, or is damaged ({str(error)[:120]}). {advice}", name) from error


def adapters_folder() -> Path:
    """Return the folder in which the panel keeps the adapters that it trains."""
    return home_folder() / "adapters"


def known_adapters() -> list[Path]:
    return sorted(adapters_folder().glob(f"*{ADAPTER_SUFFIX}"))


def names_adapter(encoder: str) -> bool:
    return encoder.endswith(ADAPTER_SUFFIX) or os.path.isfile(encoder)  # noqa: PTH113 (Path raises for a long name)


def read_adapter_file(path: Path) -> tuple[AdapterCard, bytes]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise EncoderError(f"cannot be read ({error.strerror}). Check the adapter's name.", path) from error
    return parse_adapter(content, path), content


def describe_adapter(path: Path) -> str:
    try:
        card = read_adapter_file(path)[0]
    except MvhError as error:
        return str(error)
    return f"{card.base.encoder}, adapted by {card.objective} on {card.tiles:,} tiles; under that encoder's licence"


def adapted_feature_spec(settings: EncoderSettings) -> FeatureSpec:
    """Return the feature specification of the adapter file that `settings` name, with their changes applied."""
    path = Path(settings.encoder)
    card, content = read_adapter_file(path)
    base = card.base
    if settings.tile_px not in (None, base.tile_px):
        raise SettingsError(f"was trained on tiles of {base.tile_px} px. Leave the tile size out.", path)
    if base.layer is not None and (settings.layer or 0) > base.layer:
        raise SettingsError(f"was trained on the first {base.layer} blocks only. Choose one of those.", path)
    digest = adapter_digest(content)
    remember_patients(card.seen, digest)  # An adapter of release 0.1 or 0.2 holds them, and its copies will not.
    changes = settings.model_dump(exclude={"encoder"}, exclude_none=True, include=set(FeatureSpec.model_fields))
    feature_spec = base.model_copy(update=changes | {"adapter": digest})
    return with_adapter_file(feature_spec, path)


def source_of(feature_spec: FeatureSpec) -> str:
    """Return the name or folder under which a feature specification's encoder is found.

    A ResNet's adapter holds all its weights, so only the architecture is needed. That ships, so nothing is downloaded.
    """
    is_tuned_resnet = feature_spec.adapter is not None and feature_spec.encoder == BARE_RESNET_NAME
    return str(BARE_RESNET) if is_tuned_resnet else feature_spec.encoder


def base_encoder(encoder: str) -> str:
    """Return `source_of` for an adapter file, and an encoder's name or folder unchanged."""
    return source_of(adapted_feature_spec(EncoderSettings(encoder=encoder))) if names_adapter(encoder) else encoder
