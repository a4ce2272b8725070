from pathlib import Path

import numpy as np
import pytest

from napari_mvh.cohorts.cohort import Member
from napari_mvh.cohorts.labels import LabelRow
from napari_mvh.models.tasks.interface import Conclusion
from napari_mvh.results.evaluation.comparison import TaskFigures, across_tasks, mark_differences
from napari_mvh.results.evaluation.held_out import Evaluation
from napari_mvh.results.evaluation.trials import TrialFacts, TrialResult
from napari_mvh.results.evaluation.verdicts import Verdict
from tests.helpers import problem_of


def task_of(labels, patients, scores):
    scorer, entries = TaskFigures(np.array([], int), 2000), []
    members = [Member(str(row), Path(), LabelRow(row, "", "", patient)) for row, patient in enumerate(patients)]
    for name, own in scores.items():
        p = 1 / (1 + np.exp(-own))
        result = TrialResult(TrialFacts(1, 1, 1, 1, 1, 0, 1), np.c_[1 - p, p], (p > 0.5).astype(int), p < 0)
        conclusions = map(Conclusion, result.probabilities, result.calls, result.uncertain)
        rows = [Verdict(*row, result.rule) for row in zip(members, labels, conclusions, strict=True)]
        entries.append(
            {"name": name, **scorer.of_entry(Evaluation(problem_of().task, rows), [result], reference=not entries)}
        )
    return {"entries": entries}


def verdicts(task):
    return [entry["differences"]["auc"]["verdict"] for entry in task["entries"][1:]]


def test_real_differences_are_found_and_twenty_equal_methods_are_noise():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    signals = {"first": 1, "better": 3, "worse": -0.3} | {f"equal-{number}": 1 for number in range(20)}
    scores = {name: signal * labels + rng.normal(size=200) for name, signal in signals.items()}
    task = task_of(labels, list(map(str, range(200))), scores)
    assert mark_differences([task]) == {"auc": 22}
    assert verdicts(task) == ["higher", "lower", *["noise"] * 20]


def test_many_slides_of_few_patients_prove_nothing():
    labels = np.arange(200) % 2
    task = task_of(labels, [str(row % 8) for row in range(200)], {"right": 1.0 * labels, "wrong": -1.0 * labels})
    assert mark_differences([task]) == {}
    assert verdicts(task) == ["too few patients"]


@pytest.mark.parametrize(
    ("gains", "entries", "p", "verdict"),
    [
        ([1, 2, 3, 4, 5], 1, 2 / 32, "too few tasks"),
        ([1, 2, 3, 4, 5, 6], 1, 2 / 64, "higher"),
        ([1, 2, 3, 4, 5, 6], 2, 2 / 64, "too few tasks"),
        ([-1, -2, -3, -4, -5, -6, -7], 2, 2 / 128, "lower"),
        ([1, -2, 3, 4, 5, 6], 1, 6 / 64, "noise"),
    ],
)
def test_wilcoxon_says_when_it_is_powerless(gains, entries, p, verdict):
    tasks = [
        {"entries": [{"name": str(n), "differences": {"auc": {"value": gain / 100}}} for n in range(entries)]}
        for gain in gains
    ]
    first = across_tasks([*tasks, {"entries": [{"name": "0", "status": "failed"}]}])[0]
    assert (first["tasks"], first["p"], first["verdict"]) == (len(gains), pytest.approx(p), verdict)
