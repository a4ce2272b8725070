"""Whole studies on a cohort whose every target follows from how many of a patient's tiles are planted."""

import os
import re
import shutil
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics as truth

import napari_mvh
from napari_mvh.errors import CohortError, FeatureError, SettingsError
from napari_mvh.features.bag import Bag, Layout
from napari_mvh.features.feature_files import read_bag, write_bag
from napari_mvh.models.aggregator import Problem
from napari_mvh.models.card import read_card
from napari_mvh.models.examples import Example
from napari_mvh.models.model import Model
from napari_mvh.models.registry import method_names
from napari_mvh.models.tasks.registry import task_for
from napari_mvh.progress import finish
from napari_mvh.results import wording
from napari_mvh.results.reports import evaluation_report
from napari_mvh.training.cross_validation import assemble, fit_and_calibrate
from napari_mvh.training.fitting import Fit
from napari_mvh.training.settings import split_settings
from napari_mvh.workers.supervisor import Supervisor
from napari_mvh.workflows.study.train import folds
from tests.cli.test_manual import ROOT
from tests.helpers import HERE, read_json, read_rows, run_cli, write_table
from tests.training.dying_worker import train_fold_or_die
from tests.training.shortcuts import no_charts  # noqa: F401

BRIEF = {"epochs": 2, "tile_steps": 30, "learning_rate": 5e-3}
SURVIVAL = {"time": "days", "event": "died"}
CELLS = np.mgrid[:4, :4].reshape(2, -1).T[:, ::-1].copy()


def write_study(folder, patients, seed, shift=0.0):
    """Every third patient has two slides. The planted tiles come first in each."""
    rng = np.random.default_rng(seed)
    rows = [["slide", "patient", "site", "sex", "fold", "days", "died", "size", "grade", "label", "noise"]]
    for number in range(patients):
        planted = int(rng.integers(0, 13))
        happens, leaves = rng.exponential(3000 * np.exp(-planted / 2)), rng.exponential(2000)
        outcome = [round(min(happens, leaves)), int(happens < leaves), round(10 * planted + rng.normal(0, 5), 1)]
        classes = [f"G{1 + planted // 5}", ["wild type", "mutated"][planted + rng.normal() > 6], rng.choice(["x", "y"])]
        for slide in "ab"[: 1 + (number % 3 == 0)]:
            features = rng.normal(size=(16, 8)).astype(np.float32)
            features[:planted, :2] += 3
            features[:, :2] += shift
            name = f"{seed}-{number}{slide}"
            write_bag(
                folder / f"features/{name}.h5", Bag(features, Layout(CELLS * 100, (100, 100), (2, 2), (400, 400)))
            )
            rows.append([name, f"P{seed}-{number}", f"H{number % 4}", "FM"[number % 5 < 2], "ABC"[number % 3]])
            rows[-1] += [*outcome, *classes]
    return folder / "features", write_table(folder / "table.csv", rows)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("own"), 90, 0)


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """A hospital whose stain makes every slide look worse."""
    return write_study(tmp_path_factory.mktemp("elsewhere"), 60, 1, shift=1.2)


@pytest.fixture(scope="module")
def study(own, elsewhere, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    flags = ["--time", "days", "--event", "died", "--target", "size", "--target", "label", "--target", "noise"]
    flags += ["--fold-column", "fold", "--subgroup", "sex", "--sensitivity", 0.9, "--set", "validation_share=0.3"]
    flags += ["--set", "width=16", "--set", "batch_size=4"]
    flags += ["--external-features", elsewhere[0], "--external-labels", elsewhere[1]]
    flags += [word for name, value in BRIEF.items() for word in ("--set", f"{name}={value}")]
    write = evaluation_report.write_charts
    with pytest.MonkeyPatch.context() as patch:  # Only the charts that a test looks at are drawn.
        drawn = [out / name for name in ("days", "size", "size/external", "label")]
        patch.setattr(
            evaluation_report, "write_charts", lambda folder, charts: write(folder, charts * (folder in drawn))
        )
        assert run_cli("train", own[0], "--labels", own[1], "--out", out, *flags) == 0
    return out


def column(rows, title):
    return np.array([float(row[title]) for row in rows])


def test_survival_is_judged_by_patient(study):
    metrics, rows = read_json(study / "days/metrics.json"), read_rows(study / "days/patient_predictions.csv")
    times, events, risks = (column(rows, title) for title in ("time", "event", "risk"))
    known = [(a, b) for a in np.flatnonzero(events) for b in range(90) if (times[a], 0) < (times[b], 1 - events[b])]
    assert metrics["c_index"] == pytest.approx(np.mean([risks[a] > risks[b] for a, b in known]))
    assert (len(rows), metrics["by_slide"]["count"], metrics["intervals"]["c_index"][0] > 0.7) == (90, 120, True)
    groups = [stats.CensoredData.right_censored(times[own], events[own] == 0) for own in (risks > 0, risks <= 0)]
    assert metrics["log_rank_p"] == pytest.approx(stats.logrank(*groups).pvalue)
    assert metrics["intervals"]["hazard_ratio"][0] > 2
    curve = [row for row in read_rows(study / "days/figures/kaplan-meier.csv") if row["group"] == "high risk"]
    np.testing.assert_allclose(column(curve, "survival"), stats.ecdf(groups[0]).sf.probabilities)


def test_a_measurement_is_estimated_with_a_range_that_holds(study):
    metrics, rows = read_json(study / "size/metrics.json"), read_rows(study / "size/predictions.csv")
    sizes, estimates = column(rows, "label"), column(rows, "prediction")
    assert metrics["pearson_r"] == pytest.approx(stats.pearsonr(sizes, estimates).statistic)
    assert metrics["mae"] == pytest.approx(truth.mean_absolute_error(sizes, estimates))
    assert metrics["mae"] < metrics["mae_of_the_median"] / 2
    assert ((column(rows, "low") <= sizes) & (sizes <= column(rows, "high"))).mean() > 0.85
    assert "taken as a measurement" in " ".join(metrics["warnings"])


def test_decisions_are_given_for_each_fold_site_and_subgroup_at_the_chosen_sensitivity(study, own):
    metrics, rows = read_json(study / "label/metrics.json"), read_rows(study / "label/predictions.csv")
    table = {row["slide"]: row for row in read_rows(own[1])}
    assert all(row["fold"] == table[row["slide"]]["fold"] for row in rows)
    groups = {("fold", "B"): metrics["by_fold"], ("site", "H2"): metrics["by_site"]}
    for (title, name), found in (groups | {("sex", "M"): metrics["by_subgroup"]["sex"]}).items():
        part = [row for row in rows if table[row["slide"]][title] == name]
        positive, called = ([row[key] == "mutated" for row in part] for key in ("label", "prediction"))
        assert found[name]["ppv"] == pytest.approx(truth.precision_score(positive, called))
        assert found[name]["auprc"] == pytest.approx(truth.average_precision_score(positive, column(part, "p_mutated")))
        assert found[name]["intervals"]["ppv"][0] <= found[name]["ppv"]
    assert (metrics["positive"], metrics["sensitivity"] > 0.75) == (["mutated"], True)
    assert read_card(study / "label/model.mvh").rule.operating_point.sensitivity == 0.9
    assert "only 7 positive validation slides" in " ".join(metrics["warnings"])
    assert not any("site" in warning for warning in metrics["warnings"])


def test_a_model_at_chance_says_so_wherever_its_verdict_shows(study, elsewhere, tmp_path, capsys):
    card = read_card(study / "noise/model.mvh")
    assert (card.validation.startswith("No better than chance"), "Tells" in card.purpose) == (True, False)
    assert {row["uncertain"] for row in read_rows(study / "noise/predictions.csv")} == {"true"}
    slide = elsewhere[0] / "1-1a.h5"
    assert wording.headline(napari_mvh.analyse(slide, study / "noise")).startswith("No better than chance")
    for _ in ("analysed", "resumed"):
        assert (
            run_cli("analyse", *HERE, slide, "--model", study / "noise", "--out", tmp_path, "--cases", "folders") == 0
        )
        assert capsys.readouterr().out.endswith("uncertain\tno better than chance\n")
        assert read_rows(tmp_path / "summary.csv")[0]["model_caution"] == "No better than chance"
        assert "from chance" in read_rows(tmp_path / "cases.csv")[0]["warnings"]
    assert not read_card(study / "label/model.mvh").is_guessing
    old = read_card(ROOT / "tests/stored/0.1/model.mvh")
    assert old.model_copy(update={"validation": "AUC 0.17 (95% interval 0.02 to 0.40) on 12 slides."}).is_guessing


@pytest.mark.parametrize(("target", "quantity", "number"), [("days", "risk", "risk"), ("size", "size", "value")])
def test_the_map_of_a_score_shows_where_it_is_high(study, own, target, quantity, number, tmp_path):
    bag = read_bag(own[0] / "0-0a.h5")
    features = np.random.default_rng(0).normal(size=(16, 8)).astype(np.float32)
    features[:4, :2] += 4
    write_bag(tmp_path / "new.h5", Bag(features, bag.layout))
    analysis = napari_mvh.analyse(
        tmp_path / "new.h5", study / target, out=tmp_path / "out", grad_cam=True, heatmap=True
    )
    assert truth.roc_auc_score(np.arange(16) < 4, analysis.scores(f"high {quantity}")) == 1
    assert (analysis.rois()[0].class_name, analysis.rois()[0].outline.bounds[1]) == (f"high {quantity}", 0)
    assert (analysis.probabilities, read_json(tmp_path / "out/result.json")["estimate"]) == ({}, analysis.estimate)
    assert "%" not in wording.headline(analysis)
    module = napari_mvh.load_model(study / target)
    assert module(torch.tensor(features), torch.tensor(CELLS)).item() == pytest.approx(
        analysis.estimate[number], abs=1e-3
    )


def test_an_external_test_leads_with_its_own_figure_and_equals_evaluate(study, elsewhere, tmp_path):
    metrics = read_json(study / "days/metrics.json")
    figure = f"Concordance {metrics['external']['c_index']:.2f}"
    assert re.match(rf"{figure} .* on 60 external patients", read_card(study / "days/model.mvh").validation)
    napari_mvh.analyse_many(elsewhere[0], tmp_path / "results", study / "days", workers=0)
    assert "hashes" not in (tmp_path / "results/1-0a/result.json").read_text(encoding="utf-8")
    assert {"prediction", "risk_score"} < read_rows(tmp_path / "results/summary.csv")[0].keys()
    with pytest.raises(SettingsError, match="--time and --event"):
        napari_mvh.evaluate(tmp_path / "results", elsewhere[1])
    evaluated = napari_mvh.evaluate(tmp_path / "results", elsewhere[1], out=tmp_path / "out", **SURVIVAL)
    assert evaluated["c_index"] == metrics["external"]["c_index"]
    assert re.search(r"Concordance \S+", (tmp_path / "out/report.html").read_text(encoding="utf-8"))[0] == figure
    assert not (tmp_path / "results/metrics.json").exists()


def test_recalibration_mends_what_another_hospital_broke(study, own, elsewhere, tmp_path):
    assert "did not hold" in " ".join(read_json(study / "label/metrics.json")["external"]["warnings"])
    flags = ["--model", study / "label", "--labels", elsewhere[1], "--out", tmp_path / "new"]
    assert run_cli("recalibrate", elsewhere[0], *flags) == 0
    metrics = read_json(tmp_path / "new/metrics.json")
    assert metrics["specificity"] > metrics["before"]["specificity"] + 0.2
    assert (metrics["ece"] < metrics["before"]["ece"], metrics["sensitivity"] > 0.8) == (True, True)
    old, new = (napari_mvh.analyse(elsewhere[0] / "1-1a.h5", path) for path in (study / "label", tmp_path / "new"))
    assert (np.array_equal(old.scores("mutated"), new.scores("mutated")), old.card.digest == new.card.digest) == (1, 0)
    with pytest.raises(CohortError, match="only patients whom the model learned from"):
        napari_mvh.recalibrate(*own, study / "label", tmp_path / "again")


def test_each_figure_is_an_svg_with_its_numbers_and_the_report_drafts_the_methods(study):
    drawings = list(study.glob("**/figures/*.svg"))
    assert {"kaplan-meier", "estimates", "roc", "precision-recall", "calibration"} < {file.stem for file in drawings}
    assert all(
        ElementTree.parse(file).findall(".//{*}text") and read_rows(file.with_suffix(".csv")) for file in drawings
    )
    assert {row["class"] for row in read_rows(study / "label/figures/calibration.csv")} == {"mutated", "wild type"}
    page = (study / "days/report.html").read_text(encoding="utf-8")
    for words in ("120 slides from 90 patients", "3 folds by patient", "<li>Harrell", "external cohort of 80 slides"):
        assert words in page
    assert list(read_json(study / "metrics.json")["targets"]) == ["days", "size", "label", "noise"]


def test_its_file_repeats_a_study_also_if_a_worker_dies_just_after_taking_a_fold(study, tmp_path, monkeypatch):
    monkeypatch.setattr(folds, "train_fold", partial(train_fold_or_die, os.getpid(), tmp_path / "died"))
    monkeypatch.setattr(folds, "Supervisor", lambda _threads: Supervisor())  # Only such a worker starts warm in tests.
    assert run_cli("train", "--config", study / "size/study.yaml", "--out", tmp_path, "--workers", 2) == 0
    assert (tmp_path / "died").exists()
    first, second = (read_rows(folder / "predictions.csv") for folder in (study / "size", tmp_path))
    np.testing.assert_allclose(column(first, "prediction"), column(second, "prediction"), atol=1e-3)


def test_a_copy_of_a_study_does_not_replace_the_original_unasked(study, tmp_path, capsys):
    copy, model = shutil.copytree(study / "size", tmp_path / "copy"), (study / "size/model.mvh").read_bytes()
    assert run_cli("train", "--config", copy / "study.yaml", "--seed", 3) == 2
    assert f"would replace the study in {study / 'size'}. Name the folder" in capsys.readouterr().err
    assert (study / "size/model.mvh").read_bytes() == model


def test_an_argument_wins_over_the_file_even_if_it_equals_its_default(own, tmp_path):
    settings = {"target": "label", "folds": 2, "patient_bags": True, "name": "first", "epochs": 1, "tile_steps": 1}
    napari_mvh.train(*own, tmp_path / "out", "mean", seed=3, **settings)
    metrics = napari_mvh.train(
        config=tmp_path / "out/study.yaml", method="mvh-snuffy", patient_bags=False, seed=0, name=None
    )
    assert (metrics["method"], metrics["unit"], metrics["training"]["seed"]) == ("mvh-snuffy", "slide", 0)
    assert (metrics["training"]["epochs"], read_card(tmp_path / "out/model.mvh").name) == (1, "out")


def files_in(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def test_training_again_leaves_one_run_in_the_folder_and_the_users_files(study, own, tmp_path):
    out, brief = shutil.copytree(study, tmp_path / "out"), {"folds": 2, "epochs": 1, "tile_steps": 1}
    mine = {"notes.txt", "size/external/figures/mine.svg", "label/mine.csv"}
    for name in mine:
        (out / name).touch()
    napari_mvh.train(*own, out / "size", "mean", target="size", **brief)
    assert files_in(out / "size/external") == {"figures/mine.svg"}
    napari_mvh.train(*own, out, "mean", target="size", **brief)
    shared = {"metrics.json", "report.html", "study.yaml"}
    assert files_in(out) == mine | shared | {
        "model.mvh",
        "private-model-patients.json",
        "predictions.csv",
        "patient_predictions.csv",
    }
    assert not (out / "days").exists()
    napari_mvh.train(*own, out, "mean", target=["size", "label"], **brief)
    assert {file.name for file in out.iterdir()} == shared | {"notes.txt", "size", "label"}


def test_pooling_again_leaves_one_run_in_the_folder_and_the_users_files(tmp_path):
    (features, table), (others, _), out = (
        write_study(tmp_path / "a", 4, 0),
        write_study(tmp_path / "b", 1, 1),
        tmp_path / "out",
    )
    shutil.copy(features / "0-0a.h5", features / "=odd.h5")
    napari_mvh.pool(features, out)
    napari_mvh.pool(features, out, labels=table)
    shutil.copy(features / "0-0a.h5", out / "slides/mine.h5")
    napari_mvh.pool(others, out)
    assert files_in(out) == {"slides.csv", "slides/1-0a.h5", "slides/1-0b.h5", "slides/mine.h5"}
    shutil.copy(table, out / "patients.csv")
    napari_mvh.pool(others, out)
    assert (out / "patients.csv").read_bytes() == table.read_bytes()
    with pytest.raises(SettingsError, match="holds the features"):
        napari_mvh.pool(out / "slides", out)


def test_a_typed_file_grades_patients_bags(own, tmp_path):
    shutil.copy(own[1], tmp_path / "täble.csv")
    lines = [f"features: {own[0]}", "labels: täble.csv", "out: out", "Task: ordinal", "target: grade", "folds: 9"]
    lines += ["patient-bags: yes", "method: abmil", "epochs: 2", "learning_rate: 5e-3", "negative:"]
    (tmp_path / "study.yaml").write_text("\r\n".join(lines), encoding="utf-16")
    metrics = napari_mvh.train(config=tmp_path / "study.yaml", folds=2)
    rows = read_rows(tmp_path / "out/patient_predictions.csv")
    kappa = truth.cohen_kappa_score(
        *([row[key] for row in rows] for key in ("label", "prediction")), weights="quadratic"
    )
    assert (metrics["quadratic_kappa"], metrics["unit"], len(metrics["by_fold"])) == (
        pytest.approx(kappa),
        "patient",
        2,
    )
    assert kappa > 0.7
    analysis = napari_mvh.analyse(own[0] / "0-0a.h5", tmp_path / "out")
    assert (list(analysis.probabilities), analysis.card.findings) == (["G1", "G2", "G3"], ["high grade"])
    bag = napari_mvh.load_cohort(*own, target="grade", task="ordinal", patient_bags=True)[0]
    assert (bag["name"], bag["features"].shape) == ("P0-0", (32, 8))
    network = napari_mvh.load_model(tmp_path / "out")
    del network.networks[1 if rows[0]["fold"] == "1" else 0]
    card = network.card
    network.card = card.model_copy(update={"calibrations": card.calibrations[int(rows[0]["fold"]) - 1 :][:1]})
    assert network(bag["features"], bag["cells"])[0].item() == pytest.approx(float(rows[0]["p_G1"]), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("features: a\nout: b\nlabels: c\nepoks: 3", "epoks: no such setting"),
        ("folds: 3\nfolds: 4", "sets folds twice"),
        ('labels: "C:\\data\\x.csv"', "not valid YAML .*line 1"),
        ("folds: [3]", "one plain value for 'folds'"),
        ("", "holds no settings"),
        ("folds: 3", "Give the features and the out"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, text, cause):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(SettingsError, match=cause):
        napari_mvh.train(config=tmp_path / "study.yaml")


@pytest.mark.parametrize(
    ("settings", "error", "cause"),
    [
        ({"fold_column": "slide"}, CohortError, "names 120 folds"),
        (
            {"fold_column": "fold", "patient_column": "site", "target": "noise"},
            CohortError,
            "patients in several folds",
        ),
        ({"patient_column": "site", **SURVIVAL}, CohortError, "one patient two times or events"),
        ({"target": ["label", "size", "missing"]}, CohortError, "no column 'missing'"),
        ({"target": "size", "sensitivity": 0.9}, SettingsError, "only for classes"),
        ({"target": "grade", "sensitivity": 0.9}, SettingsError, "--positive"),
        ({"target": "grade", "negative": "G1", "positive": "G3"}, SettingsError, "all other labels count as positive"),
        ({"target": "size", "negative": "0"}, SettingsError, "no negative label"),
        ({"task": "survival"}, SettingsError, "needs a time column"),
        ({"target": "label", "task": "regression"}, CohortError, "not a number"),
    ],
)
def test_a_study_that_cannot_be_right_is_refused_before_it_trains(own, tmp_path, settings, error, cause):
    with pytest.raises(error, match=cause):
        napari_mvh.train(*own, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_embeddings_go_out_and_can_be_trained_on(study, own, tmp_path):
    assert run_cli("pool", own[0], "--model", study / "size", "--labels", own[1], "--out", tmp_path) == 0
    assert (len(read_rows(tmp_path / "slides.csv")), len(list(tmp_path.glob("patients/*.h5")))) == (120, 90)
    columns = {"slide_column": "patient", "patient_column": "patient", "target": "label", "folds": 2}
    metrics = napari_mvh.train(
        tmp_path / "patients", own[1], tmp_path / "model", "mean", **columns, **BRIEF, batch_size=2
    )
    assert (metrics["slides"], metrics["auc"] > 0.85) == (90, True)
    assert "had learned from this patient" in " ".join(metrics["warnings"])
    means = napari_mvh.pool(own[0], tmp_path / "means").slides
    np.testing.assert_allclose(means["0-1a"], read_bag(own[0] / "0-1a.h5").features.mean(0))


def test_a_loaded_model_is_a_module_that_gives_the_same_answer_and_learns(study, own):
    module, bag = napari_mvh.load_model(study / "label"), napari_mvh.load_cohort(*own)[3]
    analysis = napari_mvh.analyse(own[0] / f"{bag['name']}.h5", study / "label")
    order = torch.randperm(16, generator=torch.Generator().manual_seed(0))
    given = (bag["features"][order], bag["cells"][order] + 7)
    assert dict(zip(module.outputs, module(*given).tolist(), strict=True)) == pytest.approx(
        analysis.probabilities, abs=1e-4
    )
    np.testing.assert_allclose(module.tile_scores(*given)[:, 0].detach(), analysis.scores("mutated")[order], atol=1e-5)
    before = module(*given)[0]
    before.backward()
    torch.optim.SGD(module.parameters(), 1e-2).step()
    assert module(*given)[0] < before
    with pytest.raises(FeatureError, match="one bag"):
        module(bag["features"][None])


@pytest.mark.parametrize("method", method_names())
def test_every_method_learns_a_risk_and_keeps_it_in_its_file(method, tmp_path):
    rng = np.random.default_rng(0)
    levels = rng.uniform(0, 6, 56)
    layout = Layout(CELLS * 100, (100, 100))
    bags = [Bag((rng.normal(size=(16, 8)) + level * (np.arange(8) < 4)).astype(np.float32), layout) for level in levels]
    slides = [
        Example(str(row), str(row), (7 - levels[row], row % 5 > 0), bag.in_raster_order) for row, bag in enumerate(bags)
    ]
    task = task_for(["low risk", "high risk"], None, "survival")
    own_settings = {"rounds": 1} if method == "dgmil" else {}
    settings = split_settings(method, [], {"epochs": 1, "batch_size": 2, "learning_rate": 2e-3, **own_settings})
    member = finish(fit_and_calibrate(Fit(Problem(task, 8), *settings, slides[:44], slides[44:])))
    assemble([member]).save(tmp_path / "model.mvh")
    model = Model.load(tmp_path / "model.mvh")
    risks = [model.predict(bag).probabilities[0] for bag in bags[44:]]
    assert stats.spearmanr(risks, levels[44:]).statistic > 0.6


def test_methods_are_compared_on_survival_and_a_measurement(own, tmp_path):
    settings = {"target": "size", "folds": 2, "workers": 0, **SURVIVAL, **BRIEF}
    summary = napari_mvh.compare(*own, tmp_path, "mean,abmil:width=16", **settings)
    rows = [row for row in read_rows(tmp_path / "predictions.csv") if (row["task"], row["entry"]) == ("size", "mean")]
    survival, size = (task["entries"] for task in summary["tasks"])
    expected = stats.pearsonr(column(rows, "label"), column(rows, "prediction")).statistic
    assert size[0]["measures"]["pearson_r"]["value"] == pytest.approx(expected)
    assert (survival[0]["measures"]["c_index"]["value"] > 0.7, list(survival[1]["differences"])) == (True, ["c_index"])
    assert read_rows(tmp_path / "figures/differences-1.csv")[0]["measure"] == "c_index"
    assert napari_mvh.compare(config=tmp_path / "study.yaml", workers=0) == summary
