"""S4MIL (Fillioux et al., 2023): one S4D layer along the tiles, then each channel's maximum.

Tiles come in raster order. The paper's optional loss on annotated tiles is left to the shared tile classifier.
"""

from typing import Literal

from pydantic import Field
from torch import nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import MethodSettings, Width
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.gelu import Gelu
from napari_mvh.nn.pooling import Embedding
from napari_mvh.nn.s4d import S4d


class S4milSettings(MethodSettings):
    """S4MIL: a diagonal state-space layer along the tiles in raster order, then a maximum."""

    paper_size = {"width": 512, "modes": 16, "dropout": 0.0}

    method: Literal["s4mil"] = "s4mil"
    width: Width = 128
    """Number of channels in the state-space layer."""
    modes: int = Field(8, ge=1, le=256)
    """Number of complex modes in each channel, which is half the size of its state."""

    def build(self, problem: Problem) -> Aggregator:
        return S4mil(self, problem)


class S4mil(Aggregator):
    def __init__(self, settings: S4milSettings, problem: Problem) -> None:
        super().__init__()
        self.width = width = settings.width
        self.embed = nn.Sequential(Embedding(problem.feature_width, width, 0.0), nn.LayerNorm(width))
        self.state_space = S4d(width, settings.modes)
        self.mix = nn.Sequential(Gelu(), nn.Dropout(settings.dropout), nn.Linear(width, 2 * width), nn.GLU())

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(map_rows(self.mix, self.state_space(self.embed(tiles.features)), reuse=True))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        return Pooled(encoded.tokens.max(0).values)
