"""The base of every method's settings, and the fields that several methods share. Loads no torch."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from napari_mvh.errors import CohortError, FeatureError
from napari_mvh.models.tasks.interface import Task
from napari_mvh.settings import Settings

if TYPE_CHECKING:
    from napari_mvh.models.aggregator import Aggregator, Problem

Fusion = Literal["none", "add", "concatenate", "projection"]
TileTraining = Literal["self-training", "max-pooling"]
OwnTileScore = Literal["attention", "probability", "distance"]
Width = Annotated[int, Field(ge=4, le=4096)]
HiddenWidth = Annotated[int, Field(ge=0, le=4096)]
Depth = Annotated[int, Field(ge=1, le=48)]
Heads = Annotated[int, Field(ge=1, le=64)]
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]

VIT_B = {"width": 768, "depth": 12, "heads": 12, "expert_ratio": 4, "dropout": 0.0}


class MethodSettings(Settings):
    """A method's settings, which also build its aggregator. Every method has a head and a tile classifier.

    A subclass's docstring is its summary in `list methods`, and a field's docstring is its help there.
    """

    needs_coordinates: ClassVar[bool] = False
    needs_negative: ClassVar[bool] = False
    needs_two_classes: ClassVar[bool] = False
    own_tile_score: ClassVar[OwnTileScore | None] = None
    """The kind of score that the aggregator gives each tile. If it gives none, Grad-CAM is shown instead."""
    paper_size: ClassVar[Mapping[str, Any]] = {}
    """The settings that the preset `paper` stands for."""
    training_defaults: ClassVar[Mapping[str, Any]] = {}
    """Training settings that suit this method better than the common ones."""
    follows_cohort: ClassVar[tuple[str, ...]] = ()
    """The settings that `suited_to` may change."""

    method: str
    fusion: Fusion = "none"
    """How the hyperbolic head fuses Euclidean and hyperbolic embeddings. With none, the head is linear."""
    curvature: float = Field(0.1, gt=0, le=10)
    """Curvature c of the Poincaré ball."""
    literal_fusion: bool = False
    """Use the fusion exactly as the paper prints it. For add and concatenate, that reduces to a linear layer."""
    head_width: Width = 128
    """Width of the hyperbolic head."""
    dropout: Dropout = 0.1
    """Share of activations dropped in training."""
    tile_training: TileTraining = "self-training"
    """self-training fits the tile classifier first, on pseudo-labels; max-pooling, jointly on each slide's top tile."""
    tile_hidden: HiddenWidth = 128
    """Width of the tile classifier's hidden layer; 0 makes it linear."""
    tile_context: bool = True
    """Let a self-trained detector take a tile's neighbours into account when it scores the tile."""
    tile_vote: Share = 0.0
    """Weight of the tile classifier in the slide's probabilities."""
    plain_vote: Share = 0.0
    """Weight of a plain ABMIL, trained beside the method, in what tile_vote leaves."""

    @abstractmethod
    def build(self, problem: "Problem") -> "Aggregator": ...

    @property
    def expert_count(self) -> int:
        """The number of experts in each block, or 0 for a method without experts."""
        return 0

    def suited_to(self, problem: "Problem") -> Self:
        """Return a copy in which the `follows_cohort` settings that the user did not set are chosen for the cohort."""
        return self

    def as_asked(self) -> dict[str, Any]:
        """Return the settings, with None for those that `suited_to` is left to choose."""
        left = set(self.follows_cohort) - self.model_fields_set
        return self.model_dump(exclude={"method"}) | dict.fromkeys(left)

    def check_task(self, task: Task) -> None:
        classes = len(task.classes)
        if self.needs_negative and not (task.is_focal or task.is_score):
            raise CohortError(
                f"The method '{self.method}' needs a negative class, whose slides hold no finding. "
                "Name one as negative, or choose another method."
            )
        if self.needs_two_classes and classes != 2:
            raise CohortError(f"The method '{self.method}' takes two classes, not {classes}. Choose another method.")

    def check_coordinates(self, source: Path | str | None = None, *, present: bool) -> None:
        if self.needs_coordinates and not present:
            raise FeatureError(
                f"The method '{self.method}' needs the tiles' coordinates, and these features have none. "
                "Embed the slide with 'embed', or choose another method.",
                source,
            )


class TransformerSettings(MethodSettings):
    width: Width = 128
    """Width of the transformer."""
    heads: Heads = 4
    """Number of attention heads."""

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.width % self.heads or self.width % 4:
            raise ValueError(f"width ({self.width}) must be a multiple of 4 and of heads ({self.heads})")
        return self


class FeedForwardSettings(TransformerSettings):
    expert_ratio: int = Field(2, ge=1, le=16)
    """Hidden width of each expert or feed-forward layer, as a multiple of the transformer's width."""


class ExpertSettings(FeedForwardSettings):
    experts: int = Field(4, ge=1, le=64)
    """Number of experts in each block."""
    top_k: int = Field(2, ge=1)
    """Number of experts that each tile passes through. With 1, only the balance loss trains the router."""
    balance_weight: float = Field(0.01, ge=0)
    """Weight of the load-balancing loss, which spreads the tiles evenly over the experts."""

    @property
    def expert_count(self) -> int:
        return self.experts

    @model_validator(mode="after")
    def _check_top_k(self) -> Self:
        if self.top_k > self.experts:
            raise ValueError(f"top_k ({self.top_k}) cannot exceed experts ({self.experts})")
        return self


class PoolingSettings(MethodSettings):
    own_tile_score: ClassVar[OwnTileScore] = "attention"

    width: Width = 128
    """Width of the first layer."""
    attention_width: Width = 64
    """Hidden width of the attention."""
