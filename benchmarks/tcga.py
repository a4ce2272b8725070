"""Whole studies on TCGA's cohorts, with each method's own defaults.

    python -m benchmarks.tcga [PART...] [--workers 2]

subtypes: lung and breast, in folds by patient and by site, and on HIPT's ten splits.
survival: overall survival in five cohorts, and with the outcomes shuffled among the patients.
paper:    MVH-MIL's tasks, with its ablations, ABMIL and the default.
speed:    five folds on lung, beside torchmil's ABMIL and, with --earlier, another checkout's `src` folder.

Finished runs are kept in the work folder and not repeated; delete them after changing the code.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.comparison import peer
from benchmarks.comparison.tables import estimate, print_table
from benchmarks.folders import WORK
from benchmarks.tcga_files import feature_files, table_of, train_once
from napari_mvh.cli.printing import run
from napari_mvh.cohorts.labels import read_labels
from napari_mvh.files import write_csv
from napari_mvh.training.settings import TrainingSettings
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.study.compare.request import ComparisonSettings, Target, plan_comparison
from napari_mvh.workflows.study.compare.running import compare
from napari_mvh.workflows.study.inputs.feature_checks import named_feature_files
from napari_mvh.workflows.study.inputs.training_data import prepare

FOLDER = WORK / "tcga"
COHORTS = {"lung": "Lung", "brca": "Breast", "blca": "Bladder", "cesc": "Cervix", "lgg": "Glioma"}
SURVIVAL = {"time": "os_days", "event": "os_event", "folds": 5}
SHUFFLES = 4
PAPER_METHODS = ("abmil", "slide-vit", "slide-mowe", "slide-ghs", "mvh")
PAPER_TASKS = {
    "Breast subtype": ("brca", "label", (83.3, 80.5, 81.9, 83.3, 86.4)),
    "Breast HER2": ("brca", "her2", (62.8, 56.3, 56.8, 57.9, 63.4)),
    "Lung subtype": ("lung", "label", (71.6, 74.0, 74.6, 74.0, 75.7)),
    "Lung T stage": ("lung", "t_stage", (51.8, 47.7, 49.1, 44.5, 50.9)),
    "Glioma grade": ("lgg", "grade", (77.9, 75.8, 77.2, 75.8, 77.9)),
    "Bladder grade": ("blca", "grade", (96.6, 97.7, 96.6, 96.6, 97.7)),
    "Cervical grade": ("cesc", "grade", (54.4, 47.4, 45.6, 45.6, 56.1)),
    "Cervical invasion": ("cesc", "lymphovascular_invasion", (66.7, 66.7, 63.0, 59.3, 70.4)),
}
"""The cohort, the column, and the figures of `PAPER_METHODS` in the paper's Tables 1 and 2."""


def with_interval(metrics: dict, key: str) -> str:
    return estimate({"value": metrics[key], "interval": metrics["intervals"][key]})


def rows_of(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))


def rewritten(rows: list[dict[str, str]], path: Path) -> Path:
    write_csv(path, list(rows[0]), (list(row.values()) for row in rows))
    return path


def subtypes(_: argparse.Namespace) -> None:
    rows = []
    for cohort in ("lung", "brca"):
        given = (feature_files(cohort), table_of(cohort, "label"))
        for name, settings in (("patient", {}), ("site", {"by_site": True})):
            found = train_once(*given, FOLDER / cohort / f"by-{name}", folds=5, **settings)
            figures = [f"{found[key]:.3f}" for key in ("ece", "uncertain_share", "unmarked_error_rate")]
            warned = any("site alone" in warning for warning in found["warnings"])
            alone = f"{found['site_alone']['auc']:.2f}" + ", warned" * warned
            rows.append([COHORTS[cohort], f"Folds by {name}", with_interval(found, "auc"), *figures, alone])
        # HIPT's ten splits divide slides, so some patients are on both sides and `train` refuses them. They are run
        # all the same, with each slide as its own patient, because the peers' figures are on them.
        splits = [
            train_once(*given, FOLDER / cohort / f"split-{index}", split=f"fold_{index}", patient_column="slide_id")
            for index in range(10)
        ]
        aucs = [found["auc"] for found in splits]
        rows.append([COHORTS[cohort], "HIPT's splits", f"{np.mean(aucs):.3f} (sd {np.std(aucs, ddof=1):.3f})"])
    print_table(["Cohort", "Held out", "AUC", "ECE", "Uncertain", "Unmarked errors", "Site alone"], rows)


def shuffled(cohort: str, seed: int) -> dict:
    rows = rows_of(table_of(cohort, "os_days"))
    outcomes = {row["case_id"]: {key: row[key] for key in ("os_days", "os_event")} for row in rows}
    swapped = dict(zip(outcomes, np.random.default_rng(seed).permutation(list(outcomes.values())), strict=True))
    table = rewritten([row | swapped[row["case_id"]] for row in rows], FOLDER / cohort / "shuffled.csv")
    return train_once(feature_files(cohort), table, FOLDER / cohort / f"survival-shuffled-{seed}", **SURVIVAL)


def survival(_: argparse.Namespace) -> None:
    rows, concordances = [], []
    for cohort, name in COHORTS.items():
        real = train_once(feature_files(cohort), table_of(cohort, "os_days"), FOLDER / cohort / "survival", **SURVIVAL)
        nulls = [shuffled(cohort, seed) for seed in range(SHUFFLES)]
        concordances.append([real["c_index"], np.mean([null["c_index"] for null in nulls])])
        cells = []
        for null in nulls:
            low, high = null["intervals"]["c_index"]
            cells.append(f"{null['c_index']:.2f}" + ("" if low <= 0.5 <= high else "*"))
        figures = [with_interval(real, key) for key in ("c_index", "hazard_ratio")]
        rows.append([name, f"{real['patients']} ({real['events']})", *figures, ", ".join(cells)])
    real_mean, null_mean = np.mean(concordances, axis=0)
    rows.append(["Mean", "", f"{real_mean:.3f}", "", f"{null_mean:.3f}"])
    print_table(["Cohort", "Patients (events)", "Concordance", "Hazard ratio", "Shuffled outcomes"], rows)
    print("* The interval does not hold 0.5.\n")


def paper(args: argparse.Namespace) -> None:
    targets = []
    for name, (cohort, column, _) in PAPER_TASKS.items():
        rows = rows_of(table_of(cohort, column))
        counts = Counter(row[column] for row in rows)
        # One cervical slide is of grade 4, which no fold could both learn and test.
        table = rewritten([row for row in rows if counts[row[column]] > 1], FOLDER / cohort / f"{column}.csv")
        design = ComparisonSettings(target=column, negative="", folds=5, device="cpu")
        targets.append(Target(name, feature_files(cohort), read_labels(table, design), design))
    methods = (*PAPER_METHODS, "mvh-snuffy")
    summary = run(
        compare(plan_comparison(targets, methods, [], {}, FOLDER / "paper"), WorkerSettings(workers=args.workers))
    )
    accuracies, aucs = [], []
    for task, target in zip(summary["tasks"], targets, strict=True):
        counts = Counter(row.label for row in target.labels.rows if row.label)
        published = [f" / {figure}" for figure in PAPER_TASKS[task["name"]][2]] + [""]
        measures = [entry["measures"] for entry in task["entries"]]
        cells = [
            f"{100 * own['accuracy']['value']:.1f}{theirs}" for own, theirs in zip(measures, published, strict=True)
        ]
        accuracies.append([task["name"], f"{100 * max(counts.values()) / counts.total():.1f}", *cells])
        marks = [
            {"higher": " ↑", "lower": " ↓"}.get(e["differences"].get("auc", {}).get("verdict"), "")
            for e in task["entries"]
        ]
        cells = [f"{own['auc']['value']:.3f}{mark}" for own, mark in zip(measures, marks, strict=True)]
        aucs.append([task["name"], str(task["slides"]), *cells])
    titles = [f"`{name}`" for name in methods]
    print_table(["Accuracy, ours / the paper's", "Commonest class", *titles], accuracies)
    print_table(["AUC", "Slides", *titles], aucs)
    for test in summary["wilcoxon"]:
        print("{name} less abmil: {value:+.3f}, ahead on {wins} of {tasks} tasks, p {p:.3f}: {verdict}".format(**test))


def time_torchmil() -> None:
    """Print the seconds from the feature files to the last held-out answer. Ours include the report as well."""
    features, table = feature_files("lung"), table_of("lung", "label")
    start = time.perf_counter()
    design, settings = ComparisonSettings(folds=5), TrainingSettings()
    data = run(prepare(read_labels(table, design), named_feature_files(features), design, settings))
    for fold in data.folds:
        peer.train_and_predict("abmil", list(map(data.bags_of, (fold.training, fold.validation, fold.test))), settings)
    print(time.perf_counter() - start)


_OURS = """
import sys, time, napari_mvh
train, start = napari_mvh.train, time.perf_counter()
train(*sys.argv[1:], folds=5)
print(time.perf_counter() - start)
"""
_THEIRS = "from benchmarks.tcga import time_torchmil; time_torchmil()"


def speed(args: argparse.Namespace) -> None:
    """Each in a new process, and without its imports."""
    peer.install()
    given = [feature_files("lung"), table_of("lung", "label")]
    seconds: dict[str, list[float]] = {}
    for turn in range(3):
        programs = {"mvh-snuffy": (_OURS, {}), "torchmil's ABMIL": (_THEIRS, {})}
        if args.earlier and not turn:
            programs["The earlier mvh-snuffy"] = (_OURS, {"PYTHONPATH": args.earlier})
        for name, (program, variables) in programs.items():
            with tempfile.TemporaryDirectory() as out:
                command = [sys.executable, "-c", program, *given, out]
                ended = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
            seconds.setdefault(name, []).append(json.loads(ended.stdout))
    rows = [[name, f"{np.median(own):.1f}", ", ".join(f"{each:.1f}" for each in own)] for name, own in seconds.items()]
    print_table(["Five folds on lung", "Seconds", "Each run"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (subtypes, survival, paper, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all")
    parser.add_argument("--workers", type=int, default=0, help="processes for the paper's tasks")
    parser.add_argument("--earlier", metavar="SRC")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    for name in args.parts or parts:
        parts[name](args)


if __name__ == "__main__":
    main()
