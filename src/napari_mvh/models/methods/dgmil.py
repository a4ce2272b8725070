"""DGMIL (Qu et al., 2022): a tile's score is its distance from normal tissue, and a slide's is the mean of those.

It is fitted to the whole cohort before the first epoch. Unlike the paper, it has no masked autoencoder, and each round
refits one projection of the original features instead of stacking a new one. Clusters come from a sample of tiles and
have shrunk covariances. The head turns the slide's score into logits, in place of a threshold.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.features.bag import Bag
from napari_mvh.models.aggregator import Aggregator, Encoded, Pooled, Problem, Tiles, TrainingSet
from napari_mvh.models.examples import Example
from napari_mvh.models.method_settings import HiddenWidth, MethodSettings
from napari_mvh.models.tasks.calibration import calibrated_loss
from napari_mvh.models.tasks.scoring import LOW
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.clusters import GaussianClusters
from napari_mvh.progress import Progress, Steps

_SAMPLED_TILES = 20_000
"""This many tiles are sampled from the negative slides, and as many from the positive ones."""
_STEPS = 100
_BATCH_TILES = 128
_PROJECTION_RATE = 1e-3
_HEAD_RATE = 2e-2


class DgmilSettings(MethodSettings):
    """DGMIL: tiles are scored by their distance from normal tissue. Needs a negative class and just one other."""

    needs_negative = True
    needs_two_classes = True
    own_tile_score = "distance"
    paper_size = {"width": 0}
    training_defaults = {"epochs": 2}  # the epochs only tune the head, after `fit_to_cohort`

    method: Literal["dgmil"] = "dgmil"
    width: HiddenWidth = 64
    """Width of the projection; 0 makes it as wide as the features."""
    clusters: int = Field(10, ge=1, le=100)
    """Number of clusters of the negative slides' tiles."""
    extreme_share: float = Field(0.1, gt=0, le=1)
    """Share of the positive slides' tiles, and of the negative slides', that get a pseudo-label."""
    rounds: int = Field(5, ge=1, le=100)
    """Number of times that the projection is refitted to new pseudo-labels. The best round on validation is kept."""

    def build(self, problem: Problem) -> Aggregator:
        return Dgmil(self, problem)


class Dgmil(Aggregator):
    score_mean: Tensor
    score_std: Tensor
    """The mean and standard deviation of the training slides' scores."""

    def __init__(self, settings: DgmilSettings, problem: Problem) -> None:
        super().__init__()
        self.width = 1
        self.settings = settings
        self.negative = LOW if problem.task.is_score else problem.task.negative
        width = settings.width or problem.feature_width
        self.project = nn.Linear(problem.feature_width, width)
        # This head serves only to train the projection, so it needs no running statistics.
        self.pseudo_label_head = nn.Sequential(
            nn.BatchNorm1d(width, track_running_stats=False), nn.ReLU(), nn.Linear(width, 2)
        )
        self.normal_tissue = GaussianClusters(settings.clusters, width)
        self.register_buffer("score_mean", torch.zeros(()))
        self.register_buffer("score_std", torch.ones(()))

    @torch.no_grad()
    def distances(self, features: Tensor) -> Tensor:
        return map_rows(lambda rows: self.normal_tissue(self.project(rows)), features)

    def encode(self, tiles: Tiles) -> Encoded:
        return Encoded(self.distances(tiles.features)[:, None])

    def pool(self, encoded: Encoded, tiles: Tiles) -> Pooled:
        distances = encoded.tokens[:, 0]
        # The expected squared distance within a Gaussian cluster is its width, which this maps to one half.
        bounded = distances / (distances + self.project.out_features)
        return Pooled((encoded.tokens.mean(0) - self.score_mean) / self.score_std, bounded)

    def fit_to_cohort(self, cohort: TrainingSet, head: nn.Module) -> Steps[None]:
        return _DgmilFit(self, head, cohort).run()


@dataclass(frozen=True)
class _DgmilFit:
    """Runs the paper's rounds of pseudo-labelling and projection, and then fits the head."""

    dgmil: Dgmil
    head: nn.Module
    cohort: TrainingSet

    @property
    def stage(self) -> str:
        return f"{self.cohort.stage}: distances from normal tissue"

    def run(self) -> Steps[None]:
        dgmil = self.dgmil
        settings = dgmil.settings
        negative = dgmil.negative
        normal = yield from self._sample([example for example in self.cohort.training if example.label == negative])
        mixed = yield from self._sample([example for example in self.cohort.training if example.label != negative])
        unprojected = GaussianClusters(settings.clusters, normal.shape[1]).to(normal.device)
        unprojected.fit(normal)
        normal_scores = map_rows(unprojected, normal)
        mixed_scores = map_rows(unprojected, mixed)
        best_loss = math.inf
        best = dgmil.state_dict()
        for done in range(settings.rounds):
            progress = Progress(self.stage, done, settings.rounds)
            yield from self._fit_projection(self._top(normal, -normal_scores), self._top(mixed, mixed_scores), progress)
            with torch.no_grad():
                dgmil.normal_tissue.fit(map_rows(dgmil.project, normal))
            normal_scores = dgmil.distances(normal)
            mixed_scores = dgmil.distances(mixed)
            if (loss := (yield from self._validation_loss(progress))) < best_loss:
                best_loss = loss
                best = copy.deepcopy(dgmil.state_dict())
        dgmil.load_state_dict(best)
        yield from self._fit_head(Progress(self.stage, 1, 1))

    def _sample(self, examples: Sequence[Example]) -> Steps[Tensor]:
        parts = []
        for example in examples:
            yield Progress(self.stage)
            features = example.load().features
            rows = torch.randperm(len(features))[: math.ceil(_SAMPLED_TILES / len(examples))].numpy()
            parts.append(self.cohort.standardised(Bag(features[rows])))
        return torch.cat(parts)

    def _top(self, features: Tensor, scores: Tensor) -> Tensor:
        return features[scores.topk(math.ceil(self.dgmil.settings.extreme_share * len(scores))).indices]

    def _fit_projection(self, negatives: Tensor, positives: Tensor, progress: Progress) -> Steps[None]:
        classifier = nn.Sequential(self.dgmil.project, self.dgmil.pseudo_label_head)
        optimiser = torch.optim.Adam(classifier.parameters(), _PROJECTION_RATE)
        labels = torch.arange(2, device=negatives.device).repeat_interleave(_BATCH_TILES)
        for _ in range(_STEPS):
            yield progress
            batch = torch.cat([tiles[torch.randint(len(tiles), (_BATCH_TILES,))] for tiles in (negatives, positives)])
            functional.cross_entropy(classifier(batch), labels).backward()
            optimiser.step()
            optimiser.zero_grad()

    def _slide_scores(self, examples: Sequence[Example], progress: Progress) -> Steps[Tensor]:
        scores = []
        for example in examples:
            yield progress
            scores.append(self.dgmil.distances(self.cohort.standardised(example.load())).mean())
        return torch.stack(scores)

    def _validation_loss(self, progress: Progress) -> Steps[float]:
        scores = (yield from self._slide_scores(self.cohort.validation, progress)).cpu().numpy()
        scores = (scores - scores.mean()) / (scores.std() or 1)
        positive = np.array([example.label != self.dgmil.negative for example in self.cohort.validation])
        return calibrated_loss(np.stack([-scores, scores], axis=1), positive.astype(np.int64))

    def _fit_head(self, progress: Progress) -> Steps[None]:
        """Fit the head to the slides' scores.

        With a single input, a random head points the wrong way half of the time, and the training loop's steps are too
        small to turn it.
        """
        scores = yield from self._slide_scores(self.cohort.training, progress)
        self.dgmil.score_mean.copy_(scores.mean())
        self.dgmil.score_std.fill_(float(scores.std(correction=0)) or 1.0)
        vectors = ((scores - self.dgmil.score_mean) / self.dgmil.score_std)[:, None]
        labels = torch.tensor([example.label for example in self.cohort.training], device=scores.device)
        optimiser = torch.optim.Adam(self.head.parameters(), _HEAD_RATE)
        for _ in range(2 * _STEPS):
            yield progress
            functional.cross_entropy(self.head(vectors), labels, weight=1 / labels.bincount()).backward()
            optimiser.step()
            optimiser.zero_grad()
