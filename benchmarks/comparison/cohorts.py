"""The public cohorts as feature files and tables, written on first use."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.folders import data_folder
from benchmarks.pcam_cohort import layouts, truth
from benchmarks.pcam_features import embed_split, pcam_feature_spec
from benchmarks.pcam_slide_labels import COUNTS
from benchmarks.tcga_files import feature_files
from napari_mvh.cohorts.labels import read_labels
from napari_mvh.features.bag import Bag
from napari_mvh.features.feature_files import write_bag
from napari_mvh.files import write_csv, write_json
from napari_mvh.workflows.study.compare.request import ComparisonSettings, Target

CLASSIC = ("Musk1", "Musk2", "Elephant")
_SMOKE_SLIDES = 24


@dataclass(frozen=True)
class Cohorts:
    folder: Path
    smoke: bool = False
    """A few slides of each, and none of PatchCamelyon's test split."""

    def pcam(self) -> Target:
        """Only test slides have outlines, so every method learns from slide labels alone."""
        folder = self.folder / "pcam"
        if not (folder / "labels.csv").exists():
            feature_spec, rows = pcam_feature_spec("dinov2-small-half", pooling="cls+mean"), []
            for part, count in COUNTS.items():
                embedded = embed_split("valid" if self.smoke and part == "test" else part, feature_spec)
                for name, tiles in layouts(embedded.members, part, _SMOKE_SLIDES if self.smoke else count):
                    write_bag(folder / "features" / f"{name}.h5", embedded.bag(tiles))
                    tumour = any(tile.tumour for tile in tiles)
                    if tumour and part == "test":
                        write_json(folder / "truth" / f"{name}.geojson", truth(tiles), indent=None)
                    rows.append([name, "tumour" if tumour else "normal", part])
            write_csv(folder / "labels.csv", ["slide", "label", "part"], rows)
        design = {"split": "part", "annotations": folder / "truth"}
        return _target("PatchCamelyon", folder / "features", folder / "labels.csv", **design)

    def lung(self) -> Target:
        table = data_folder() / "tcga" / "lung.csv"
        if self.smoke:
            header, *rows = csv.reader(table.read_text(encoding="utf-8").splitlines())
            write_csv(table := self.folder / "lung.csv", header, rows[:: len(rows) // _SMOKE_SLIDES])
        return _target("TCGA lung", feature_files("lung"), table, folds=2 if self.smoke else 5)

    def classic(self, name: str) -> Target:
        """A bag is positive if any of its instances is, so these are detectors' tasks."""
        folder = self.folder / name.lower()
        if not (folder / "labels.csv").exists():
            instances, rows = np.loadtxt(data_folder() / "classic" / f"{name.lower()}.csv", delimiter=","), []
            for bag in np.unique(instances[:, 1])[:: 4 if self.smoke else 1]:
                own = instances[instances[:, 1] == bag]
                write_bag(folder / "features" / f"bag-{bag:.0f}.h5", Bag(own[:, 2:]))
                rows.append([f"bag-{bag:.0f}", "positive" if own[:, 0].max() > 0 else "negative"])
            write_csv(folder / "labels.csv", ["slide", "label"], rows)
        return _target(name, folder / "features", folder / "labels.csv", folds=2 if self.smoke else 10)


def _target(name: str, features: Path, table: Path, **options) -> Target:
    design = ComparisonSettings(device="cpu", **options)
    return Target(name, features, read_labels(table, design), design)
