"""The aggregator, which is the part of a slide model that differs from method to method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch import Tensor, nn

from napari_mvh.features.bag import Bag
from napari_mvh.models.examples import Example
from napari_mvh.models.packs import Pack
from napari_mvh.models.packs import Tiles as Tiles  # methods import it from here, with the rest of their interface
from napari_mvh.models.tasks.interface import Task
from napari_mvh.progress import Steps


@dataclass(frozen=True)
class Problem:
    """The task and the kind of bags that a network is built for."""

    task: Task
    feature_width: int
    typical_tiles: int | None = None
    """The median number of tiles in the training bags. It is None for a network that is only loaded."""
    has_coordinates: bool = True
    """Whether every training bag has tile coordinates."""


@dataclass(frozen=True)
class Encoded:
    """A bag after `Aggregator.encode`."""

    tokens: Tensor
    """One row for each tile. Grad-CAM differentiates with respect to these, so apply any LayerNorm before them."""
    other_tokens: Tensor | None = None
    """The tokens that belong to no tile, with the class token first."""
    routes: list[Tensor] = field(default_factory=list)
    """Each tile's first-choice expert, in each block whose routing affects the verdict."""
    losses: dict[str, Tensor] = field(default_factory=dict)
    """Extra losses by name, already weighted."""
    grouping: Tensor | None = None
    """For a method that groups tiles: the group of each tile, or the position of each group."""


@dataclass(frozen=True)
class Pooled:
    """A bag after `Aggregator.pool`."""

    vector: Tensor
    tile_scores: Tensor | None = None
    """The method's own score from 0 to 1, as (tiles,) or (tiles, findings). High attention does not mean tumour."""
    label_losses: Callable[[int], dict[str, Tensor]] = lambda _: {}
    """Takes the slide's label and returns extra losses, already weighted. The prediction never sees the label."""


@dataclass(frozen=True)
class TrainingSet:
    """The slides of one training run, labelled by class, as `Aggregator.fit_to_cohort` receives them."""

    training: Sequence[Example]
    validation: Sequence[Example]
    standardised: Callable[[Bag], Tensor]
    """Returns a bag's features, standardised as the aggregator receives them."""
    stage: str
    """The name of the training run, to show in progress events."""


class Aggregator(nn.Module, ABC):
    """Turns a bag into one vector of `width` numbers, in two steps so that Grad-CAM can sit between them."""

    width: int

    @abstractmethod
    def encode(self, tiles: Tiles) -> Encoded: ...

    @abstractmethod
    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled: ...

    def pool_pack(self, pack: Pack) -> tuple[Tensor, dict[str, Tensor]] | None:
        """Pool several small bags at once, which is faster, and return their vectors and mean extra losses.

        A method that takes bags only one at a time returns None.
        """
        return None

    def logits(self, pooled: Pooled, head: nn.Module) -> Tensor:
        """Compute the slide's logits. A method that pools into several vectors overrides this to combine them."""
        return head(pooled.vector)

    def tile_scores(self, encoded: Encoded, pooled: Pooled, head: nn.Module) -> Tensor | None:
        return pooled.tile_scores

    def fit_to_cohort(self, cohort: TrainingSet, head: nn.Module) -> Steps[None]:
        """Learn from the cohort as a whole, before the training loop. Most methods have nothing to do here."""
        yield from ()
