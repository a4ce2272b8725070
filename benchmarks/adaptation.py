"""DINOv2-small, frozen and adapted on PatchCamelyon's training tiles without their labels.

    python -m benchmarks.adaptation [--on valid] [--tunings frozen adapter full] [--set NAME=VALUE ...]

Finished parts are kept in the work folder; delete them after changing the code.
"""

import argparse
import hashlib
import time
import zipfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import napari_mvh
from benchmarks.folders import WORK, data_folder
from benchmarks.pcam_cohort import MPP, layouts
from benchmarks.pcam_features import EmbeddedSplit, embed_split, pcam_feature_spec
from benchmarks.pcam_slide_labels import COUNTS
from napari_mvh.cli.options import parse_assignments
from napari_mvh.metrics.classification import binary_auc

FOLDER = WORK / "adaptation"
ENCODER = {"encoder": "dinov2-small-half", "pooling": "cls+mean"}
TRAINING = {"objective": "dino", "epochs": 0.4, "batch_size": 24, "local_crops": 2, "prototypes": 1024}
TOP_TILES = 20


def unlabelled_tiles() -> Path:
    """In one folder, under names that say nothing of the label."""
    folder = FOLDER / "tiles"
    if not folder.exists():
        (unfinished := FOLDER / "tiles.part").mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(data_folder() / "pcam" / "train.zip") as archive:
            for content in (archive.read(name) for name in archive.namelist() if name.endswith(".jpg")):
                (unfinished / f"{hashlib.sha256(content).hexdigest()[:16]}.jpg").write_bytes(content)
        unfinished.rename(folder)
    return folder


def encoder_for(tuning: str, settings: dict) -> dict:
    if tuning == "frozen":
        return ENCODER
    out = FOLDER / f"{tuning}-{hashlib.sha256(repr(settings).encode()).hexdigest()[:8]}.adapter"
    if not out.exists():
        losses = napari_mvh.adapt(unlabelled_tiles(), out, tuning=tuning, tile_mpp=MPP, **ENCODER, **settings)
        print(f"{tuning}: loss by tenth", *(f"{part.mean():.2f}" for part in np.array_split(losses, 10)), flush=True)
    return {"encoder": str(out)}


def probe(features: np.ndarray, tumour: np.ndarray):
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=300)).fit(features, tumour)


def slides_of(split: EmbeddedSplit, name: str) -> list[np.ndarray]:
    """The rows of each mosaic slide."""
    rows = {member: row for row, member in enumerate(split.members)}
    return [np.array([rows[t.member] for t in tiles]) for _, tiles in layouts(split.members, name, COUNTS[name])]


def from_slide_labels(training: EmbeddedSplit):
    """Tiles inherit their slide's label; then one refit, with only each positive slide's top tiles as positive."""
    slides = slides_of(training, "train")
    positive = [rows for rows in slides if training.tumour[rows].any()]
    negative = np.unique(np.concatenate([rows for rows in slides if not training.tumour[rows].any()]))
    suspects = np.unique(np.concatenate(positive))
    for _ in range(2):
        rows = np.r_[negative, suspects]
        classifier = probe(training.features[rows], np.arange(len(rows)) >= len(negative))
        scores = classifier.decision_function(training.features)
        suspects = np.concatenate([rows[np.argsort(-scores[rows])[:TOP_TILES]] for rows in positive])
    return classifier


def gain_interval(tumour: np.ndarray, scores: np.ndarray, frozen: np.ndarray) -> np.ndarray:
    """Resamples tiles, since their slides are not known; so it is narrower than it should be."""
    draws = np.random.default_rng(0).integers(len(tumour), size=(500, len(tumour)))
    return np.quantile(
        [binary_auc(tumour[d], scores[d]) - binary_auc(tumour[d], frozen[d]) for d in draws], [0.025, 0.975]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--on", choices=["valid", "test"], default="test")
    parser.add_argument("--tunings", nargs="+", default=["frozen", "adapter", "full"])
    parser.add_argument("--set", nargs="+", default=[], dest="assignments")
    args = parser.parse_args()
    settings, frozen = TRAINING | parse_assignments(args.assignments), None
    print("tuning\ttile AUC\tgain\ttile AUC from slide labels\tslide AUC\tminutes\tCPU minutes", flush=True)
    for tuning in args.tunings:
        started, cpu_started = time.monotonic(), time.process_time()
        feature_spec = pcam_feature_spec(**encoder_for(tuning, settings))
        training, held_out = embed_split("train", feature_spec), embed_split(args.on, feature_spec)
        scores = probe(training.features, training.tumour).decision_function(held_out.features)
        weak = from_slide_labels(training).decision_function(held_out.features)
        slides = slides_of(held_out, args.on)
        slide_scores = np.array([np.sort(weak[rows])[-TOP_TILES:].mean() for rows in slides])
        frozen = scores if tuning == "frozen" else frozen
        gain = "" if frozen is None else "{:+.4f} to {:+.4f}".format(*gain_interval(held_out.tumour, scores, frozen))
        print(
            tuning,
            f"{binary_auc(held_out.tumour, scores):.4f}",
            gain,
            f"{binary_auc(held_out.tumour, weak):.4f}",
            f"{binary_auc(np.array([held_out.tumour[rows].any() for rows in slides]), slide_scores):.4f}",
            f"{(time.monotonic() - started) / 60:.1f}",
            f"{(time.process_time() - cpu_started) / 60:.1f}",
            sep="\t",
            flush=True,
        )


if __name__ == "__main__":
    main()
