"""Labelled slides, as the training loop takes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.features.bag import Bag

UNKNOWN = -1


@dataclass(frozen=True)
class Example:
    name: str
    patient: str
    label: int
    load: Callable[[], Bag]
    """Bags are fetched when needed, so a cohort need not fit in memory."""
    tile_labels: Integers | None = None
    """A class for each tile, or `UNKNOWN`, where the slide has annotations."""


@dataclass(frozen=True)
class Problem:
    """What is to be learned."""

    classes: tuple[str, ...]
    negative: int | None
    feature_width: int


def balancing_weights(examples: Sequence[Example], classes: int) -> Floats:
    """For each class, the weight that makes all classes count equally. They average 1 over `examples`."""
    counts = np.bincount([example.label for example in examples], minlength=classes)
    return len(examples) / (np.count_nonzero(counts) * np.maximum(counts, 1))
