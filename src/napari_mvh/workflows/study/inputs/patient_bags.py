"""Joins each patient's slides into one bag."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from napari_mvh.cohorts.cohort import Member
from napari_mvh.cohorts.names import first_few
from napari_mvh.errors import CohortError
from napari_mvh.features.bag import Bag, join_bags
from napari_mvh.metrics.grouping import rows_by
from napari_mvh.models.examples import Example, targets_of
from napari_mvh.models.tasks.interface import Task


def check_joinable(members: Sequence[Member], task: Task, table: Path) -> None:
    if not any(member.row.patient for member in members):
        raise CohortError("has no column of patients to join slides by. Name it with --patient-column.", table)
    targets = np.array([task.encode(member.row.label) for member in members])
    mixed = [
        " and ".join(str(members[row].row) for row in rows[:4])
        for rows in rows_by([member.patient for member in members]).values()
        if task.patients_target(targets[rows]) is None
    ]
    if mixed:
        cause = f"gives one patient's slides different labels, in {first_few(mixed)}, so they cannot be one bag."
        raise CohortError(f"{cause} Correct them, or train on slides.", table)


def join_patients(slides: Sequence[Example], task: Task) -> list[Example]:
    patients = []
    for patient, rows in rows_by([slide.patient for slide in slides]).items():
        own = [slides[row] for row in rows]
        load = partial(_load_all, [slide.load for slide in own])
        patients.append(Example(patient, patient, task.patients_target(targets_of(own)), load))
    return patients


def _load_all(loads: Sequence[Callable[[], Bag]]) -> Bag:
    return join_bags([load() for load in loads])
