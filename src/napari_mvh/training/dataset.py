"""A cohort as a torch dataset."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import Dataset

from napari_mvh.models.examples import Example, targets_of


class CohortDataset(Dataset[dict[str, Any]]):
    """A cohort's bags, which are read from disk as they are asked for. They differ in length, so load one at a time.

    An item has `name`, `patient`, `features` (tiles, width), `cells` (tiles, 2) or None, and `target`: the index of a
    class or grade, a measurement, or a time and 1 for an event.

    Attributes:
        names: Each item's slide or, for patient bags, patient.
        patients: Each item's patient. Keep a patient on one side of any split.
        targets: Each item's target.
        classes: The names of the classes or grades, if there are any.
        warnings: The rows and files that were left out, and other warnings about the cohort.
    """

    def __init__(self, examples: Sequence[Example], classes: Sequence[str], warnings: Sequence[str]) -> None:
        self._examples = examples
        self.names = [example.name for example in examples]
        self.patients = [example.patient for example in examples]
        self.targets = torch.as_tensor(targets_of(examples))
        self.classes = list(classes)
        self.warnings = list(warnings)

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        bag = self._examples[index].load()
        return {
            "name": self.names[index],
            "patient": self.patients[index],
            "features": torch.tensor(bag.features),
            "cells": None if bag.layout is None else torch.tensor(bag.layout.cells),
            "target": self.targets[index],
        }
