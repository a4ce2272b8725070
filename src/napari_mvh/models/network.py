"""One trainable slide model: a tile classifier, an aggregator and a head."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from napari_mvh.features.bag import Bag
from napari_mvh.models.aggregator import Encoded, Pooled, Problem, Tiles
from napari_mvh.models.method_settings import MethodSettings
from napari_mvh.models.tile_classifier import TileClassifier
from napari_mvh.nn import GeometricFusion, PoincareBall, ProjectionClassifier

UNIT_BALL = PoincareBall(1.0)


@dataclass(frozen=True)
class Scored:
    """A bag after the tile classifier."""

    tiles: Tiles
    tile_logits: Tensor
    vote_logits: Tensor


@dataclass(frozen=True)
class Output:
    log_probabilities: Tensor
    """Both branches mixed, before calibration."""
    bag_logits: Tensor
    encoded: Encoded
    attention: Tensor | None
    """The aggregator's own score for each tile: a detector's for any finding, a subtyper's for the likeliest class."""
    vector: Tensor
    """What the head was given."""


class SlideNetwork(nn.Module):
    feature_mean: Tensor
    feature_std: Tensor

    def __init__(self, settings: MethodSettings, problem: Problem) -> None:
        super().__init__()
        self.task = problem.task
        self.settings = settings
        self.register_buffer("feature_mean", torch.zeros(problem.feature_width))
        self.register_buffer("feature_std", torch.ones(problem.feature_width))
        self.tile_classifier = TileClassifier(settings, problem)
        self.aggregator = settings.build(problem)
        self.head = _head(settings, self.aggregator.width, self.task.head_width)
        # A classifier that was fitted to tiles is surer of a slide's best tile than it should be of the slide.
        self.vote_scale = nn.Parameter(torch.ones(()), requires_grad=False)
        self.vote_bias = nn.Parameter(torch.zeros(self.task.head_width), requires_grad=False)

    def standardise(self, features: Tensor) -> Tensor:
        return (features - self.feature_mean).div_(self.feature_std)

    def tensors(self, bag: Bag) -> tuple[Tensor, Tensor | None]:
        """The bag's standardised features and its cells, on this network's device."""
        device = self.feature_mean.device
        cells = None if bag.layout is None else torch.as_tensor(bag.layout.cells, device=device)
        return self.standardise(torch.as_tensor(bag.features, dtype=torch.float32, device=device)), cells

    def score(self, bag: Bag) -> Scored:
        self.settings.check_coordinates(present=bag.layout is not None)
        features, cells = self.tensors(bag)
        logits = self.tile_classifier(features, cells)
        evidence = self.tile_classifier.evidence(logits)
        generator = None if self.training else torch.Generator().manual_seed(0)
        votes = self.tile_classifier.vote(logits, evidence) * self.vote_scale + self.vote_bias
        return Scored(Tiles(features, cells, evidence.detach(), generator), logits, votes)

    def aggregate(self, tiles: Tiles) -> tuple[Tensor, Encoded, Pooled]:
        """The logits of the aggregator and head alone, and the steps that led to them."""
        encoded = self.aggregator.encode(tiles)
        pooled = self.aggregator.pool(encoded, tiles)
        return self.aggregator.logits(pooled, self.head), encoded, pooled

    def forward(self, scored: Scored) -> Output:
        bag_logits, encoded, pooled = self.aggregate(scored.tiles)
        mixed = self.task.combine(bag_logits, scored.vote_logits, self.settings.tile_vote)
        own = self.aggregator.tile_scores(encoded, pooled, self.head)
        if own is not None and own.ndim == 2:
            own = own.amax(1) if self.task.is_focal else own[:, mixed.argmax()]
        return Output(mixed, bag_logits, encoded, own, pooled.vector)

    def in_unit_ball(self, vector: Tensor) -> Tensor:
        """A slide's point in a hyperbolic head's ball, scaled to radius 1. Several vectors count as their mean."""
        assert isinstance(self.head, nn.Sequential)
        norm, layer, *_ = self.head
        assert isinstance(layer, GeometricFusion | ProjectionClassifier)
        return layer.embed(norm(vector.reshape(-1, vector.shape[-1]).mean(0))) * math.sqrt(layer.ball.curvature)


def _head(settings: MethodSettings, width: int, classes: int) -> nn.Module:
    if settings.fusion == "none":
        return nn.Linear(width, classes)
    inner = settings.head_width
    curvature = settings.curvature
    literal = settings.literal_fusion
    # The hyperbolic layers are initialised for inputs of unit scale. A lone number would not survive normalising.
    norm = nn.LayerNorm(width) if width > 1 else nn.Identity()
    if settings.fusion == "projection":
        return nn.Sequential(norm, ProjectionClassifier(width, inner, classes, curvature, literal=literal))
    fusion = GeometricFusion(width, inner, settings.fusion, curvature, literal=literal)
    return nn.Sequential(norm, fusion, nn.Linear(inner, classes))
