"""Clustering in torch. This k-means can be cancelled, and is cheap enough to run for each bag of a training step."""

import torch
from torch import Tensor, nn

from napari_mvh.nn.chunks import chunks_of_rows
from napari_mvh.progress import raise_if_cancelled

_MAX_STEPS = 10
_PRIOR_POINTS = 10


def k_means(points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return up to `count` centres of non-empty clusters, and each point's cluster. The result is deterministic."""
    start = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:count]
    centres = points[start.to(points.device)]
    members = torch.empty(len(points), dtype=torch.long, device=points.device)
    for _ in range(_MAX_STEPS):
        for part in chunks_of_rows(len(points), 16 * len(centres)):  # these chunks fit into the CPU's cache
            # This is the squared distance minus the point's squared norm, which is the same for every centre.
            members[part] = torch.addmm(centres.square().sum(1), points[part], centres.T, alpha=-2).argmin(1)
        _, members = members.unique(return_inverse=True)  # renumbering drops the empty clusters
        before = centres
        centres = group_means(points, members)
        if torch.equal(before, centres):
            break
    return centres, members


def group_means(rows: Tensor, groups: Tensor) -> Tensor:
    """Return the mean row of each group. `groups` numbers each row's group from 0, without gaps."""
    sizes = torch.bincount(groups)
    return rows.new_zeros(len(sizes), rows.shape[1]).index_add(0, groups, rows) / sizes[:, None]


class GaussianClusters(nn.Module):
    """Gaussian clusters. Calling them gives each point's squared Mahalanobis distance to the nearest cluster."""

    centres: Tensor
    whiteners: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(count, width))
        self.register_buffer("whiteners", torch.zeros(count, width, width))

    def fit(self, points: Tensor) -> None:
        points = points.cpu()
        width = points.shape[1]
        centres, members = k_means(points, len(self.centres))
        identity = torch.eye(width, dtype=torch.float64)
        spread = float(points.var(0, correction=0).mean()) or 1.0
        for index in range(len(self.centres)):
            raise_if_cancelled()
            cluster = index % len(centres)  # with too few distinct points, clusters are repeated
            offsets = points[members == cluster] - centres[cluster]
            # Shrink the covariance towards a sphere, so that it is invertible even for a small cluster.
            scatter = (offsets.T @ offsets).double() + _PRIOR_POINTS * spread * identity
            root = torch.linalg.cholesky(scatter / (len(offsets) + _PRIOR_POINTS))
            self.centres[index] = centres[cluster]
            # With the covariance as LLᵀ, the Mahalanobis distance of x is the plain length of L⁻¹x.
            self.whiteners[index] = torch.linalg.solve_triangular(root, identity, upper=False).T.float()

    def forward(self, points: Tensor) -> Tensor:
        clusters = zip(self.centres, self.whiteners, strict=True)
        distances = [((points - centre) @ whitener).square().sum(1) for centre, whitener in clusters]
        return torch.stack(distances).amin(0)
