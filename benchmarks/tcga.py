"""Subtyping TCGA's lung and breast slides with the default settings.

    python -m benchmarks.tcga [--cohorts lung brca] [--schemes splits patient site] [--method NAME]

Finished runs are kept in the work folder and not repeated; delete them after changing the code.
"""

import argparse
import json
from pathlib import Path

import h5py
import numpy as np

import napari_mvh
from benchmarks.folders import WORK, data_folder

# HIPT's ten splits divide slides, so some patients are on both sides and `train` refuses them. They are run all the
# same, with each slide as its own patient, because the peers' figures are on them. The folds by patient do not leak.
SCHEMES = {
    "splits": {f"split-{index}": {"split": f"fold_{index}", "patient_column": "slide_id"} for index in range(10)},
    "patient": {"by-patient": {"folds": 5}},
    "site": {"by-site": {"folds": 5, "by_site": True}},
}


def feature_files(cohort: str) -> Path:
    folder = WORK / "tcga" / cohort / "features"
    folder.mkdir(parents=True, exist_ok=True)
    with np.load(data_folder() / "tcga" / f"{cohort}.npz") as bags:
        for name in (name for name in bags.files if not (folder / f"{name}.h5").exists()):
            with h5py.File(folder / f"{name}.h5", "w") as file:
                file["features"] = bags[name]
    return folder


def train_once(features: Path, table: Path, out: Path, method: str, **settings) -> dict:
    if not (out / "metrics.json").exists():
        napari_mvh.train(features, table, out, method, **settings)
    return json.loads((out / "metrics.json").read_text(encoding="utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cohorts", nargs="+", default=["lung", "brca"])
    parser.add_argument("--schemes", nargs="+", default=list(SCHEMES), choices=SCHEMES)
    parser.add_argument("--method", default="mvh-snuffy")
    args = parser.parse_args()
    for cohort in args.cohorts:
        features, table = feature_files(cohort), data_folder() / "tcga" / f"{cohort}.csv"
        for scheme in args.schemes:
            runs = [
                train_once(features, table, features.parent / args.method / name, args.method, **settings)
                for name, settings in SCHEMES[scheme].items()
            ]
            names = ("auc", "balanced_accuracy", "ece", "uncertain_share", "accuracy_when_sure")
            means = {name: round(float(np.mean([run[name] for run in runs])), 4) for name in names}
            spread = (
                f"sd {np.std([run['auc'] for run in runs], ddof=1):.3f}" if runs[1:] else runs[0]["intervals"]["auc"]
            )
            print(cohort, scheme, means, "AUC", spread, flush=True)


if __name__ == "__main__":
    main()
