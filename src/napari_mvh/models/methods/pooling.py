"""Mean and max pooling, which train only the head. A tile's own score is the head's output for that tile alone.

Snuffy's paper pools the tiles' scores, and MVH-MIL's pools their features. With a linear head, both give the same mean
but different maxima, so max pooling offers both. With several findings, each takes its own best tile.
"""

from typing import Literal

from torch import Tensor, nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import MethodSettings
from napari_mvh.models.packs import Pack
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.evidence import best_tile_logits, log_odds


class _HeadOnlySettings(MethodSettings):
    own_tile_score = "probability"
    training_defaults = {"learning_rate": 3e-3}


class MeanSettings(_HeadOnlySettings):
    """The mean of the tiles' features, then the head."""

    method: Literal["mean"] = "mean"

    def build(self, problem: Problem) -> Aggregator:
        return MeanPooling(problem)


class MaxSettings(_HeadOnlySettings):
    """The head scores each tile, and the best tile decides."""

    method: Literal["max"] = "max"
    over: Literal["scores", "features"] = "scores"
    """Take the maximum of the tiles' scores, as Snuffy's paper does, or of each feature, as MVH-MIL's does."""

    def build(self, problem: Problem) -> Aggregator:
        return MaxPooling(self, problem)


class _PlainPooling(Aggregator):
    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.width = problem.feature_width
        self.task = problem.task

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(tiles.features.detach())

    def tile_scores(self, encoded: Encoded, pooled: Pooled, head: nn.Module) -> Tensor:
        return self._evidence(encoded.tokens, head).sigmoid()

    def _evidence(self, tokens: Tensor, head: nn.Module) -> Tensor:
        return log_odds(map_rows(head, tokens), self.task.findings)


class MeanPooling(_PlainPooling):
    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        return Pooled(encoded.tokens.mean(0))

    def pool_pack(self, pack: Pack) -> tuple[Tensor, dict[str, Tensor]]:
        return pack.attention(pack.features.new_zeros(())) @ pack.features, {}


class MaxPooling(_PlainPooling):
    def __init__(self, settings: MaxSettings, problem: Problem) -> None:
        super().__init__(problem)
        self.over_scores = settings.over == "scores"

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        return Pooled(encoded.tokens if self.over_scores else encoded.tokens.max(0).values)

    def logits(self, pooled: Pooled, head: nn.Module) -> Tensor:
        if not self.over_scores:
            return head(pooled.vector)
        best = self._evidence(pooled.vector.detach(), head).argmax(0)  # only these need a gradient
        return best_tile_logits(self._evidence(pooled.vector[best], head), self.task.findings, self.task.head_width)
