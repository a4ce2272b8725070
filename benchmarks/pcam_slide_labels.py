"""Locating lesions from slide labels alone, on the PatchCamelyon cohort with DINOv2's class token.

    python -m benchmarks.pcam_slide_labels [--methods mvh-snuffy abmil] [--seeds 0 1 2] [--on valid]

Training sees no outlines. Finished runs are kept in the work folder; delete them after changing the code.
"""

import argparse
from pathlib import Path

import numpy as np
import shapely

from benchmarks.folders import WORK
from benchmarks.pcam_cohort import TILE_PX, layouts
from benchmarks.pcam_features import embed_split, pcam_feature_spec
from benchmarks.tcga_files import train_once
from napari_mvh.features.bag import Bag
from napari_mvh.features.feature_files import write_bag
from napari_mvh.files import write_csv
from napari_mvh.metrics.classification import auc, binary_auc
from napari_mvh.metrics.localisation import froc
from napari_mvh.models.model import Model
from napari_mvh.results.evaluation.held_out import locate

COUNTS = {"train": 300, "valid": 100, "test": 200}

Slides = dict[str, tuple[Bag, np.ndarray]]


def cohort(split: str) -> Slides:
    embedded = embed_split(split, pcam_feature_spec("facebook/dinov2-small"))
    slides = layouts(embedded.members, split, COUNTS[split])
    return {name: (embedded.bag(tiles), np.array([tile.tumour for tile in tiles])) for name, tiles in slides}


def write_training_cohort(folder: Path) -> None:
    rows = []
    for split in ("train", "valid"):
        for name, (bag, tumour) in cohort(split).items():
            write_bag(folder / "features" / f"{name}.h5", bag)
            rows.append([name, "tumour" if tumour.any() else "normal", split])
    write_csv(folder / "labels.csv", ["slide", "label", "part"], rows)


def localisation(slides: Slides, scores: list[np.ndarray]) -> dict[str, float]:
    hits = []
    for (bag, tumour), values in zip(slides.values(), scores, strict=True):
        corners = bag.layout.coords[tumour]
        truth = shapely.union_all(shapely.box(*corners.T, *(corners + TILE_PX).T))
        hits.append(locate(truth, bag.layout, values[:, None]).hits)
    return {
        "tile_auc": binary_auc(np.concatenate([t for _, t in slides.values()]), np.concatenate(scores)),
        "froc": froc(hits),
    }


def measure(model: Model, slides: Slides) -> dict[str, float]:
    outputs = [model.predict(bag) for bag, _ in slides.values()]
    labels = np.array([int(tumour.any()) for _, tumour in slides.values()])
    own = np.concatenate([model.own_evidence(bag.features) for bag, _ in slides.values()])
    figures = {
        "slide_auc": auc(labels, np.array([output.probabilities for output in outputs])),
        **localisation(slides, [o.tile_scores[:, 1] for o in outputs]),
        "tile_auc_without_neighbours": binary_auc(np.concatenate([tumour for _, tumour in slides.values()]), own),
    }
    if model.card.method.method == "abmil":
        # As in `compare`: a multiple of an even share, so that a slide's size drops out.
        attention = [output.attention * len(output.attention) for output in outputs]
        figures |= {f"attention_{name}": value for name, value in localisation(slides, attention).items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--methods", nargs="+", default=["mvh-snuffy", "abmil"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--on", choices=["valid", "test"], default="test")
    args = parser.parse_args()
    folder = WORK / "pcam-slide-labels"
    if not (folder / "labels.csv").exists():
        write_training_cohort(folder)
    slides = cohort(args.on)
    for method in args.methods:
        runs = []
        for seed in args.seeds:
            out = folder / f"{method}-{seed}"
            train_once(folder / "features", folder / "labels.csv", out, method, split="part", seed=seed)
            runs.append(measure(Model.load(out / "model.mvh"), slides))
        for name in runs[0]:
            values = [run[name] for run in runs]
            print(f"{method}\t{name}\t{np.mean(values):.4f}\t{min(values):.4f} to {max(values):.4f}", flush=True)


if __name__ == "__main__":
    main()
