"""ABMIL (Ilse, Tomczak and Welling, 2018), plain or gated.

Unlike the paper's, it starts from tile features, has dropout after the first layer, and gives a logit for each class.
"""

from typing import Literal

from torch import Tensor

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import PoolingSettings, Width
from napari_mvh.models.packs import Pack
from napari_mvh.nn.pooling import AttentionScorer, Embedding


class IlseSettings(PoolingSettings):
    paper_size = {"width": 500, "attention_width": 128}

    width: Width = 500
    attention_width: Width = 128
    gated: bool = False
    """Use gated attention."""

    def build(self, problem: Problem) -> Aggregator:
        return Abmil(self, problem)


class AbmilSettings(IlseSettings):
    """Attention-based pooling, the usual baseline."""

    method: Literal["abmil"] = "abmil"


class GatedAbmilSettings(IlseSettings):
    """Attention-based pooling with a gate."""

    method: Literal["gated-abmil"] = "gated-abmil"
    width: Width = 128
    attention_width: Width = 64
    gated: bool = True


class Abmil(Aggregator):
    def __init__(self, settings: IlseSettings, problem: Problem) -> None:
        super().__init__()
        self.width = settings.width
        self.embed = Embedding(problem.feature_width, self.width, settings.dropout)
        self.scorer = AttentionScorer(self.width, settings.attention_width, gated=settings.gated)

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(self.embed(tiles.features))

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        attention = self.scorer(encoded.tokens).softmax(0)
        return Pooled(attention @ encoded.tokens, attention)

    def pool_pack(self, pack: Pack) -> tuple[Tensor, dict[str, Tensor]]:
        tokens = self.embed(pack.features)
        return pack.attention(self.scorer(tokens)) @ tokens, {}
