"""DSMIL (Li, Li and Eliceiri, 2021): each finding's critical tile is the query by which all tiles are weighed.

Both streams are trained by a softmax over the classes, not by a sigmoid for each. As in the authors' code, the values
are the features themselves and only the bag stream predicts. There is one magnification and no contrastive pretraining.
"""

from torch import Tensor, nn

from napari_mvh.models.baselines.settings import DsmilSettings
from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Sizes, Tiles
from napari_mvh.nn.attention.dense import similarities
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.evidence import best_tile_logits


class Dsmil(Aggregator):
    def __init__(self, settings: DsmilSettings, sizes: Sizes) -> None:
        super().__init__()
        features, hidden = sizes.feature_width, settings.attention_width
        self.width, self.sizes = features * len(sizes.findings), sizes
        self.critic = nn.Linear(features, len(sizes.findings))
        self.query = nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.Tanh())
        self.dropout = nn.Dropout(settings.dropout)

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(tiles.features.detach())

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        evidence, queries = self.critic(encoded.tokens), map_rows(self.query, encoded.tokens)
        attention = similarities(queries[evidence.argmax(0)], queries).softmax(1)

        def losses(label: int) -> dict[str, Tensor]:
            logits = best_tile_logits(evidence, self.sizes.findings, self.sizes.classes)
            return {"critical tile": -logits.log_softmax(0)[label]}

        return Pooled(self.dropout((attention @ encoded.tokens).flatten()), attention.T, losses)
