"""Loads a labelled cohort as a dataset for a user's own torch code."""

from dataclasses import replace
from pathlib import Path

from napari_mvh.cohorts.cohort import match_cohort
from napari_mvh.errors import SettingsError
from napari_mvh.progress import Steps
from napari_mvh.training.dataset import CohortDataset
from napari_mvh.training.settings import StudySettings, TrainingSettings
from napari_mvh.workflows.extraction.imported import hints_for
from napari_mvh.workflows.study.inputs.design import choose_task
from napari_mvh.workflows.study.inputs.feature_checks import check_features, named_feature_files
from napari_mvh.workflows.study.inputs.patient_bags import check_joinable, join_patients
from napari_mvh.workflows.study.inputs.targets import read_each_target


def load_cohort(features: Path, table: Path, design: StudySettings) -> Steps[CohortDataset]:
    (labels, design), *others = read_each_target(table, design, [])
    if others:
        raise SettingsError("A dataset has one target. Give a column, or a time and an event.")
    cohort = match_cohort(labels, named_feature_files(features))
    checked = yield from check_features(labels, cohort, lambda _: hints_for(design, design.mpp, None))
    members = checked.cohort.members
    task = choose_task(labels, members, design, TrainingSettings())
    examples = checked.examples(task)
    spelled = {member.patient: member.row.patient or member.name for member in reversed(members)}
    examples = [replace(example, patient=spelled[example.patient]) for example in examples]
    if design.patient_bags:
        check_joinable(members, task, table)
        examples = join_patients(examples, task)
    return CohortDataset(examples, task.probability_names, checked.notes)
