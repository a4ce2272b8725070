"""S4MIL (Fillioux et al., 2023): one S4D layer along the tiles, then each channel's maximum.

Tiles come in raster order. The paper's optional loss on annotated tiles is left to the shared tile classifier.
"""

from torch import nn

from napari_mvh.models.baselines.settings import S4milSettings
from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Sizes, Tiles
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.gelu import Gelu
from napari_mvh.nn.pooling import Embedding
from napari_mvh.nn.s4d import S4d


class S4mil(Aggregator):
    def __init__(self, settings: S4milSettings, sizes: Sizes) -> None:
        super().__init__()
        self.width = width = settings.width
        self.embed = nn.Sequential(Embedding(sizes.feature_width, width, 0.0), nn.LayerNorm(width))
        self.state_space = S4d(width, settings.modes)
        self.mix = nn.Sequential(Gelu(), nn.Dropout(settings.dropout), nn.Linear(width, 2 * width), nn.GLU())

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(map_rows(self.mix, self.state_space(self.embed(tiles.features)), reuse=True))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        return Pooled(encoded.tokens.max(0).values)
