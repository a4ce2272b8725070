"""Samples and statistics of the training slides' tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from napari_mvh.arrays import Floats, Integers
from napari_mvh.features.bag import usable_std
from napari_mvh.models.examples import UNKNOWN, Example
from napari_mvh.models.familiarity import Familiarity
from napari_mvh.progress import Progress, Steps

_KEPT_NUMBERS = 100_000_000
"""This many features take 400 MB."""
_SUMMARISED_TILES = 20_000


@dataclass(frozen=True)
class TrainingTiles:
    """A bounded sample of labelled tiles, which is held in memory to fit the tile classifier."""

    features: Tensor
    labels: Tensor
    weights: Tensor
    """Each group's chance of being drawn."""
    group_sizes: Tensor
    """Consecutive tiles of one slide and one class form a group."""

    def draw(self, steps: int, handfuls: int, tiles: int) -> Tensor:
        """Draw rows, as (steps, handfuls, tiles). The tiles of a handful come from one group."""
        groups = torch.multinomial(self.weights, steps * handfuls, replacement=True).view(steps, handfuls, 1)
        starts = self.group_sizes.cumsum(0) - self.group_sizes
        return starts[groups] + torch.randint(2**62, (steps, handfuls, tiles)) % self.group_sizes[groups]


class TileCollector:
    def __init__(self, slides: int, classes: int, feature_width: int, seed: int) -> None:
        self._quota = max(8, _KEPT_NUMBERS // (slides * feature_width))
        self._rng = np.random.default_rng(seed)
        # The array is filled in place, because joining parts would need the memory twice. Unused rows take none.
        self._features = np.empty((slides * (self._quota + classes), feature_width), np.float32)
        self._filled = 0
        self._labels: list[Integers] = []

    def add(self, features: Floats, labels: Integers, priority: Floats | None = None) -> None:
        """Take a slide's labelled tiles. If there are too many, half the quota goes to the highest `priority`."""
        classes = np.unique(labels[labels != UNKNOWN])
        for label in classes:
            rows = np.flatnonzero(labels == label)
            quota = self._quota // len(classes) + 1
            if len(rows) > quota:
                first = 0 if priority is None else quota // 2
                rows = rows if priority is None else rows[np.argsort(-priority[rows])]
                rows = np.r_[rows[:first], self._rng.choice(rows[first:], quota - first, replace=False)]
            self._features[self._filled : self._filled + len(rows)] = features[rows]
            self._filled += len(rows)
            self._labels.append(labels[rows])

    def build(self) -> TrainingTiles:
        sizes = np.array([len(group) for group in self._labels])
        classes = np.array([group[0] for group in self._labels])
        # All classes count equally. Within a class, a slide counts by the square root of its size.
        weights = np.sqrt(sizes) / np.bincount(classes, np.sqrt(sizes))[classes]
        features = torch.from_numpy(self._features[: self._filled])
        labels = torch.from_numpy(np.concatenate(self._labels))
        return TrainingTiles(features, labels.long(), torch.from_numpy(weights), torch.from_numpy(sizes))


def feature_statistics(examples: Sequence[Example], stage: str) -> Steps[tuple[Floats, Floats]]:
    """Return the mean and the standard deviation of each feature over all tiles."""
    counts = []
    means = []
    variances = []
    for done, example in enumerate(examples):
        yield Progress(stage, done, len(examples))
        features = example.load().features
        counts.append(len(features))
        means.append(features.mean(0, dtype=np.float64))
        variances.append(features.var(0, dtype=np.float64))
    mean = np.average(means, axis=0, weights=counts)
    std = np.sqrt(np.average(np.add(variances, np.square(means - mean)), axis=0, weights=counts))
    return mean, usable_std(std)


def summarise_features(training: Sequence[Example], validation: Sequence[Example]) -> Steps[Familiarity | None]:
    """Fit the summary by which a model detects slides that are out of distribution.

    Each slide gives the same number of tiles, so that large slides do not outweigh the rest.
    """
    rng = np.random.default_rng(0)
    samples = []
    for examples in (training, validation):
        parts = []
        for done, example in enumerate(examples):
            yield Progress("Summarising the training tiles", done, len(examples))
            bag = example.load()
            parts.append(bag.take(rng.permutation(len(bag))[: math.ceil(_SUMMARISED_TILES / len(examples))]))
        samples.append(parts)
    return Familiarity.fit(*samples)
