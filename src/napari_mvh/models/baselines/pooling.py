"""Mean pooling of the features themselves, with nothing learned before it."""

from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Tiles


class MeanPooling(Aggregator):
    def __init__(self, feature_width: int) -> None:
        super().__init__()
        self.width = feature_width

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(tiles.features.detach())

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        return Pooled(encoded.tokens.mean(0))
