"""Mean and max pooling, with nothing learned but the head. A tile's own score is the head's verdict on it alone.

Snuffy's paper pools the tiles' scores, and MVH-MIL's their features. Under a linear head that is the same for the mean,
but not for the maximum, which has both forms. With several findings, each takes its own best tile.
"""

from torch import Tensor, nn

from napari_mvh.models.baselines.settings import MaxSettings
from napari_mvh.models.common_settings import MethodSettings
from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Sizes, Tiles
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.evidence import best_tile_logits, log_odds


class _PlainPooling(Aggregator):
    def __init__(self, settings: MethodSettings, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.sizes = sizes.feature_width, sizes

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(tiles.features.detach())

    def tile_scores(self, encoded: Encoded, pooled: Pooled, head: nn.Module) -> Tensor:
        return self._evidence(encoded.tokens, head).sigmoid()

    def _evidence(self, tokens: Tensor, head: nn.Module) -> Tensor:
        return log_odds(map_rows(head, tokens), self.sizes.findings)


class MeanPooling(_PlainPooling):
    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        return Pooled(encoded.tokens.mean(0))


class MaxPooling(_PlainPooling):
    def __init__(self, settings: MaxSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.over_scores = settings.over == "scores"

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        return Pooled(encoded.tokens if self.over_scores else encoded.tokens.max(0).values)

    def logits(self, pooled: Pooled, head: nn.Module) -> Tensor:
        if not self.over_scores:
            return head(pooled.vector)
        best = self._evidence(pooled.vector.detach(), head).argmax(0)  # only these need a gradient
        return best_tile_logits(self._evidence(pooled.vector[best], head), self.sizes.findings, self.sizes.classes)
