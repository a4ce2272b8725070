"""ABMIL (Ilse, Tomczak and Welling, 2018) on tile features, with dropout after the first layer."""

from torch import nn

from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Tiles
from napari_mvh.models.settings import AbmilSettings
from napari_mvh.nn.pooling import AttentionScorer


class Abmil(Aggregator):
    def __init__(self, settings: AbmilSettings, feature_width: int) -> None:
        super().__init__()
        self.width = settings.width
        self.embed = nn.Sequential(nn.Linear(feature_width, self.width), nn.ReLU(), nn.Dropout(settings.dropout))
        self.scorer = AttentionScorer(self.width, settings.attention_width, gated=settings.gated)

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(self.embed(tiles.features))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        attention = self.scorer(encoded.tokens).softmax(0)
        return Pooled(attention @ encoded.tokens, attention)
