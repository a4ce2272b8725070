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
    """The label, as `Task.encode` gives it."""
    load: Callable[[], Bag]
    """Loads the bag. Bags are loaded when needed, so a cohort need not fit in memory."""
    tile_labels: Integers | None = None
    """For an annotated slide: the class of each tile, or `UNKNOWN`."""


def targets_of(examples: Sequence[Example]) -> Targets:
    return np.array([example.label for example in examples])


def labelled_by_class(examples: Sequence[Example], task: Task) -> list[Example]:
    classes = task.classes_of(task.goals(targets_of(examples))).tolist()
    return [replace(example, label=label) for example, label in zip(examples, classes, strict=True)]
