"""Labelled slides, as the training loop takes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_mvh.arrays import Integers
from napari_mvh.features.bag import Bag
from napari_mvh.models.tasks.interface import Targets, Task

UNKNOWN = -1


@dataclass(frozen=True)
class Example:
    name: str
    patient: str
    label: Any
    """As the task encodes it."""
    load: Callable[[], Bag]
    """Bags are fetched when needed, so a cohort need not fit in memory."""
    tile_labels: Integers | None = None
    """A class for each tile, or `UNKNOWN`, where the slide has annotations."""


def targets_of(examples: Sequence[Example]) -> Targets:
    return np.array([example.label for example in examples])


def labelled_by_class(examples: Sequence[Example], task: Task) -> list[Example]:
    classes = task.classes_of(task.goals(targets_of(examples))).tolist()
    return [replace(example, label=label) for example, label in zip(examples, classes, strict=True)]
