"""A summary of a model's training features, which tells the tiles that are unlike them. Loads no torch."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mvh.arrays import Floats, Mask
from napari_mvh.cohorts.bag import usable_std

_MAX_AXES = 64
_FAMILIAR_SHARE = 0.97
_MIN_TILES = 20
_CHUNK_TILES = 4096


@dataclass(frozen=True)
class Familiarity:
    """A Gaussian with its own variance along the main axes of the standardised features, and one for all the rest."""

    mean: Floats
    std: Floats
    axes: Floats
    """(width, axes)"""
    variances: Floats
    """Along each axis, and last along any other."""
    limit: Floats
    """The squared Mahalanobis distance within which nearly all validation tiles lay."""

    @classmethod
    def fit(cls, training: Floats, validation: Floats) -> "Familiarity | None":
        """None if there are too few tiles to tell."""
        if min(len(training), len(validation)) < _MIN_TILES:
            return None
        mean, std = training.mean(0), usable_std(training.std(0))
        standardised = ((training - mean) / std).astype(np.float32)
        variances, axes = np.linalg.eigh(standardised.T @ standardised / len(training))
        rest = len(variances) - min(_MAX_AXES, len(variances) // 2, len(training) // 10)
        variances = np.r_[variances[rest:], variances[:rest].mean()].clip(1e-4)
        summary = cls(*(np.asarray(part, np.float32) for part in (mean, std, axes[:, rest:], variances, [0])))
        return replace(summary, limit=np.quantile(summary.distances(validation), [_FAMILIAR_SHARE]).astype(np.float32))

    def distances(self, features: Floats) -> Floats:
        found = []
        for start in range(0, len(features), _CHUNK_TILES):
            standardised = (features[start : start + _CHUNK_TILES] - self.mean) / self.std
            along = np.square(standardised @ self.axes)
            across = np.square(standardised).sum(1) - along.sum(1)
            found.append(along @ (1 / self.variances[:-1]) + across / self.variances[-1])
        return np.concatenate(found)

    def unfamiliar(self, features: Floats) -> Mask:
        return self.distances(features) > self.limit.item()
