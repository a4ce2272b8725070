"""Snuffy's attention-pooling branch. Its max-pooling branch is the tile classifier that every model has."""

from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import Depth, Heads, HiddenWidth, MethodSettings, Share, TileTraining
from napari_mvh.nn import SparseAttention
from napari_mvh.nn.attention.sparse import top_tiles, with_random_tiles
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.experts import feed_forward


class SnuffySettings(MethodSettings):
    """Snuffy: a max-pooling branch and a sparse transformer."""

    own_tile_score = "probability"
    paper_size = {"projected_width": 0, "top_tiles": 200, "random_tiles": 700}
    training_defaults = {"epochs": 40, "patience": 10}  # it learns slowly, with no tile classifier to guide it

    method: Literal["snuffy"] = "snuffy"
    projected_width: HiddenWidth = 128
    """Width to project the features to, if they are more than twice as wide. 0 never projects, as in the paper."""
    depth: Depth = 1
    """Number of transformer blocks."""
    heads: Heads = 4
    """Number of attention heads. It is lowered, if necessary, to a number that divides the width."""
    top_tiles: int = Field(100, ge=1, le=4096)
    """Number of highest-scoring tiles that all tiles attend to (the class-related global tiles)."""
    random_tiles: int = Field(100, ge=0, le=4096)
    """Number of random tiles that all tiles attend to."""
    form: Literal["definition", "released"] = "definition"
    """Whether attention follows the paper's Definition 1 or the authors' released code."""
    tile_training: TileTraining = "max-pooling"
    tile_hidden: HiddenWidth = 0
    tile_vote: Share = 0.5

    def build(self, problem: Problem) -> Aggregator:
        return Snuffy(self, problem)


class _Block(nn.Module):
    def __init__(self, settings: SnuffySettings, width: int) -> None:
        super().__init__()
        heads = max(count for count in range(1, settings.heads + 1) if width % count == 0)
        self.attention = SparseAttention(width, heads, settings.form, settings.dropout)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), feed_forward(width, 4 * width, nn.ReLU))

    def forward(self, tokens: Tensor, global_tiles: Tensor) -> Tensor:
        return map_rows(lambda rows: rows + self.feed_forward(rows), self.attention(tokens, global_tiles), reuse=True)


class Snuffy(Aggregator):
    """Snuffy's sparse transformer. As in the paper, it has no positions or class token, and pools by the mean.

    The paper's is as wide as the features. Here wide features are projected by default, as time grows with width².
    """

    def __init__(self, settings: SnuffySettings, problem: Problem) -> None:
        super().__init__()
        projects = 0 < 2 * settings.projected_width < problem.feature_width
        self.width = settings.projected_width if projects else problem.feature_width
        self.embed = nn.Linear(problem.feature_width, self.width) if projects else nn.Identity()
        self.top_tiles = settings.top_tiles
        self.random_tiles = settings.random_tiles
        self.blocks = nn.ModuleList(_Block(settings, self.width) for _ in range(settings.depth))
        self.norm = nn.LayerNorm(self.width)

    def encode(self, tiles: Tiles) -> Encoded:
        tokens = self.embed(tiles.features)
        top = top_tiles(tiles.evidence, self.top_tiles)
        for block in self.blocks:
            tokens = block(tokens, with_random_tiles(top, len(tokens), self.random_tiles, tiles.generator))
        return Encoded(map_rows(self.norm, tokens, reuse=True))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        return Pooled(encoded.tokens.mean(0), tiles.evidence.sigmoid())
