"""DGMIL (Qu et al., 2022): a tile scores its distance from the nearest cluster of normal tiles; a slide, the mean.

All but the head is fitted by `training/cohort_fitting.py`. The tile features are not from its masked autoencoder. Each
round refits one projection of the original features, where the paper stacks a new one on the last. Clusters come from a
sample of tiles and have shrunk covariances. The head turns the slide's score into logits, in place of a threshold.
"""

import torch
from torch import Tensor, nn

from napari_mvh.models.baselines.settings import DgmilSettings
from napari_mvh.models.interface import Aggregator, Encoded, Pooled, Sizes, Tiles
from napari_mvh.nn.chunks import map_rows
from napari_mvh.nn.clusters import GaussianClusters


class Dgmil(Aggregator):
    score_mean: Tensor
    score_std: Tensor
    """Of the training slides' scores."""

    def __init__(self, settings: DgmilSettings, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.settings = 1, settings
        width = settings.width or sizes.feature_width
        self.project = nn.Linear(sizes.feature_width, width)
        # Its statistics are the batch's own, as it serves only to train the projection.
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
        # One half is the distance that a tile of a Gaussian cluster is expected to have.
        bounded = distances / (distances + self.project.out_features)
        return Pooled((encoded.tokens.mean(0) - self.score_mean) / self.score_std, bounded)
