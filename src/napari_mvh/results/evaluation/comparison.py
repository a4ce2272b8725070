"""The figures of a comparison: each entry's, and its differences from the first entry. They make comparison.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mvh.arrays import Floats, Integers
from napari_mvh.metrics import significance
from napari_mvh.metrics.grouping import rows_by
from napari_mvh.metrics.resampling import Resamples
from napari_mvh.models.tasks.interface import Task
from napari_mvh.results.evaluation.held_out import Located
from napari_mvh.results.store.trials import TrialResult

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
MIN_PATIENTS = 10
"""With fewer of a class, resampling understates the noise so much that no difference is called real."""
_MIN_RESAMPLES = 2000
_RESAMPLES_PER_COMPARISON = 100
"""So that a clear difference can still pass once it is corrected for all the others."""

Record = dict[str, Any]


def resamples_for(comparisons: int) -> int:
    return max(_MIN_RESAMPLES, _RESAMPLES_PER_COMPARISON * comparisons)


@dataclass(frozen=True)
class HeldOut:
    """A task's held-out slides, fold after fold."""

    task: Task
    patients: Sequence[str]
    labels: Integers
    outlined: Integers
    """Which of them have known lesions."""
    sites: Sequence[str] | None = None
    """Where the folds keep sites apart. Whole sites are then resampled."""


class TaskFigures:
    """Measures the entries on one task.

    Takes one entry at a time, the reference first, so that only one entry's tile scores are in memory.
    """

    def __init__(self, held_out: HeldOut, resamples: int) -> None:
        self._held_out = held_out
        task = held_out.task
        self._reference: dict[str, Floats] = {}
        patients = np.array(held_out.patients)
        self.fewest_patients = min(len(set(patients[own])) for own in task.telling_groups(held_out.labels))
        # Survival is judged by patient. Otherwise each slide is a group of its own.
        self._groups = list(
            rows_by(held_out.patients if task.is_of_patients else map(str, range(len(patients)))).values()
        )
        self._firsts = np.array([rows[0] for rows in self._groups])
        is_by_site = held_out.sites is not None and len(set(held_out.sites)) >= MIN_PATIENTS
        self._resamples = Resamples(np.array(held_out.sites if is_by_site else patients)[self._firsts], resamples)

    def of_entry(self, folds: Sequence[TrialResult], *, reference: bool) -> Record:
        task = self._held_out.task
        values = {name: resampled for name, resampled in self._measure(folds).items() if np.isfinite(resampled[0])}
        shared = [name for name in (task.yardstick.key, *TILE_MEASURES) if name in values and name in self._reference]
        differences = {name: self._difference(name, values[name] - self._reference[name]) for name in shared}
        if reference:
            self._reference = values
        fold_of = np.repeat(range(len(folds)), [len(fold.calls) for fold in folds])[self._firsts]
        labels, answers = self._held_out.labels[self._firsts], self._answers(folds)
        skills = [
            task.skill(Resamples.none(own.sum()), labels[own], answers[own])[0]
            for own in fold_of == np.arange(len(folds))[:, None]
        ]
        facts = [fold.facts for fold in folds]
        times = ("training_seconds", "training_cpu_seconds", "tile_classifier_seconds")
        return {
            "measures": {name: _estimate(resampled) for name, resampled in values.items()},
            "differences": differences,
            f"fold_{task.yardstick.key}": [float(skill) if np.isfinite(skill) else None for skill in skills],
            "uncertain_share": float(np.concatenate([fold.uncertain for fold in folds]).mean()),
            "own_score": next((fact.own_score for fact in facts if fact.own_score), None),
            "parameters": facts[0].parameters,
            "epochs": [fact.epochs for fact in facts],
            "kept_epochs": [fact.kept_epoch for fact in facts],
            **{name: float(np.mean([getattr(fact, name) for fact in facts])) for name in times},
            "prediction_seconds": sum(fact.prediction_seconds for fact in facts) / len(self._held_out.labels),
        }

    def _answers(self, folds: Sequence[TrialResult]) -> Floats:
        answers = np.concatenate([fold.probabilities for fold in folds])
        return np.array([answers[rows].mean(0) for rows in self._groups])

    def _measure(self, folds: Sequence[TrialResult]) -> dict[str, Floats]:
        labels = self._held_out.labels[self._firsts]
        calls = np.concatenate([fold.calls for fold in folds])[self._firsts]
        values = self._held_out.task.measure(self._resamples, labels, self._answers(folds), calls)
        for kind in ("own", "shared"):
            if located := [slide for fold in folds for slide in fold.located.get(kind, [])]:
                values[f"{kind}_tile_auc"], values[f"{kind}_froc"] = self._localisation(located)
        return values

    def _localisation(self, located: Sequence[Located]) -> tuple[Floats, Floats]:
        slides = self._held_out.outlined
        # As in `tile_auc`, annotated tiles that the tissue filter dropped score 0.
        positive = [np.r_[slide.positive, np.ones(slide.dropped_positives, bool)] for slide in located]
        scores = [np.r_[slide.scores, np.zeros(slide.dropped_positives)] for slide in located]
        slide_of_tile = np.repeat(slides, [len(tiles) for tiles in scores])
        hits = {row: slide.hits for row, slide in zip(slides, located, strict=True) if slide.hits is not None}
        return (
            self._resamples.tile_auc(slide_of_tile, np.concatenate(positive), np.concatenate(scores)),
            self._resamples.froc(np.array(list(hits), int), list(hits.values())),
        )

    def _difference(self, measure: str, resampled: Floats) -> Record:
        record = _estimate(resampled) | {"p": None, "corrected_p": None}
        # Equal slide AUCs are a finding. Equal figures from the shared classifier are one classifier, measured twice.
        if measure.startswith("shared") and not np.nanmax(np.abs(resampled)):
            return record | {"verdict": "identical"}
        if self.fewest_patients < MIN_PATIENTS:
            return record | {"verdict": "too few patients"}
        return record | {"p": significance.bootstrap_p(resampled[1:])}


def _estimate(resampled: Floats) -> Record:
    return {"value": float(resampled[0]), "interval": significance.interval(resampled[1:])}


def mark_differences(tasks: Sequence[Record]) -> dict[str, int]:
    """Give each difference its verdict, corrected for all of its measure. Returns how many those were."""
    counts = {}
    for measure in TESTED:
        found = [entry.get("differences", {}).get(measure) for task in tasks for entry in task["entries"]]
        if tested := [difference for difference in found if difference and difference["p"] is not None]:
            _mark_family(tested)
            counts[measure] = len(tested)
    return counts


def across_tasks(tasks: Sequence[Record]) -> list[Record]:
    """Wilcoxon's test of each entry's AUCs, or the like, against the reference's, on the tasks that both finished."""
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
