"""A method: the slide is the mean of its most suspicious tiles."""

from typing import Literal

from pydantic import Field
from torch import nn

from napari_mvh.extending import Aggregator, Encoded, MethodSettings, Pooled, Problem, Tiles


class TopMeanSettings(MethodSettings):
    """The mean of the tiles that the tile classifier finds most suspicious."""

    method: Literal["top-mean"] = "top-mean"
    top_tiles: int = Field(4, ge=1)
    """How many tiles are averaged."""

    def build(self, problem: Problem) -> Aggregator:
        return TopMean(self, problem)


class TopMean(Aggregator):
    width = 32

    def __init__(self, settings: TopMeanSettings, problem: Problem) -> None:
        super().__init__()
        self.top_tiles = settings.top_tiles
        self.embed = nn.Sequential(nn.Linear(problem.feature_width, self.width), nn.ReLU())

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(self.embed(tiles.features))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        count = min(self.top_tiles, len(encoded.tokens))
        rows = tiles.evidence.amax(1).topk(count).indices
        return Pooled(encoded.tokens[rows].mean(0))
