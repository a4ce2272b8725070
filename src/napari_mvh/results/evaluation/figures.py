"""Computes the metrics of some verdicts, with their confidence intervals."""

import math
from typing import Any

import numpy as np

from napari_mvh.metrics.resampling import Resamples
from napari_mvh.metrics.significance import with_intervals
from napari_mvh.models.tasks.interface import PrimaryMetric
from napari_mvh.results.evaluation.verdicts import Verdicts

Figures = dict[str, Any]

RESAMPLES = 2000
_RESAMPLES_OF_A_GROUP = 500
_CLEAR_OF_CHANCE = 2.0
"""A metric that lies this many half-widths of its interval from chance rests on signal, and is not widened."""
MIN_PATIENTS = 10
"""With fewer patients, the bootstrap understates the noise so much that no interval or test is given."""


def figures_of(verdicts: Verdicts, *, by_site: bool = False) -> Figures:
    """Resample the patients. With `by_site`, also resample whole sites, and let each interval cover both results."""
    found = _resampled(verdicts, Resamples(verdicts.patients, RESAMPLES))
    if by_site:
        _widen(found, _resampled(verdicts, Resamples([row.site for row in verdicts.rows], RESAMPLES)))
    return found


def figures_of_group(verdicts: Verdicts) -> Figures:
    """Measure one fold, site or subgroup."""
    patients = len(set(verdicts.patients))
    resamples = Resamples(verdicts.patients, _RESAMPLES_OF_A_GROUP * (patients >= MIN_PATIENTS))
    measured = verdicts.task.measure(resamples, verdicts.targets, verdicts.answers, verdicts.calls)
    return {"count": len(verdicts), "patients": patients, **with_intervals(measured)}


def _resampled(verdicts: Verdicts, resamples: Resamples) -> Figures:
    task = verdicts.task
    given = (resamples, verdicts.targets, verdicts.answers, verdicts.calls)
    measured = task.measure(*given)
    is_sure = np.array([not row.conclusion.uncertain for row in verdicts.rows])
    measured["uncertain_share"] = resamples.mean(~is_sure)
    if task.has_probabilities:
        measured["accuracy_when_sure"] = resamples.mean(verdicts.targets == verdicts.calls, is_sure)
    margins = np.array([row.rule.margin for row in verdicts.rows])
    if (
        errors := task.unflagged_errors(verdicts.targets, [row.conclusion for row in verdicts.rows], margins)
    ) is not None:
        measured["unmarked_error_rate"] = resamples.mean(errors)
    found = with_intervals(measured)
    details = task.details(*given)
    return {"count": len(verdicts), **found, **details, "intervals": found["intervals"] | details.get("intervals", {})}


def _widen(found: Figures, other: Figures) -> None:
    for name, interval in found["intervals"].items():
        if interval and (wider := other["intervals"].get(name)):
            found["intervals"][name] = [min(interval[0], wider[0]), max(interval[1], wider[1])]
    for name, of_class in found.get("by_class", {}).items():
        _widen(of_class, other["by_class"][name])


def allow_for_cross_validation(figures: Figures, primary_metric: PrimaryMetric) -> None:
    """Widen the main metric's confidence interval if the metric is near chance.

    Each patient is tested once and helps to train the other folds, so a chance likeness of two patients counts twice. A
    model that has learned only noise therefore varies √2 times as much as resampling its predictions shows.
    """
    value, interval = figures[primary_metric.key], figures["intervals"][primary_metric.key]
    if value is None or interval is None or interval[0] == interval[1]:
        return
    half_widths = 2 * abs(value - primary_metric.chance) / (interval[1] - interval[0])
    factor = np.interp(half_widths, [math.sqrt(2), _CLEAR_OF_CHANCE], [math.sqrt(2), 1])
    widened = value + factor * np.subtract(interval, value)
    figures["intervals"][primary_metric.key] = widened.clip(2 * primary_metric.chance - 1, 1).tolist()


def worded(figures: Figures, key: str, title: str) -> str:
    interval = figures["intervals"].get(key)
    return f"{title} {figures[key]:.2f}" + (" (95% interval {:.2f} to {:.2f})".format(*interval) if interval else "")
