import shutil
from dataclasses import replace

import pytest
from sklearn.metrics import roc_auc_score

import napari_mvh
from napari_mvh.errors import CancelledError, CohortError, SettingsError
from napari_mvh.features.feature_files import read_bag, write_bag
from napari_mvh.progress import Control, Progress, finish
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.study.compare.request import ComparisonSettings, Target, plan_comparison
from napari_mvh.workflows.study.compare.running import compare
from napari_mvh.workflows.study.inputs.targets import read_each_target
from tests.helpers import read_json, read_rows, run_cli, write_cohort, write_table
from tests.training.shortcuts import no_charts  # noqa: F401

FAST = {"epochs": 1, "tile_steps": 20, "batch_size": 1, "width": 16}
FLAGS = [part for name, value in FAST.items() for part in ("--set", f"{name}={value}")]
HERE = WorkerSettings(workers=0)
LABEL = "=<i>$tumour$</i>"
METHODS = ["abmil", "snuffy", "mvh:experts=2", "mean:learning_rate=1e38"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))[0].parent


@pytest.fixture
def cohort(written, tmp_path):
    folder = shutil.copytree(written, tmp_path / "cohort")
    return folder / "features", folder / "labels.csv"


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    features, table = write_cohort(folder)
    table.write_text(table.read_text().replace("tumour", LABEL).replace("label", "@<b>kind</b>"))
    options = FAST | {"folds": 2, "annotations": folder / "truth", "target": "@<b>kind</b>", "tile_steps": 150}
    summary = napari_mvh.compare(features, table, folder / "out", METHODS, name="<u>study</u>", workers=0, **options)
    return folder, options, {entry["name"]: entry for entry in summary["tasks"][0]["entries"]}


def request_for(cohort, out, methods, **design):
    found = read_each_target(cohort[1], ComparisonSettings(**design), ())
    targets = [Target(labels.target, cohort[0], labels, own) for labels, own in found]
    return plan_comparison(targets, methods, [], {"epochs": 1, "tile_steps": 10, "batch_size": 1}, out)


def trained_in(request):
    """Runs it, and returns the trials that had to be trained."""
    reports = []
    finish(compare(request, HERE), reports.append)
    details = [report.detail for report in reports if isinstance(report, Progress)]
    return {detail.partition(": held-out")[0] for detail in details if ": held-out" in detail}


def test_all_entries_have_the_same_folds_and_their_figures_are_those_of_their_predictions(compared):
    folder, _, entries = compared
    rows, folds = read_rows(folder / "out/predictions.csv"), []
    for name in METHODS[:3]:
        own = [row for row in rows if row["entry"] == name]
        folds.append({row["slide"]: row["fold"] for row in own})
        truth = roc_auc_score([row["label"] == "normal" for row in own], [float(row["p_normal"]) for row in own])
        assert entries[name]["measures"]["auc"]["value"] == pytest.approx(truth)
    assert folds[0] == folds[1] == folds[2]
    assert len(folds[0]) == 24
    gain = entries["snuffy"]["measures"]["auc"]["value"] - entries["abmil"]["measures"]["auc"]["value"]
    assert entries["snuffy"]["differences"]["auc"]["value"] == pytest.approx(gain)


def test_an_entry_gets_what_train_would_give_it_though_its_tile_classifier_is_shared(compared, tmp_path):
    folder, options, entries = compared
    metrics = napari_mvh.train(folder / "features", folder / "labels.csv", tmp_path, "mvh", experts=2, **options)
    ours = {r["slide"]: r["p_normal"] for r in read_rows(folder / "out/predictions.csv") if r["entry"] == METHODS[2]}
    assert ours == {row["slide"]: row["p_normal"] for row in read_rows(tmp_path / "predictions.csv")}
    measures = entries["mvh:experts=2"]["measures"]
    for name in ("accuracy", "balanced_accuracy", "ece", "shared_tile_auc", "shared_froc"):
        assert measures[name]["value"] == pytest.approx(metrics[name.removeprefix("shared_")])
    assert len(list((folder / "out/trials").glob("tiles-*"))) == 2


def test_lesions_are_located_twice_and_each_own_score_is_named(compared):
    finished = [compared[2][name] for name in METHODS[:3]]
    assert [entry["own_score"] for entry in finished] == ["Attention", "Tile probability", "Grad-CAM"]
    assert len({entry["measures"]["own_tile_auc"]["value"] for entry in finished}) == 3
    assert min(entry["measures"]["shared_tile_auc"]["value"] for entry in finished) > 0.9
    assert finished[1]["differences"]["shared_froc"]["verdict"] == "identical"


def test_a_failure_is_reported_with_its_reason_and_not_counted(compared):
    folder, _, entries = compared
    failed = entries[METHODS[3]]
    assert (failed["status"], "measures" in failed) == ("failed", False)
    assert read_rows(folder / "out/comparison.csv")[3]["reason"] == failed["reason"] != ""
    assert read_json(folder / "out/comparison.json")["comparisons"] == {"auc": 2, "own_tile_auc": 2, "own_froc": 2}


def test_the_page_stands_alone_and_users_text_stays_text(compared):
    page = (compared[0] / "out/comparison.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 2
    assert not any(tag in page for tag in ("<i>", "<b>", "<u>"))
    assert all(text in page for text in ("&lt;i&gt;", "comparisons made: 6", "patience, learning_rate", "learned from"))
    assert read_rows(compared[0] / "out/comparison.csv")[0]["task"] == "'@<b>kind</b>"
    assert {row["label"] for row in read_rows(compared[0] / "out/predictions.csv")} == {"normal", f"'{LABEL}"}


def test_only_unfinished_damaged_or_changed_trials_are_run(cohort, tmp_path):
    request, control = request_for(cohort, tmp_path, "mean", folds=2), Control()
    with pytest.raises(CancelledError):
        finish(
            control.steer(compare(request, HERE)),
            lambda event: "fold 2" in getattr(event, "detail", "") and control.cancel(),
        )
    (first,) = request.trials_folder.glob("*.npz")
    assert trained_in(request) == {"mean on label, fold 2 of 2"}
    first.write_bytes(first.read_bytes()[:200])
    assert trained_in(request_for(cohort, tmp_path, "mean,mean:weight_decay=0", folds=2)) == {
        "mean on label, fold 1 of 2",
        "mean:weight_decay=0 on label, fold 1 of 2",
        "mean:weight_decay=0 on label, fold 2 of 2",
    }
    bag = read_bag(cohort[0] / "s00.h5")
    write_bag(cohort[0] / "s00.h5", replace(bag, features=bag.features + 1))
    assert len(trained_in(request)) == 2


def test_outlines_can_be_kept_from_training_and_a_moved_one_is_noticed(cohort, tmp_path):
    truth = tmp_path / "cohort/truth"
    request = request_for(cohort, tmp_path / "a", "mean", split="part", annotations=truth, learn_from_annotations=False)
    trained_in(request)
    trained_in(request_for(cohort, tmp_path / "b", "mean", split="part"))
    assert read_rows(tmp_path / "a/predictions.csv") == read_rows(tmp_path / "b/predictions.csv")
    outline = truth / "s09.geojson"
    outline.write_text(outline.read_text().replace("00,", "01,"))  # too little to change any tile's label
    assert trained_in(request) == {"mean on label"}


def test_a_worker_process_gives_the_same_predictions(cohort, tmp_path):
    design = {"folds": 2, "annotations": tmp_path / "cohort/truth"}
    finish(compare(request_for(cohort, tmp_path / "here", "mean", **design), HERE))
    request = request_for(cohort, tmp_path / "there", ["mean", METHODS[3]], **design)
    summary = finish(compare(request, WorkerSettings()))
    here, there = (
        [float(r["p_tumour"]) for r in read_rows(tmp_path / n / "predictions.csv")] for n in ("here", "there")
    )
    assert here == pytest.approx(there, abs=1e-4)
    assert [entry["status"] for entry in summary["tasks"][0]["entries"]] == ["complete", "failed"]


def test_the_command_takes_several_targets(cohort, tmp_path, capsys):
    rows = [[f"s{n:02}", ["clear", "tumour"][n % 2], "ab"[n // 12], "xy"[n // 3 % 2]] for n in range(24)]
    table = write_table(tmp_path / "tasks.csv", [["slide", "finding", "half", "third"], *rows])
    targets = ["--target", "finding", "--target", "half", "--target", "third", "--negative", "clear", "--folds", 2]
    arguments = ["compare", cohort[0], "--labels", table, "--methods", "abmil, mean", "--out", tmp_path / "out"]
    assert run_cli(*arguments, *targets, *FLAGS, "--workers", 0) == 0
    summary, printed = read_json(tmp_path / "out/comparison.json"), capsys.readouterr().out.splitlines()
    assert [task["negative"] for task in summary["tasks"]] == ["clear", None, None]
    assert [(test["name"], test["tasks"], test["verdict"]) for test in summary["wilcoxon"]] == [
        ("mean", 3, "too few tasks")
    ]
    assert "powerless" in (tmp_path / "out/comparison.html").read_text(encoding="utf-8")
    assert [line.split("\t")[:2] for line in printed[1:3]] == [["finding", "abmil"], ["finding", "mean"]]


def test_methods_that_do_not_apply_say_why_and_the_rest_go_on(cohort, tmp_path):
    write_bag(cohort[0] / "s08.h5", replace(read_bag(cohort[0] / "s08.h5"), layout=None))
    request = request_for(cohort, tmp_path, "kat,dgmil,mean", split="part", negative="")
    (task,) = finish(compare(request, HERE))["tasks"]
    kat, dgmil, mean = task["entries"]
    assert [entry["status"] for entry in task["entries"]] == ["not applicable", "not applicable", "complete"]
    assert "coordinates" in kat["reason"]
    assert "negative class" in dgmil["reason"]
    assert mean["differences"] == {}
    assert "The first entry, kat, has no results" in (tmp_path / "comparison.html").read_text(encoding="utf-8")
    options = ["--labels", cohort[1], "--out", tmp_path / "none", "--split", "part"]
    assert run_cli("compare", cohort[0], "--methods", "kat", *options) == 1


def test_an_entrys_own_settings_override_those_of_all(tmp_path):
    names = "mean,mvh:experts=8:top-k=4:seed=1,mvh:preset=mvh-paper"
    request = plan_comparison([], names, [], {"experts": 6, "epochs": 3, "seed": 7}, tmp_path)
    mean, changed, paper = request.entries
    assert (changed.method.experts, changed.method.top_k, paper.method.experts) == (8, 4, 6)
    assert (mean.settings.epochs, paper.settings.epochs, paper.settings.batch_size) == (3, 3, 4)
    assert (request.folding.seed, mean.settings.seed, changed.settings.seed) == (7, 7, 1)


@pytest.mark.parametrize(
    ("methods", "settings", "cause"),
    [
        ("", {}, "Name the methods"),
        ("mean,abmill", {}, "no method 'abmill'"),
        ("mean,mean", {}, "'mean' is given twice"),
        ("mvh:experts=8,top_k=4", {}, "by colons"),
        ("mvh:experts", {}, "SETTING=VALUE"),
        ("mean:experts=8", {}, "'mean:experts=8': experts: no such setting"),
        ("mean,abmil", {"experts": 8}, "None of these methods has the setting experts"),
        ("mean:validation_share=0.3", {}, "same data"),
        ("mean", {"target": ["label", "LABEL"]}, "target 'label' is given twice"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(cohort, tmp_path, methods, settings, cause):
    with pytest.raises(SettingsError, match=cause):
        napari_mvh.compare(*cohort, tmp_path / "out", methods, **settings)
    assert not (tmp_path / "out").exists()


def test_a_cohort_with_nothing_to_compare_on_is_refused(cohort, tmp_path):
    features, table = cohort
    with pytest.raises(CohortError, match="no label 'clear'"):
        napari_mvh.compare(features, table, tmp_path / "out", "mean", negative="clear")
    table.write_text(table.read_text().replace("test", "train"))
    with pytest.raises(CohortError, match=r"labels\.csv: holds out no slides"):
        napari_mvh.compare(features, table, tmp_path / "out", "mean", split="part")
