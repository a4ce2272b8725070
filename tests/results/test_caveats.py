"""When figures are called no better than chance, or too good."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from napari_mvh.cohorts.cohort import Member
from napari_mvh.cohorts.labels import LabelRow, read_labels
from napari_mvh.models.tasks.calibration import DecisionRule
from napari_mvh.models.tasks.registry import task_for
from napari_mvh.results.evaluation.held_out import Evaluation
from napari_mvh.results.evaluation.verdicts import Verdict
from napari_mvh.training.settings import StudySettings

RULE = DecisionRule(class_shares=[0.5, 0.5], plausible_from=[0.5, 0.5], error_rate=0.05)


def evaluation(labels, scores, sites=None, folds=None, patients=None, negative=None):
    task, verdicts = task_for("ab", negative), []
    for row, (label, p) in enumerate(zip(labels, 1 / (1 + np.exp(-np.array(scores, float))), strict=True)):
        patient, site, fold = ("" if column is None else str(column[row]) for column in (patients, sites, folds))
        member = Member(f"s{row}", Path(), LabelRow(row, f"s{row}", "ab"[label], patient, site))
        verdicts.append(Verdict(member, int(label), task.decide(np.array([1 - p, p]), RULE), RULE, fold))
    return Evaluation(task, verdicts)


def test_noise_is_seldom_taken_for_skill_and_a_few_right_answers_are_not_enough():
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    assert sum(evaluation(labels, rng.normal(size=100)).beats_chance for _ in range(30)) <= 2
    assert evaluation(labels, labels + rng.normal(size=100)).beats_chance
    assert not evaluation(labels, -labels).beats_chance
    assert [evaluation(labels[:count], labels[:count]).beats_chance for count in (1, 4, 10)] == [None, False, True]


def test_a_cross_validated_model_of_noise_has_chance_within_its_interval_as_often_as_it_should(monkeypatch):
    monkeypatch.setattr("napari_mvh.results.evaluation.figures.RESAMPLES", 400)
    rng, labels, folds = np.random.default_rng(0), np.arange(120) % 2, np.arange(120) // 2 % 10
    covered = []
    for _ in range(80):
        features = rng.normal(size=(120, 40))
        scores = (features @ features.T * (folds != folds[:, None])) @ (2 * labels - 1) / 70
        plain = evaluation(labels, scores, folds=folds)
        studied = replace(plain, cohort=[verdict.member for verdict in plain.verdicts])
        intervals = (each.figures["intervals"]["auc"] for each in (plain, studied))
        covered.append([low < 0.5 < high for low, high in intervals])
    assert np.mean(covered, axis=0)[0] < 0.85 < 0.89 < np.mean(covered, axis=0)[1]


def test_the_site_warning_fires_on_lung_and_not_when_sites_are_shuffled(data, monkeypatch):
    monkeypatch.setattr("napari_mvh.results.evaluation.figures.RESAMPLES", 400)
    rows = read_labels(data / "tcga/lung.csv", StudySettings()).rows
    labels, patients = np.array([row.label == "LUSC" for row in rows], int), [row.patient for row in rows]
    site_of, rng = {row.patient: row.site for row in rows}, np.random.default_rng(0)
    scores = 4 * labels - 2 + rng.normal(size=len(rows))
    metrics = evaluation(labels, scores, [row.site for row in rows], patients=patients).metrics()
    assert (metrics["site_alone"]["auc"] > 0.97, len(metrics["by_site"])) == (True, len(set(site_of.values())))
    assert "The site alone predicts the label" in metrics["warnings"][0]
    for _ in range(3):
        shuffled = dict(zip(site_of, rng.permutation(list(site_of.values())), strict=True))
        assert not evaluation(
            labels, rng.normal(size=958), [shuffled[p] for p in patients], None, patients
        ).is_confounded


def test_folds_by_site_resample_sites_and_tell_a_broken_promise():
    rng, sites = np.random.default_rng(0), np.arange(400) // 20
    labels = sites % 2
    scores = 2 * labels - 1 + 1.5 * rng.normal(size=20)[sites] + rng.normal(size=400)
    by_site, by_patient = (
        evaluation(labels, scores, sites, folds).metrics() for folds in (sites % 5, np.arange(400) % 5)
    )
    drawn = (np.concatenate([np.arange(20) + 20 * site for site in rng.integers(0, 20, 20)]) for _ in range(400))
    expected = np.percentile([roc_auc_score(labels[rows], scores[rows]) for rows in drawn], [2.5, 97.5])
    assert by_site["intervals"]["auc"] == pytest.approx(expected, abs=0.04)
    assert np.ptp(by_site["intervals"]["auc"]) > 2 * np.ptp(by_patient["intervals"]["auc"])
    assert f"5% did not hold: {1 - by_site['accuracy']:.0%}" in " ".join(by_site["warnings"])
    kept = evaluation(labels, np.where(np.arange(400) % 19, 2 * labels - 1, 1 - 2 * labels))
    assert kept.metrics()["warnings"] == []


def test_a_patient_has_a_finding_if_any_slide_has_and_a_subtype_only_if_all_agree():
    given = ([0, 1, 0, 0], [-3, 2, -1, -2], None, None, ["p", "P", "q", "q"])
    detected = evaluation(*given, negative="a").patients
    assert (detected.targets.tolist(), detected.calls.tolist()) == ([1, 0], [1, 0])
    assert detected.answers[:, 1] == pytest.approx(1 / (1 + np.exp([-2, 1])))
    subtyped = evaluation(*given).metrics()
    assert (subtyped["by_patient"]["count"], "different labels" in subtyped["warnings"][-1]) == (1, True)
