"""What the catalogue records about an encoder. It imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from napari_mvh.features.recipe import Interpolation, Pooling

TILE_PX = 224
TILE_MPP = 0.5

Colour = tuple[float, float, float]
Access = Literal["open", "gated", "may be gated"]


@dataclass(frozen=True)
class Normalisation:
    mean: Colour
    std: Colour


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class FixedInput:
    """The resizing and centre crop that an encoder's makers prescribe for tiles of any size."""

    resize_px: int
    crop_px: int
    interpolation: Interpolation


@dataclass(frozen=True)
class Pin:
    """The one revision of an encoder that is downloaded, and the checksum of its weights."""

    commit: str
    weights_sha256: str


@dataclass(frozen=True)
class Architecture:
    """How to build a network whose config.json is absent or incomplete."""

    library: Literal["timm", "transformers", "conch"]
    name: str | None = None
    """The architecture's name. It overrides config.json, which timm and conch then do not need."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The network's arguments, which override config.json. `swiglu` selects timm's packed SwiGLU layer."""


@dataclass(frozen=True)
class CatalogueEntry:
    hub_name: str
    summary: str
    size_bytes: int
    """The size of the download: exact where there is a pin, and otherwise four bytes for each parameter."""
    licence: str
    access: Access
    width: int
    """The width of a tile's features, with the entry's own layer and pooling."""
    pooling: Pooling
    layer: int | None = None
    normalisation: Normalisation = IMAGENET
    fixed_input: FixedInput | None = None
    """With None, the whole tile is used at its own size, and is normalised as the encoder's own files say."""
    tile_px: int = TILE_PX
    tile_mpp: float = TILE_MPP
    architecture: Architecture | None = None
    pin: Pin | None = None

    @property
    def needs_config(self) -> bool:
        built = self.architecture
        return built is None or built.name is None or built.library == "transformers"
