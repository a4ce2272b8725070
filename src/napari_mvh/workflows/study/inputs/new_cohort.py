"""Reads a new cohort for a model that is trained already, and leaves out the patients that it learned from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from napari_mvh.cohorts.cohort import Cohort, Member, match_cohort
from napari_mvh.cohorts.labels import Labels
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.outline_classes import class_key
from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.cohorts.targets import OutcomeSettings, TargetKind, read_target
from napari_mvh.errors import CohortError, SettingsError
from napari_mvh.features.placement import Hints
from napari_mvh.models.tasks.interface import Task
from napari_mvh.progress import Progress, Steps
from napari_mvh.workflows.origins import slide_keys_of, with_earlier_keys
from napari_mvh.workflows.study.inputs.design import require_one_outcome
from napari_mvh.workflows.study.inputs.feature_checks import CheckedFeatures, check_features, named_feature_files

SEEN_IN_TRAINING = "Patients seen in training"


def record_seen(members: Sequence[Member], earlier: SeenPatients | None = None) -> Steps[SeenPatients]:
    """Make the record by which a model later recognises the slides and patients that it learned from."""
    known = []
    for done, member in enumerate(members):
        yield Progress("Recording the training slides", done, len(members))
        known.append(member.known_as(slide_keys_of(member.path)))
    return SeenPatients.of(known, earlier)


def labels_for(task: Task, table: Path, settings: OutcomeSettings) -> Labels:
    """Read a table's target as the kind of target that the model predicts."""
    if task.is_of_patients != bool(settings.time):
        advice = "Name the table's columns with --time and --event." if task.is_of_patients else "Name its --target."
        raise SettingsError(f"The model's task is {task.kind}. {advice}")
    return read_target(
        table, settings, cast("TargetKind", task.kind) if task.is_score else "classification", task.grades
    )


def in_models_terms(cohort: Cohort, labels: Labels, task: Task) -> Cohort:
    """Spell each label as the model spells it, and refuse labels that the model does not know."""
    require_one_outcome(labels, cohort.members)
    if not task.has_probabilities:
        return cohort
    spelling = {class_key(name): name for name in task.verdicts}
    if odd := [f"'{m.row.label}' in {m.row}" for m in cohort.members if class_key(m.row.label) not in spelling]:
        cause = f"has labels that the model ({first_few(task.verdicts)}) does not know: {first_few(odd, 6)}."
        raise CohortError(cause, labels.path)
    members = [replace(m, row=replace(m.row, label=spelling[class_key(m.row.label)])) for m in cohort.members]
    return replace(cohort, members=members)


def check_new_cohort(
    task: Task, features: Path, table: Path, settings: OutcomeSettings, seen: SeenPatients, hints: Hints
) -> Steps[tuple[Labels, CheckedFeatures]]:
    """Match a table to feature files and check them, without the patients that the model has learned from."""
    labels = labels_for(task, table, settings)
    cohort = in_models_terms(match_cohort(labels, named_feature_files(features)), labels, task)
    known = [member.known_as(with_earlier_keys(slide_keys_of(member.path))) for member in cohort.members]
    learned = {member.patient for member, is_seen in zip(cohort.members, seen.among(known), strict=True) if is_seen}
    cohort = cohort.without([member for member in cohort.members if member.patient in learned], SEEN_IN_TRAINING)
    if learned and not cohort.members:
        raise CohortError("names only patients whom the model learned from. Give another cohort.", table)
    cohort = replace(cohort, doubts=(*cohort.doubts, *seen.unchecked(known)))
    return labels, (yield from check_features(labels, cohort, lambda _: hints))
