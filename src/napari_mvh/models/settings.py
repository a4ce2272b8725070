"""Each method's settings. Loads no torch."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from napari_mvh.errors import SettingsError
from napari_mvh.settings import Settings

Fusion = Literal["none", "add", "concatenate", "projection"]
TileTraining = Literal["self-training", "max-pooling"]
Width = Annotated[int, Field(ge=4, le=4096)]
HiddenWidth = Annotated[int, Field(ge=0, le=4096)]
Depth = Annotated[int, Field(ge=1, le=48)]
Heads = Annotated[int, Field(ge=1, le=64)]
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


class MethodSettings(Settings):
    """What all methods have: a head and a tile classifier."""

    method: str
    fusion: Fusion = "none"
    """The hyperbolic head's fusion, or none for a linear head."""
    curvature: float = Field(0.1, gt=0, le=10)
    """Curvature c of the Poincaré ball."""
    literal_fusion: bool = False
    """Use the fusion exactly as the paper prints it, which for add and concatenate is a linear layer."""
    head_width: Width = 128
    """Width of the hyperbolic head."""
    dropout: Dropout = 0.1
    """Share of activations dropped in training."""
    tile_training: TileTraining = "self-training"
    """Fit the tile classifier first, on its own best guesses, or with the rest, on each slide's top tile."""
    tile_hidden: HiddenWidth = 128
    """Width of the tile classifier's hidden layer; 0 makes it linear."""
    tile_context: bool = True
    """Let a self-trained detector weigh a tile's neighbours when it scores the tile."""
    tile_vote: Share = 0.0
    """The tile classifier's share in the slide's probabilities."""


class _WithExperts(MethodSettings):
    fusion: Fusion = "add"
    width: Width = 128
    """Width of the transformer."""
    heads: Heads = 4
    """Attention heads."""
    expert_ratio: int = Field(2, ge=1, le=16)
    """An expert's hidden width, as a multiple of the transformer's."""
    experts: int = Field(4, ge=1, le=64)
    """Experts in each block."""
    top_k: int = Field(2, ge=1)
    """Experts that each tile passes through. With 1, only the balance loss trains the router."""
    balance_weight: float = Field(0.01, ge=0)
    """Weight of the loss that evens out the experts' loads."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.top_k > self.experts:
            raise ValueError(f"top_k ({self.top_k}) cannot exceed experts ({self.experts})")
        if self.width % self.heads or self.width % 4:
            raise ValueError(f"width ({self.width}) must be a multiple of 4 and of heads ({self.heads})")
        return self


class MvhSnuffySettings(_WithExperts):
    """Snuffy's sparse attention with MVH-MIL's experts and hyperbolic head."""

    method: Literal["mvh-snuffy"] = "mvh-snuffy"
    depth: Depth = 1
    """Transformer blocks."""
    top_tiles: int = Field(32, ge=1, le=4096)
    """Class-related global tiles."""
    random_tiles: int = Field(32, ge=0, le=4096)
    """Random global tiles."""
    dropout: Dropout = 0.25
    tile_vote: Share = 0.5


class MvhSettings(_WithExperts):
    """MVH-MIL: a slide ViT with a mixture of experts and a hyperbolic head."""

    method: Literal["mvh"] = "mvh"
    depth: int = Field(2, ge=2, le=48)
    """Transformer blocks. In the last, only the class token is updated."""


class SnuffySettings(MethodSettings):
    """Snuffy: a max-pooling branch and a sparse transformer as wide as the features."""

    method: Literal["snuffy"] = "snuffy"
    depth: Depth = 1
    """Transformer blocks."""
    heads: Heads = 4
    """Attention heads, lowered if need be to a number that divides the feature width."""
    top_tiles: int = Field(100, ge=1, le=4096)
    """Class-related global tiles."""
    random_tiles: int = Field(100, ge=0, le=4096)
    """Random global tiles."""
    form: Literal["definition", "released"] = "definition"
    """Attention as in the paper's Definition 1, or as in its released code."""
    tile_training: TileTraining = "max-pooling"
    tile_hidden: HiddenWidth = 0
    tile_vote: Share = 0.5


class AbmilSettings(MethodSettings):
    """Attention-based pooling, the usual yardstick."""

    method: Literal["abmil"] = "abmil"
    width: Width = 500
    """Width of the first layer."""
    attention_width: Width = 128
    """Hidden width of the attention."""
    gated: bool = False
    """Use gated attention."""


class MeanSettings(MethodSettings):
    """The mean of the tiles' features, then the head."""

    method: Literal["mean"] = "mean"


AnyMethod = Annotated[
    MvhSnuffySettings | MvhSettings | SnuffySettings | AbmilSettings | MeanSettings, Field(discriminator="method")
]

DEFAULT_METHOD = "mvh-snuffy"
METHODS: dict[str, type[MethodSettings]] = {
    kind.model_fields["method"].default: kind
    for kind in (MvhSnuffySettings, MvhSettings, SnuffySettings, AbmilSettings, MeanSettings)
}


def method_class(name: str) -> type[MethodSettings]:
    if name not in METHODS:
        raise SettingsError(f"There is no method '{name}'. Choose from {', '.join(METHODS)}.")
    return METHODS[name]
