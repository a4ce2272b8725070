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
    """What a network is built for."""

    task: Task
    feature_width: int
    typical_tiles: int | None = None
    """The median size of the cohort's bags, where the network is to be trained."""
    has_coordinates: bool = True
    """Whether all those bags have them."""


@dataclass(frozen=True)
class Encoded:
    """A bag after `Aggregator.encode`."""

    tokens: Tensor
    """One row for each tile. Grad-CAM looks here, so any LayerNorm comes first: its gradient ignores the token."""
    other_tokens: Tensor | None = None
    """Those that stand for no tile. A class token comes first."""
    routes: list[Tensor] = field(default_factory=list)
    """Each tile's first-choice expert, in each block whose routing affects the verdict."""
    losses: dict[str, Tensor] = field(default_factory=dict)
    """Extra losses by name, already weighted."""
    grouping: Tensor | None = None
    """For a method that pools in two tiers: each tile's group, or each group's place."""


@dataclass(frozen=True)
class Pooled:
    """A bag after `Aggregator.pool`."""

    vector: Tensor
    tile_scores: Tensor | None = None
    """The method's own score from 0 to 1, as (tiles,) or (tiles, findings). Attention is not a sign of tumour."""
    label_losses: Callable[[int], dict[str, Tensor]] = lambda _: {}
    """Extra losses that need the slide's label, already weighted. The prediction itself never sees the label."""


@dataclass(frozen=True)
class TrainingSet:
    """The slides of one fit, labelled by class, for an aggregator that learns from all before the first epoch."""

    training: Sequence[Example]
    validation: Sequence[Example]
    standardised: Callable[[Bag], Tensor]
    """Gives a bag's features as the aggregator receives them."""
    stage: str
    """The name of the fit, for progress."""


class Aggregator(nn.Module, ABC):
    """Turns a bag into one vector of `width` numbers, in two steps so that Grad-CAM can sit between them."""

    width: int

    @abstractmethod
    def encode(self, tiles: Tiles) -> Encoded: ...

    @abstractmethod
    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled: ...

    def pool_pack(self, pack: Pack) -> tuple[Tensor, dict[str, Tensor]] | None:
        """For speed alone: the vectors of several small bags at once, and their mean extra losses.

        None for a method that takes bags one at a time.
        """
        return None

    def logits(self, pooled: Pooled, head: nn.Module) -> Tensor:
        """The slide's logits. A method that pools into several vectors says here how theirs are joined."""
        return head(pooled.vector)

    def tile_scores(self, encoded: Encoded, pooled: Pooled, head: nn.Module) -> Tensor | None:
        return pooled.tile_scores

    def fit_to_cohort(self, cohort: TrainingSet, head: nn.Module) -> Steps[None]:
        """Learn from the cohort as a whole, before the training loop. Most methods have nothing to do here."""
        yield from ()
