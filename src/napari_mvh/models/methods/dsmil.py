"""DSMIL (Li, Li and Eliceiri, 2021): tiles are weighted by their similarity to each finding's highest-scoring tile.

Both streams are trained by a softmax over the classes, not by a sigmoid for each. As in the authors' code, the values
are the features themselves and only the bag stream predicts. There is one magnification and no contrastive pretraining.
"""

from typing import Literal

from torch import Tensor, nn

from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import MethodSettings, Width
from napari_mvh.nn.attention.dense import similarities
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.evidence import best_tile_logits


class DsmilSettings(MethodSettings):
    """DSMIL: tiles are weighted by their similarity to the most suspicious one."""

    own_tile_score = "attention"
    paper_size = {"attention_width": 128, "dropout": 0.0}

    method: Literal["dsmil"] = "dsmil"
    attention_width: Width = 64
    """Width of the queries."""

    def build(self, problem: Problem) -> Aggregator:
        return Dsmil(self, problem)


class Dsmil(Aggregator):
    def __init__(self, settings: DsmilSettings, problem: Problem) -> None:
        super().__init__()
        features = problem.feature_width
        hidden = settings.attention_width
        self.width = features * len(problem.task.findings)
        self.task = problem.task
        self.critic = nn.Linear(features, len(problem.task.findings))
        self.query = nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.Tanh())
        self.dropout = nn.Dropout(settings.dropout)

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(tiles.features.detach())

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        evidence = self.critic(encoded.tokens)
        queries = map_rows(self.query, encoded.tokens)
        attention = similarities(queries[evidence.argmax(0)], queries).softmax(1)

        def losses(label: int) -> dict[str, Tensor]:
            logits = best_tile_logits(evidence, self.task.findings, self.task.head_width)
            return {"critical tile": -logits.log_softmax(0)[label]}

        return Pooled(self.dropout((attention @ encoded.tokens).flatten()), attention.T, losses)
