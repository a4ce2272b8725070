import csv
import json

import numpy as np
import tifffile
from hypothesis import HealthCheck, settings
from shapely.geometry import shape

from napari_mvh.cli.app import main
from napari_mvh.features.bag import Bag, Layout
from napari_mvh.features.feature_files import write_bag
from napari_mvh.models.aggregator import Problem
from napari_mvh.models.tasks.registry import task_for
from napari_mvh.results.review import Review
from napari_mvh.results.store.history import History
from napari_mvh.results.store.review_file import (
    REVIEW_FILE,
    SlideGeometry,
    changes_between,
    read_history,
    review_from,
    write_history,
)

CORNER_NEST = (1400, 900, 150)
NESTS = [(400, 350, 190), (1300, 400, 150), (900, 950, 120)]
WIDTH = 16
HERE = ("--workers", "0")
"""Saves the seconds that a child process takes to start, in tests that are not about it."""
SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
QUICK = {"epochs": 2, "tile_steps": 60}


def write_tiff(path, pixels, mpp=0.5, **options):
    resolution = {} if mpp is None else {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(
        path, pixels, **{"photometric": "rgb", "tile": (256, 256), "metadata": None} | resolution | options
    )
    return path


def planted_bag(rng, label, side=8, *, detector=True, shift=4.0):
    """Noise on a square of tiles. A detector's class shows in one 2 x 2 lesion; a subtype, faintly everywhere."""
    cells = np.mgrid[:side, :side].reshape(2, -1).T[:, ::-1]
    features = rng.normal(size=(len(cells), WIDTH)).astype(np.float32)
    offset = cells - rng.integers(0, side - 1, 2)
    lesion = ((offset >= 0) & (offset < 2)).all(1) & (label > 0)
    if detector:
        features[lesion, 2 * label : 2 * label + 2] += shift
    else:
        features[:, label] += shift / 4
    return Bag(features, Layout(cells * 100, (100, 100), (2.0, 2.0), (100 * side, 100 * side))), lesion


def problem_of(classes=2, negative=0, width=WIDTH):
    names = "abcdefgh"[:classes]
    return Problem(task_for(names, None if negative is None else names[negative]), width)


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_cohort(folder, count=24, seed=0, prefix="s"):
    """Feature files, outlines and a table for a detector. Returns the features' folder and the table."""
    rng, rows = np.random.default_rng(seed), [["slide", "patient", "label", "part"]]
    (folder / "truth").mkdir(parents=True)
    for index in range(count):
        name = f"{prefix}{index:02}"
        bag, lesion = planted_bag(rng, index % 2)
        write_bag(folder / "features" / f"{name}.h5", bag)
        if lesion.any():
            x, y = bag.layout.coords[lesion].min(0).tolist()
            ring = [[x, y], [x + 200, y], [x + 200, y + 200], [x, y + 200], [x, y]]
            (folder / "truth" / f"{name}.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
        part = ["train", "train", "train", "val", "test", "test"][index // 2 % 6]
        rows.append([name, f"patient-{name}", ["normal", "tumour"][index % 2], part])
    return folder / "features", write_table(folder / "labels.csv", rows)


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def run_cli(*arguments):
    """The exit status of the real command, run in this process."""
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as end:
        return end.code
    return 0


def overlap(a, b):
    return a.intersection(b).area / a.union(b).area


def exported(path):
    return [(shape(f["geometry"]), f["properties"]) for f in read_json(path)["features"]]


def write_review(folder, review, slide_key=None):
    """Write a review into this folder alone, as a colleague's computer would have."""
    changes = changes_between(Review(), review, History(), SlideGeometry((0.5, 0.5)))
    write_history(folder / REVIEW_FILE, History().adding(changes, by=""), slide_key or review.slide_key)
    return folder / REVIEW_FILE


def read_review(path, slide_key=""):
    return review_from(read_history(path, slide_key), path)
