"""What an aggregator learns from the cohort as a whole, before the training loop. Only DGMIL has such a stage."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_mvh.features.bag import Bag
from napari_mvh.models.interface import Aggregator
from napari_mvh.models.methods.dgmil import Dgmil
from napari_mvh.models.network import SlideNetwork
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.clusters import GaussianClusters
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.calibration import calibrated_loss
from napari_mvh.training.examples import Example

_SAMPLED_TILES = 20_000
"""From the negative slides, and as many from the positive ones."""
_STEPS = 100
_BATCH_TILES = 128
_PROJECTION_RATE, _HEAD_RATE = 1e-3, 2e-2


@singledispatch
def fit_to_cohort(
    aggregator: Aggregator, network: SlideNetwork, training: Sequence[Example], validation: Sequence[Example], name: str
) -> Steps[None]:
    yield from ()


@fit_to_cohort.register
def _fit_dgmil(
    aggregator: Dgmil, network: SlideNetwork, training: Sequence[Example], validation: Sequence[Example], name: str
) -> Steps[None]:
    yield from _DgmilFit(aggregator, network, training, validation, f"{name}: distances from normal tissue").run()


@dataclass(frozen=True)
class _DgmilFit:
    dgmil: Dgmil
    network: SlideNetwork
    training: Sequence[Example]
    validation: Sequence[Example]
    stage: str

    def run(self) -> Steps[None]:
        dgmil, settings, negative = self.dgmil, self.dgmil.settings, self.network.tile_classifier.negative
        normal = yield from self._sample([example for example in self.training if example.label == negative])
        mixed = yield from self._sample([example for example in self.training if example.label != negative])
        unprojected = GaussianClusters(settings.clusters, normal.shape[1]).to(normal.device)
        unprojected.fit(normal)
        normal_scores, mixed_scores = map_rows(unprojected, normal), map_rows(unprojected, mixed)
        best_loss, best = math.inf, dgmil.state_dict()
        for done in range(settings.rounds):
            progress = Progress(self.stage, done, settings.rounds)
            yield from self._fit_projection(self._top(normal, -normal_scores), self._top(mixed, mixed_scores), progress)
            with torch.no_grad():
                dgmil.normal_tissue.fit(map_rows(dgmil.project, normal))
            normal_scores, mixed_scores = dgmil.distances(normal), dgmil.distances(mixed)
            if (loss := (yield from self._validation_loss(progress))) < best_loss:
                best_loss, best = loss, copy.deepcopy(dgmil.state_dict())
        dgmil.load_state_dict(best)
        yield from self._fit_head(Progress(self.stage, 1, 1))

    def _sample(self, examples: Sequence[Example]) -> Steps[Tensor]:
        parts = []
        for example in examples:
            yield Progress(self.stage)
            features = example.load().features
            rows = torch.randperm(len(features))[: math.ceil(_SAMPLED_TILES / len(examples))].numpy()
            parts.append(self.network.tensors(Bag(features[rows]))[0])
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
            scores.append(self.dgmil.distances(self.network.tensors(example.load())[0]).mean())
        return torch.stack(scores)

    def _validation_loss(self, progress: Progress) -> Steps[float]:
        scores = (yield from self._slide_scores(self.validation, progress)).cpu().numpy()
        scores = (scores - scores.mean()) / (scores.std() or 1)
        positive = np.array([example.label != self.network.tile_classifier.negative for example in self.validation])
        return calibrated_loss(np.stack([-scores, scores], axis=1), positive.astype(np.int64))

    def _fit_head(self, progress: Progress) -> Steps[None]:
        """On one number a head starts as likely wrong as right, and the training loop's steps are too small for it."""
        scores = yield from self._slide_scores(self.training, progress)
        self.dgmil.score_mean.copy_(scores.mean())
        self.dgmil.score_std.fill_(float(scores.std(correction=0)) or 1.0)
        vectors = ((scores - self.dgmil.score_mean) / self.dgmil.score_std)[:, None]
        labels = torch.tensor([example.label for example in self.training], device=scores.device)
        optimiser = torch.optim.Adam(self.network.head.parameters(), _HEAD_RATE)
        for _ in range(2 * _STEPS):
            yield progress
            functional.cross_entropy(self.network.head(vectors), labels, weight=1 / labels.bincount()).backward()
            optimiser.step()
            optimiser.zero_grad()
