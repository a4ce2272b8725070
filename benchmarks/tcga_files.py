"""TCGA's cohorts as feature files and tables, and trainings that are kept."""

import json
from pathlib import Path

import h5py
import numpy as np

import napari_mvh
from benchmarks.folders import WORK, data_folder
from napari_mvh.models.registry import DEFAULT_METHOD


def feature_files(cohort: str) -> Path:
    folder = WORK / "tcga" / cohort / "features"
    folder.mkdir(parents=True, exist_ok=True)
    with np.load(data_folder() / "tcga" / f"{cohort}.npz") as bags:
        for name in (name for name in bags.files if not (folder / f"{name}.h5").exists()):
            with h5py.File(folder / f"{name}.h5", "w") as file:
                file["features"] = bags[name]
    return folder


def table_of(cohort: str, column: str) -> Path:
    return data_folder() / "tcga" / (f"{cohort}.csv" if column == "label" else f"{cohort}-outcomes.csv")


def train_once(features: Path, table: Path, out: Path, method: str = DEFAULT_METHOD, **settings) -> dict:
    if not (out / "metrics.json").exists():
        napari_mvh.train(features, table, out, method, **settings)
    return json.loads((out / "metrics.json").read_text(encoding="utf-8"))
