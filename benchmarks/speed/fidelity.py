"""What the shortcuts cost: the fast reader, int8, and stopping at a budget."""

from collections.abc import Iterator

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import napari_mvh
from benchmarks.folders import data_folder, made_slide
from benchmarks.pcam_cohort import layouts
from benchmarks.pcam_features import embed_split, pcam_feature_spec, ready_encoder
from benchmarks.reference_reader import read_tiles
from benchmarks.speed.jobs import serve
from benchmarks.speed.ours import RESNET, feature_spec_of
from napari_mvh.features.bag import Bag
from napari_mvh.metrics.classification import binary_auc
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.progress import Progress, finish
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.tiles import read_batch
from napari_mvh.slides.tissue.finder import find_tissue
from napari_mvh.workflows.analysis.anytime import Previews, embed_promising_first

SAMPLED_TILES = 64


def reader() -> dict:
    folder = data_folder() / "slides"
    slides = {
        "skin": (folder / "cmu-1-small-region.svs", None),
        "skin taken as 40x": (folder / "cmu-1-small-region.svs", 0.25),
        "skin as DICOM": (min((folder / "cmu-1-dicom").glob("*.dcm")), None),
        "carcinoma": (folder / "tcga-jpeg2000-no-mpp.svs", 0.5),
        "made 40x": (made_slide("mid"), None),
    }
    figures = {}
    for name in ("lymph-node", "resnet18"):
        encoder = ready_encoder(feature_spec_of(name), precision="fp32")
        for slide_name, (path, mpp) in slides.items():
            with napari_mvh.open_slide(path, mpp) as slide:
                grid, tile_px = TileGrid.covering(slide, encoder.feature_spec.tile_um), encoder.feature_spec.tile_px
                cells = np.random.default_rng(0).permutation(finish(find_tissue(slide, grid)).tiles(0.2))[
                    :SAMPLED_TILES
                ]
                fast = encoder.embed(read_batch(slide, grid, cells, tile_px).pixels)
            size = (grid.tile_width, grid.tile_height)
            plain = encoder.embed(read_tiles(path, cells * size, size, tile_px))
            cosines = (fast * plain).sum(1) / np.linalg.norm(fast, axis=1) / np.linalg.norm(plain, axis=1)
            figures[f"{name}, {slide_name}"] = float(cosines.mean())
    return figures


def int8(split: str) -> dict:
    """Tile AUC in fp32 and in int8, of classifiers that were trained on fp32 features."""
    model, resnet = Model.load(find_model("lymph-node")), pcam_feature_spec(RESNET)
    training = embed_split("train", resnet)
    logistic = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    logistic.fit(training.features, training.tumour)
    scorers = {
        "resnet18": (resnet, logistic.decision_function),
        "lymph-node": (model.card.feature_spec, model.own_evidence),
    }
    return {
        name: [
            round(binary_auc(tiles.tumour, score(tiles.features)), 4)
            for tiles in (embed_split(split, feature_spec, precision=precision) for precision in ("fp32", "int8"))
        ]
        for name, (feature_spec, score) in scorers.items()
    }


class KnownFeatures:
    """Stands in for a slide whose features are all in the cache."""

    device = torch.device("cpu")

    def __init__(self, bag: Bag) -> None:
        self.cells, self.features = bag.layout.cells, bag.features
        self.seen = self.embedded = np.zeros(len(bag), bool)

    def embed(self, rows: np.ndarray, _total: int) -> Iterator[Progress]:
        self.seen[rows] = True
        yield Progress("Embedding tiles")


def budget(split: str) -> dict:
    model = Model.load(find_model("lymph-node"))
    embedded, flagged, seen, shares = embed_split(split, model.card.feature_spec), 0, 0, []
    for _, tiles in layouts(embedded.members, split, 80, side=110):
        tumour = np.array([tile.tumour for tile in tiles])
        if tumour.any():
            bag = embedded.bag(tiles)
            wanted = tumour & (model.predict(bag).tile_scores[:, 1] >= model.card.roi_threshold)
            finish(embed_promising_first(slide := KnownFeatures(bag), model, 0.2, Previews(slide, None)))
            flagged, seen = flagged + int(wanted.sum()), seen + int((wanted & slide.seen).sum())
            shares.append(slide.seen.mean())
    return {"recall": seen / flagged, "flagged_tiles": flagged, "largest_share_analysed": float(max(shares))}


if __name__ == "__main__":
    serve(reader, int8, budget)
