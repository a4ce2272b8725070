"""Chooses a cohort's task and folds. Neither needs the features."""

from collections.abc import Sequence
from dataclasses import replace

from napari_mvh.cohorts.cohort import Member, classes_of
from napari_mvh.cohorts.folds import Fold, column_folds, given_fold, make_folds
from napari_mvh.cohorts.labels import Labels, choose_negative, choose_positive
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.targets import CENSORED
from napari_mvh.errors import CohortError, SettingsError
from napari_mvh.models.tasks.interface import Task
from napari_mvh.models.tasks.registry import task_for
from napari_mvh.models.tasks.scoring import ends_of
from napari_mvh.training.settings import StudySettings, TrainingSettings

_DEFAULT_FOLDS = 5
_FEWEST_PATIENTS = 5
_STRATA_OF_A_MEASUREMENT = 4


def choose_task(labels: Labels, members: Sequence[Member], study: StudySettings, settings: TrainingSettings) -> Task:
    if labels.kind == "classification":
        classes = classes_of(list(members), labels.path)
        negative = choose_negative(classes, study.negative, labels.path)
        positive = choose_positive(classes, study.positive, labels.path)
        task = task_for(classes, negative, positive=positive if negative is None else None)
        if study.positive and task.is_focal and task.finding_names != [positive]:
            cause = f"With '{negative}' as negative, all other labels count as positive."
            raise SettingsError(f"{cause} To single out '{positive}', give --negative \"\".")
    else:
        _check_values(labels, members)
        if study.annotations is not None:
            raise SettingsError(f"The task {labels.kind} has no lesions, so it cannot use annotations. Leave them out.")
        grades = [name for name in labels.grades if any(member.row.label == name for member in members)]
        task = task_for(
            ends_of("risk" if labels.kind == "survival" else labels.target), None, labels.kind, None, grades
        )
    check_sensitivity(task, settings.sensitivity)
    return task


def check_sensitivity(task: Task, sensitivity: float | None) -> None:
    if sensitivity is not None and not task.positives:
        advice = "It is only for classes." if task.is_score else "Name it with --positive, or name a negative one."
        raise SettingsError(f"A sensitivity needs a class that counts as positive. {advice}")


def require_one_outcome(labels: Labels, members: Sequence[Member]) -> None:
    """Check that all rows of a patient give the same survival time and event."""
    first: dict[str, Member] = {}
    clashes = [
        f"{first[member.patient].row} and {member.row}"
        for member in members
        if first.setdefault(member.patient, member).row.label != member.row.label
    ]
    if labels.kind == "survival" and clashes:
        raise CohortError(f"gives one patient two times or events, in {first_few(clashes)}. Keep one.", labels.path)


def _check_values(labels: Labels, members: Sequence[Member]) -> None:
    require_one_outcome(labels, members)
    known = {member.patient for member in members if not member.row.label.endswith(CENSORED)}
    if len(known) < _FEWEST_PATIENTS:
        what = "an event" if labels.kind == "survival" else f"a value in '{labels.target}'"
        raise CohortError(f"has {len(known)} patients with {what}. Training needs at least five.", labels.path)
    if len({member.row.label for member in members}) < 2:
        raise CohortError(f"has the same '{labels.target}' in every row, so there is nothing to learn.", labels.path)


def choose_folds(
    labels: Labels, members: Sequence[Member], task: Task, study: StudySettings, settings: TrainingSettings
) -> list[Fold]:
    if task.is_score:
        members = _labelled_by_stratum(members, task)
    drawing = (settings.validation_share, settings.seed, labels.path)
    if study.split:
        return [given_fold(members, *drawing)]
    if study.fold_column:
        return column_folds(members, *drawing, by_site=study.by_site)
    names = {member.row.label for member in members}
    fewest = min(len({member.patient for member in members if member.row.label == name}) for name in names)
    return make_folds(members, study.folds or min(_DEFAULT_FOLDS, fewest), *drawing, by_site=study.by_site)


def _labelled_by_stratum(members: Sequence[Member], task: Task) -> list[Member]:
    """Replace each label by its stratum: a run of neighbouring values with enough patients for every fold."""

    def value_of(member: Member) -> float:
        target = task.encode(member.row.label)
        return target[1] if task.is_of_patients else target

    patients_at: dict[float, set[str]] = {}
    for member in members:
        patients_at.setdefault(value_of(member), set()).add(member.patient)
    is_continuous = not (task.is_of_patients or task.has_probabilities)
    least = max(
        2 * _FEWEST_PATIENTS, is_continuous * len({m.patient for m in members}) // (_STRATA_OF_A_MEASUREMENT + 1)
    )
    strata: list[list[float]] = [[]]
    filled: set[str] = set()
    for value in sorted(patients_at):
        if len(filled) >= least:
            strata.append([])
            filled = set()
        strata[-1].append(value)
        filled |= patients_at[value]
    if len(filled) < least and len(strata) > 1:
        last = strata.pop()
        strata[-1] += last
    names = {value: _stratum_name(stratum, task) for stratum in strata for value in stratum}
    return [replace(member, row=replace(member.row, label=names[value_of(member)])) for member in members]


def _stratum_name(values: Sequence[float], task: Task) -> str:
    names = ("censored", "event") if task.is_of_patients else task.grades
    ends = (names[int(value)] if names else repr(value) for value in (values[0], values[-1]))
    return " to ".join(dict.fromkeys(ends))
