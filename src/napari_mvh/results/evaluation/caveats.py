"""Detects a model that is no better than chance, a confounding site, and error rates that did not hold."""

from collections.abc import Iterator, Sequence

import numpy as np

from napari_mvh.cohorts.cohort import Member
from napari_mvh.cohorts.spelling import identifier_key
from napari_mvh.metrics.resampling import Resamples
from napari_mvh.metrics.significance import LEVEL, with_intervals
from napari_mvh.models.tasks.calibration import DecisionRule
from napari_mvh.models.tasks.interface import Task
from napari_mvh.results.evaluation.figures import RESAMPLES, Figures
from napari_mvh.results.evaluation.verdicts import Verdicts

_FEW_PATIENTS = 40
_SHUFFLES = 999
_SITE_FOLDS = 5
_SITE_PRIOR_SLIDES = 2
_MIN_SITE_SKILL = 0.2
"""This equals an AUC of 0.6."""
_CLEAR_EXCESS = 1.5


def beats_chance(verdicts: Verdicts, figures: Figures) -> bool:
    """Return whether the confidence interval of the task's main metric lies above chance.

    A few patients who are all predicted correctly give an interval of no width, so a small cohort must also pass a
    permutation test.
    """
    task = verdicts.task
    interval = figures["intervals"].get(task.primary_metric.key)
    if interval is None or interval[0] <= task.primary_metric.chance:
        return False
    patients = verdicts.by_patient()
    _, counts = np.unique(patients.targets, axis=0, return_counts=True)
    if len(patients) - (counts.max(initial=0) if task.has_probabilities else 0) >= _FEW_PATIENTS:
        return True
    # If the patients all have one target, only their slides can be told apart.
    units = patients if len(counts) > 1 else verdicts
    once = Resamples.none(len(units))
    own = task.skill(once, units.targets, units.answers)[0]
    rng = np.random.default_rng(0)
    as_good = sum(task.skill(once, units.targets, rng.permutation(units.answers))[0] >= own for _ in range(_SHUFFLES))
    return bool(np.isfinite(own) and (as_good + 1) / (_SHUFFLES + 1) < LEVEL)


def site_alone(task: Task, members: Sequence[Member]) -> Figures | None:
    """Measure how well a slide's target is predicted by those of other patients from its site.

    Returns None unless there are several sites.
    """
    members = [member for member in members if member.row.site]
    if task.is_of_patients:
        members = list({member.patient: member for member in members}.values())
    sites, site_of = np.unique([identifier_key(member.row.site) for member in members], return_inverse=True)
    if len(sites) < 2:
        return None
    targets = np.array([task.encode(member.row.label) for member in members])
    numbers = task.as_numbers(targets)
    resamples = Resamples([member.patient for member in members], RESAMPLES)
    fold_of = np.random.default_rng(0).permutation(resamples.patient_of.max() + 1)[resamples.patient_of] % _SITE_FOLDS
    sums = np.zeros((len(sites), _SITE_FOLDS, numbers.shape[1] + 1))
    np.add.at(sums, (site_of, fold_of), np.c_[numbers, np.ones(len(members))])
    others = sums.sum(1)[site_of] - sums[site_of, fold_of]
    answers = (others[:, :-1] + _SITE_PRIOR_SLIDES * numbers.mean(0)) / (others[:, -1:] + _SITE_PRIOR_SLIDES)
    return {"sites": len(sites), **with_intervals({task.primary_metric.key: task.skill(resamples, targets, answers)})}


def is_confounded(task: Task, alone: Figures | None, figures: Figures) -> bool:
    """Return whether the site alone could account for half of the model's skill. Sites always differ a little."""
    key, _, chance = task.primary_metric
    if alone is None or (interval := alone["intervals"][key]) is None or alone[key] is None:
        return False
    of_the_model = 0 if figures.get(key) is None else task.primary_metric.skill(figures[key])
    return interval[0] > chance and task.primary_metric.skill(alone[key]) >= max(_MIN_SITE_SKILL, of_the_model / 2)


def missed_guarantees(figures: Figures, rule: DecisionRule, task: Task) -> Iterator[str]:
    """Warn if the error rate or the sensitivity that was set on validation slides clearly did not hold on these."""
    advice = "These slides differ from the validation slides. Recalibrate before use at a new hospital."
    missed = figures.get("unmarked_error_rate")
    interval = figures["intervals"].get("unmarked_error_rate")
    if rule.error_rate and missed and _clearly_above(missed, interval, rule.error_rate):
        what = "lay outside the range"
        if task.has_probabilities:
            what = "got a wrong verdict that was not marked uncertain"
        yield f"The promised error rate of {rule.error_rate:.0%} did not hold: {missed:.0%} of slides {what}. {advice}"
    point = rule.operating_point
    if point and (interval := figures["intervals"].get("sensitivity")) and interval[1] < point.sensitivity:
        yield f"The sensitivity was {figures['sensitivity']:.0%}, and not the {point.sensitivity:.0%} chosen. {advice}"


def _clearly_above(value: float, interval: Sequence[float] | None, promised: float) -> bool:
    return interval is not None and interval[0] > promised and value >= _CLEAR_EXCESS * promised
