"""ABMIL (Ilse, Tomczak and Welling, 2018), plain or gated.

Unlike the paper's, it starts from tile features, has dropout after the first layer, and gives a logit for each class.
"""

from napari_mvh.models.baselines.settings import IlseSettings
from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Sizes, Tiles
from napari_mvh.nn.pooling import AttentionScorer, Embedding


class Abmil(Aggregator):
    def __init__(self, settings: IlseSettings, sizes: Sizes) -> None:
        super().__init__()
        self.width = settings.width
        self.embed = Embedding(sizes.feature_width, self.width, settings.dropout)
        self.scorer = AttentionScorer(self.width, settings.attention_width, gated=settings.gated)

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(self.embed(tiles.features))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        attention = self.scorer(encoded.tokens).softmax(0)
        return Pooled(attention @ encoded.tokens, attention)
