import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest

import napari_mvh
from napari_mvh.errors import CohortError, FeatureError
from napari_mvh.features.feature_files import read_bag, write_bag
from napari_mvh.features.recipe import Recipe
from napari_mvh.metrics.history import Curve
from napari_mvh.models.card import read_card
from napari_mvh.models.catalogue import find_model
from napari_mvh.progress import finish
from napari_mvh.workflows.study.train.request import request_training
from napari_mvh.workflows.study.train.running import train
from tests.helpers import HERE, QUICK, read_json, read_rows, run_cli, write_cohort, write_table
from tests.training.shortcuts import no_charts  # noqa: F401

FAST = QUICK | {"batch_size": 2, "width": 16}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))[0].parent


@pytest.fixture
def cohort(written, tmp_path):
    folder = shutil.copytree(written, tmp_path / "cohort")
    return folder / "features", folder / "labels.csv"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    features, table = write_cohort(folder, 36)
    table.write_text(table.read_text().replace("tumour", "=<i>$tumour$</i>"))
    napari_mvh.train(
        features, table, folder / "out", folds=3, annotations=folder / "truth", **FAST | {"tile_steps": 300}
    )
    return folder


def test_folds_give_an_ensemble_and_held_out_figures(trained):
    metrics, rows = read_json(trained / "out/metrics.json"), read_rows(trained / "out/predictions.csv")
    assert sorted(row["slide"] for row in rows) == [f"s{n:02}" for n in range(36)]
    assert metrics["accuracy"] == np.mean([row["label"] == row["prediction"] for row in rows])
    assert min(metrics["auc"], metrics["tile_auc"], metrics["froc"]) > 0.9
    assert len(read_card(trained / "out/model.mvh").calibrations) == 3
    assert any("Calibration rests on only 2" in warning for warning in metrics["warnings"])
    assert {path.name for path in (trained / "out").iterdir()} == {
        "model.mvh",
        "predictions.csv",
        "metrics.json",
        "report.html",
        "patient_predictions.csv",
        "figures",
        "study.yaml",
        "private-model-patients.json",
    }


def test_the_report_stands_alone_and_labels_stay_text(trained):
    page = (trained / "out/report.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 7
    assert "<i>" not in page
    assert "&lt;i&gt;" in page
    assert read_rows(trained / "out/predictions.csv")[1]["label"] == "'=<i>$tumour$</i>"


def test_evaluation_leaves_out_the_patients_that_the_model_saw(trained, tmp_path, capsys):
    features, table = write_cohort(tmp_path, 10, seed=1, prefix="new")
    table.write_text(table.read_text().replace("tumour", "=<i>$tumour$</i>").replace("patient-new03", " PATIENT-s07"))
    assert run_cli("analyse", *HERE, features, "--model", trained / "out/model.mvh", "--out", tmp_path / "results") == 0
    assert run_cli("evaluate", tmp_path / "results", "--labels", table, "--annotations", tmp_path / "truth") == 0
    metrics = read_json(tmp_path / "results/metrics.json")
    assert (metrics["slides"], metrics["including_seen_patients"]["slides"]) == (9, 10)
    assert min(metrics["auc"], metrics["tile_auc"], metrics["froc"]) > 0.9
    assert "seen the patients of 1 slides in training, so they are left out: new03" in capsys.readouterr().err
    assert b"patient-s07" not in (trained / "out/model.mvh").read_bytes()
    for snapshot in tmp_path.glob("results/*/analysis.npz"):
        snapshot.unlink()
    assert "cannot be left out" in napari_mvh.evaluate(tmp_path / "results", table)["warnings"][-1]


def test_random_labels_with_a_patient_signature_stay_at_chance(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for patient, label in enumerate(rng.permutation(list("ab" * 40))):
        signature = 3 * rng.normal(size=96)
        for slide in range(3):
            with h5py.File(tmp_path / f"{patient}-{slide}.h5", "w") as file:
                file["features"] = signature + rng.normal(size=(4, 96))
            rows.append([f"{patient}-{slide}", label, patient])
    grouped = write_table(tmp_path / "grouped.csv", [["slide", "label", "patient"], *rows])
    leaky = write_table(tmp_path / "leaky.csv", [["slide", "label", "unused"], *rows])
    settings = {"folds": 3, "epochs": 2, "width": 32, "learning_rate": 5e-3, "tile_steps": 50, "batch_size": 4}
    assert abs(napari_mvh.train(tmp_path, grouped, tmp_path / "a", **settings)["auc"] - 0.5) < 0.15
    # Split by slide, the signature is learnable.
    assert napari_mvh.train(tmp_path, leaky, tmp_path / "b", patient_column="slide", **settings)["auc"] > 0.75


def test_test_labels_change_nothing_in_the_model_but_whether_it_is_believed(cohort, tmp_path):
    features, table = cohort
    napari_mvh.train(features, table, tmp_path / "a", split="part", **FAST)
    table.write_text(
        table.read_text()
        .replace("normal,test", "x,test")
        .replace("tumour,test", "normal,test")
        .replace("x,", "tumour,")
    )
    napari_mvh.train(features, table, tmp_path / "b", split="part", **FAST)
    first, second = (
        [(r["p_tumour"], r["prediction"]) for r in read_rows(tmp_path / n / "predictions.csv")] for n in "ab"
    )
    assert [read_card(tmp_path / name / "model.mvh").is_guessing for name in "ab"] == [False, True]
    assert first == second
    assert len(first) == 8


@pytest.mark.parametrize("method", ["mvh-snuffy", "snuffy"])
def test_an_interrupted_run_resumes_to_the_same_result(cohort, tmp_path, method):
    def task(out):
        given = {"features": cohort[0], "labels": cohort[1], "out": tmp_path / out, "method": method, "folds": 2}
        return train(request_training(given | {"epochs": 3, "tile_steps": 10, "batch_size": 1}))

    finish(task("whole"))
    broken = task("resumed")
    next(p for p in broken if isinstance(p, Curve) and p.name == "Fold 2 of 2")
    broken.close()
    reports = []
    finish(task("resumed"), reports.append)
    assert [len(report.epochs) for report in reports if isinstance(report, Curve)] == [2, 3]
    assert read_rows(tmp_path / "resumed/predictions.csv") == read_rows(tmp_path / "whole/predictions.csv")


def test_bare_features_train_a_subtyper_whose_maps_are_evidence(cohort, tmp_path, corner_slide):
    features, table = cohort
    shutil.copy(features / "s01.h5", tmp_path / "placed.h5")
    for path in features.iterdir():
        bag = read_bag(path)
        with h5py.File(path, "w") as file:
            file["features"] = bag.features.astype(np.float16)
    napari_mvh.train(features, table, tmp_path / "out", split="part", negative="", **FAST)
    bare = napari_mvh.analyse(features / "s01.h5", tmp_path / "out", out=tmp_path / "bare")
    assert (bare.status, bare.rois(), len(read_rows(tmp_path / "bare/tiles.csv"))) == ("complete", [], 64)
    assert any("only their width was checked" in warning for warning in bare.warnings)
    assert (
        napari_mvh.analyse(tmp_path / "placed.h5", tmp_path / "out").rois(0.1)[0].class_name.startswith("evidence for ")
    )
    with pytest.raises(FeatureError, match="unknown origin"):
        napari_mvh.analyse(corner_slide[0], tmp_path / "out")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda bag: replace(bag, features=bag.features * np.nan), r"row 7 \(s05\).*NaN"),
        (lambda bag: replace(bag, features=bag.features[:, :9]), r"mixed recipes: row 7 \(s05\) has width 9, not 16"),
        (
            lambda bag: replace(bag, recipe=Recipe(feature_spec=read_card(find_model("phantom")).feature_spec)),
            "mixed recipes",
        ),
    ],
)
def test_bad_features_stop_the_run_before_it_trains(cohort, tmp_path, spoil, cause):
    features, table = cohort
    write_bag(features / "s05.h5", spoil(read_bag(features / "s05.h5")))
    with pytest.raises(FeatureError, match=cause):
        napari_mvh.train(features, table, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_misspelt_label_is_not_trained_as_a_class(cohort, tmp_path):
    features, table = cohort
    table.write_text(table.read_text().replace("s03,tumour", "s03,tumuor"))
    with pytest.raises(CohortError, match=r"'tumuor': row 5 \(s03\)"):
        napari_mvh.train(features, table, tmp_path / "out")


def test_the_command_prints_its_choices_and_takes_settings(cohort, tmp_path, capsys):
    options = ["--method", "mvh", "--preset", "mvh-paper", "--split", "part", "--seed", 3]
    changes = ["--set", "epochs=1", "--set", "tile_steps=20", "--set", "fusion=projection", "--set", "experts=3"]
    assert run_cli("train", cohort[0], "--labels", cohort[1], "--out", tmp_path / "out", *options, *changes) == 0
    printed, method = capsys.readouterr(), read_card(tmp_path / "out/model.mvh").method
    assert "'normal' is taken as negative" in printed.err
    assert printed.out.startswith("auc\t")
    assert (method.method, method.fusion, method.experts) == ("mvh", "projection", 3)
    assert read_json(tmp_path / "out/metrics.json")["training"].items() >= {"seed": 3, "batch_size": 4}.items()
