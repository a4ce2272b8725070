"""Computes the content of comparison.json: each entry's metrics, and its differences from the first entry."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.metrics import significance
from napari_mvh.metrics.resampling import Resamples, point_estimate
from napari_mvh.models.tasks.interface import Targets, Task
from napari_mvh.results.evaluation.figures import MIN_PATIENTS, RESAMPLES
from napari_mvh.results.evaluation.held_out import Evaluation, Located
from napari_mvh.results.evaluation.trials import TrialResult

FORMAT_VERSION = 1
SLIDE_MEASURES = {
    "c_index": "Concordance",
    "quadratic_kappa": "Quadratic kappa",
    "pearson_r": "Pearson's r",
    "mae": "Mean absolute error",
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "ece": "ECE",
}
TILE_MEASURES = {
    "own_tile_auc": "Tile AUC, own score",
    "own_froc": "FROC, own score",
    "shared_tile_auc": "Tile AUC, shared classifier",
    "shared_froc": "FROC, shared classifier",
}
MEASURES = SLIDE_MEASURES | TILE_MEASURES
TESTED = ("c_index", "pearson_r", "auc", *TILE_MEASURES)
_RESAMPLES_PER_COMPARISON = 100
"""More comparisons need more resamples, or no p could be small enough to pass the correction."""

Record = dict[str, Any]


def resamples_for(comparisons: int) -> int:
    return max(RESAMPLES, _RESAMPLES_PER_COMPARISON * comparisons)


def fewest_patients(task: Task, patients: Sequence[str], targets: Targets) -> int:
    """Count the patients of the smallest class or, for survival, those with an event."""
    return min(len(set(np.array(patients)[own])) for own in task.limiting_groups(targets))


class TaskFigures:
    """Measures the entries of one task, all on the same resamples.

    It takes one entry at a time, the reference first, so that only one entry's tile scores are in memory.
    """

    def __init__(self, outlined: Integers, resamples: int) -> None:
        """`outlined` holds the indices of the held-out slides whose lesions are known."""
        self._outlined = outlined
        self._resamples = resamples
        self._reference: dict[str, Floats] = {}

    def of_entry(self, held_out: Evaluation, folds: Sequence[TrialResult], *, reference: bool) -> Record:
        task, verdicts = held_out.task, held_out.leading
        values = self._measure(held_out, folds)
        can_test = fewest_patients(task, verdicts.patients, verdicts.targets) >= MIN_PATIENTS
        shared = [
            name for name in (task.primary_metric.key, *TILE_MEASURES) if name in values and name in self._reference
        ]
        differences = {name: _difference(name, values[name] - self._reference[name], can_test) for name in shared}
        if reference:
            self._reference = values
        by_fold = verdicts.split([row.fold for row in verdicts.rows]).values()
        skills = [point_estimate(task.skill(Resamples.none(len(own)), own.targets, own.answers)) for own in by_fold]
        facts = [fold.facts for fold in folds]
        times = ("training_seconds", "training_cpu_seconds", "tile_classifier_seconds")
        return {
            "measures": {name: _estimate(resampled) for name, resampled in values.items()},
            "differences": differences,
            f"fold_{task.primary_metric.key}": skills,
            "uncertain_share": float(np.concatenate([fold.uncertain for fold in folds]).mean()),
            "own_score": next((fact.own_score for fact in facts if fact.own_score), None),
            "parameters": facts[0].parameters,
            "epochs": [fact.epochs for fact in facts],
            "kept_epochs": [fact.kept_epoch for fact in facts],
            **{name: float(np.mean([getattr(fact, name) for fact in facts])) for name in times},
            "prediction_seconds": sum(fact.prediction_seconds for fact in facts) / len(held_out.slides),
        }

    def _measure(self, held_out: Evaluation, folds: Sequence[TrialResult]) -> dict[str, Floats]:
        verdicts = held_out.leading
        sites = [row.site for row in verdicts.rows]
        is_by_site = held_out.has_folds_by_site and len(set(sites)) >= MIN_PATIENTS
        resamples = Resamples(sites if is_by_site else verdicts.patients, self._resamples)
        values = held_out.task.measure(resamples, verdicts.targets, verdicts.answers, verdicts.calls)
        for kind in ("own", "shared"):
            if located := [slide for fold in folds for slide in fold.located.get(kind, [])]:
                values[f"{kind}_tile_auc"], values[f"{kind}_froc"] = self._localisation(resamples, located)
        return {name: resampled for name, resampled in values.items() if np.isfinite(resampled[0])}

    def _localisation(self, resamples: Resamples, located: Sequence[Located]) -> tuple[Floats, Floats]:
        positive = np.concatenate([slide.positive for slide in located])
        scores = np.concatenate([slide.scores for slide in located])
        slide_of_tile = np.repeat(self._outlined, [len(slide.scores) for slide in located])
        hits = {row: slide.hits for row, slide in zip(self._outlined, located, strict=True) if slide.hits is not None}
        froc = resamples.froc(np.array(list(hits), int), list(hits.values()))
        return resamples.tile_auc(slide_of_tile, positive, scores), froc


def _difference(measure: str, resampled: Floats, can_test: bool) -> Record:
    record = _estimate(resampled) | {"p": None, "corrected_p": None}
    # Entries that share one tile classifier have equal tile metrics by construction, so there is nothing to test.
    if measure.startswith("shared") and not np.nanmax(np.abs(resampled)):
        return record | {"verdict": "identical"}
    return record | ({"p": significance.bootstrap_p(resampled[1:])} if can_test else {"verdict": "too few patients"})


def _estimate(resampled: Floats) -> Record:
    return {"value": float(resampled[0]), "interval": significance.interval(resampled[1:])}


def mark_differences(tasks: Sequence[Record]) -> dict[str, int]:
    """Give each difference its verdict, corrected for all tests of its metric.

    Returns the number of tests by metric.
    """
    counts = {}
    for measure in TESTED:
        found = [entry.get("differences", {}).get(measure) for task in tasks for entry in task["entries"]]
        if tested := [difference for difference in found if difference and difference["p"] is not None]:
            _mark_family(tested)
            counts[measure] = len(tested)
    return counts


def across_tasks(tasks: Sequence[Record]) -> list[Record]:
    """Run Wilcoxon's test of each entry's main metric against the reference's, over the tasks that both finished."""
    by_entry: dict[str, list[float]] = {}
    for task in tasks:
        for entry in task["entries"]:
            if difference := entry.get("differences", {}).get(task.get("measure", "auc")):
                by_entry.setdefault(entry["name"], []).append(difference["value"])
    tests: list[Record] = []
    for name, values in by_entry.items():
        if len(differences := np.round(values, 12)) > 1:
            p, least_p = significance.wilcoxon(differences)
            wins = int((differences > 0).sum())
            losses = int((differences < 0).sum())
            counts = {"tasks": len(values), "wins": wins, "losses": losses}
            tests.append({"name": name, **counts, "value": float(differences.mean()), "p": p, "least_p": least_p})
    _mark_family(tests)
    for test in tests:
        if test["verdict"] == "noise" and test["least_p"] * len(tests) >= significance.LEVEL:
            test["verdict"] = "too few tasks"
    return tests


def _mark_family(family: Sequence[Record]) -> None:
    for test, corrected in zip(family, significance.holm([test["p"] for test in family]), strict=True):
        real = corrected < significance.LEVEL
        test.update(corrected_p=corrected, verdict=("higher" if test["value"] > 0 else "lower") if real else "noise")
