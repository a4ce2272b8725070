"""The torch blocks of MVH-MIL and Snuffy. Each takes one bag: tokens are (tiles, width), with no batch axis."""

from napari_mvh.nn.adapter import Adapter
from napari_mvh.nn.attention.dense import DenseAttention
from napari_mvh.nn.attention.sparse import SparseAttention
from napari_mvh.nn.experts import MixtureOfExperts
from napari_mvh.nn.fusion import GeometricFusion, ProjectionClassifier
from napari_mvh.nn.poincare import PoincareBall
from napari_mvh.nn.positions import sincos_positions

__all__ = [
    "Adapter",
    "DenseAttention",
    "GeometricFusion",
    "MixtureOfExperts",
    "PoincareBall",
    "ProjectionClassifier",
    "SparseAttention",
    "sincos_positions",
]
