"""A user's program, written against release 0.1.0. It must keep working as it stands, so never edit it.

python program_for_0_1.py STORED_FOLDER WORK_FOLDER
"""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import torch

import napari_mvh
from napari_mvh.nn import GeometricFusion, MixtureOfExperts, sincos_positions

stored, work = map(Path, sys.argv[1:])
slide, model = stored / "phantom.tif", stored / "model.mvh"

with napari_mvh.open_slide(slide) as opened:
    assert (opened.width, opened.height, opened.mpp) == (512, 384, 0.5)

analysis = napari_mvh.analyse(str(slide), model=str(model), out=str(work / "one"), runtime="torch", threshold=None)
expected = json.loads((stored / "results/phantom/result.json").read_text(encoding="utf-8"))
assert isinstance(analysis, napari_mvh.Analysis)
assert (analysis.status, analysis.prediction) == ("complete", expected["prediction"])
assert abs(analysis.probabilities["tumour"] - expected["probabilities"]["tumour"]) < 1e-4
assert len(analysis.scores("tumour")) == analysis.tiles_analysed == analysis.tiles_total
assert {(roi.class_name, roi.outline.area > 0, roi.score > 0.4) for roi in analysis.rois()} == {("tumour", True, True)}

try:
    napari_mvh.analyse(slide, model, treshold=0.5)
except napari_mvh.MvhError as error:
    refusal = str(error)
assert "treshold" in refusal

(outcome,) = napari_mvh.embed([slide], work / "embedded", model=model, runtime="torch", workers=0)
assert (outcome.name, outcome.status, outcome.error) == ("phantom", "complete", "")

# Twelve copies of one slide teach nothing, but take every step of a study.
(work / "features").mkdir()
with (work / "labels.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["slide", "finding"])
    for number in range(12):
        shutil.copy(stored / "phantom.h5", work / f"features/s{number}.h5")
        table.writerow([f"s{number}", ["normal", "tumour"][number % 2]])
study = {"target": "finding", "folds": 2, "epochs": 1, "tile_steps": 5}
metrics = napari_mvh.train(work / "features", work / "labels.csv", work / "model", "abmil", width=8, **study)
assert (metrics["slides"], metrics["auc"], len(metrics["intervals"]["auc"])) == (12, 0.5, 2)
summary = napari_mvh.compare(work / "features", work / "labels.csv", work / "both", "mean,max", workers=0, **study)
assert [entry["status"] for entry in summary["tasks"][0]["entries"]] == ["complete", "complete"]

outcomes = napari_mvh.analyse_many(work / "features", work / "results", model, workers=0, max_rois=1)
assert [outcome.prediction for outcome in outcomes] == [expected["prediction"]] * 12
assert "left_out" in napari_mvh.evaluate(work / "results", work / "labels.csv", target="finding")

# A batch of this release resumes in a folder that 0.1.0 filled, and leaves the review alone.
shutil.copytree(stored / "results", work / "old")
command = ["analyze", slide, "--model", model, "--out", work / "old", "--runtime", "torch", "--workers", "0"]
subprocess.run([sys.executable, "-m", "napari_mvh", *command], check=True)
with (work / "old/summary.csv").open(newline="") as file:
    (row,) = csv.DictReader(file)
assert (row["slide"], row["status"], row["prediction"]) == ("phantom", "complete", expected["prediction"])
assert (work / "old/phantom/review.geojson").read_bytes() == (stored / "results/phantom/review.geojson").read_bytes()

tokens = torch.ones(5, 8) + sincos_positions(torch.zeros(5, 2), 8)
assert GeometricFusion(8, 4, "add", 0.1)(MixtureOfExperts(8, 16, 4, 2)(tokens).output).shape == (5, 4)
