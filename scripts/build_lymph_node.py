"""Rebuild the `lymph-node` model. About 40 minutes on one core; it resumes.

It learns from PatchCamelyon's training tiles. Half of the real crops choose the neighbours' weight and the ROI
threshold.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import logit

from benchmarks import real_crops
from benchmarks.folders import WORK, data_folder
from benchmarks.pcam_features import EmbeddedSplit, Variant, embed_split, pcam_identity, read_split
from napari_mvh.features.bag import Bag
from napari_mvh.metrics.classification import binary_auc
from napari_mvh.models.aggregator import Problem
from napari_mvh.models.examples import Example
from napari_mvh.models.familiarity import Familiarity
from napari_mvh.models.methods.mvh_snuffy import MvhSnuffySettings
from napari_mvh.models.model import Model
from napari_mvh.models.size_rules import AXILLA
from napari_mvh.models.tasks.detection import Detection
from napari_mvh.progress import finish
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.slides.appearance import appearance
from napari_mvh.slides.tissue.tissue_map import TissueEdits
from napari_mvh.training.cross_validation import assemble, fit_and_calibrate
from napari_mvh.training.disc_fitting import fit_disc
from napari_mvh.training.fitting import Fit
from napari_mvh.training.settings import TrainingSettings
from napari_mvh.training.tile_pool import TilePool
from napari_mvh.workflows.analysis.analyse import analyse, features_of
from scripts.lymph_node_encoder import MAP_SIDE, train_encoder
from scripts.scan_variation import varied

OUT = Path(__file__).parents[1] / "src/napari_mvh/bundled/lymph-node.mvh"
ADAPTER = WORK / "lymph-node.adapter"
TILES_PER_BAG = (30, 30_000)
LESION_RADII = (1.0, 6.0)
LOOKALIKE_POOL = 60
CLASSES = ("normal", "tumour")
METHOD = MvhSnuffySettings(depth=2, tile_hidden=256)
DOUBTS = (0, 1, 2, 3)
"""More would lose lesions under 200 µm that lie by themselves, of which the crops have none."""
THRESHOLDS = (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7)
DICE_GIVEN_UP = 0.005
DISC_SHOWS = "training slides, which were composed of PatchCamelyon's tiles"
PURPOSE = "Finds and outlines breast cancer metastases in H&E sections of lymph nodes."
VALIDATION = (
    "On 16 held-out crops of real nodes: Dice 0.82, pixel AUC 0.92. "
    "Untested on whole slides, so its false alarms on a whole normal node are unmeasured."
)


@dataclass(frozen=True)
class Composer:
    """Makes bags of any size from single tiles, with lesions anywhere, the rim included."""

    split: EmbeddedSplit

    def examples(self, count: int, seed: int) -> list[Example]:
        return [self._example(np.random.default_rng([seed, index]), index) for index in range(count)]

    def _example(self, rng: np.random.Generator, index: int) -> Example:
        area, stretch = np.exp(rng.uniform(*np.log(TILES_PER_BAG))), rng.uniform(0.7, 1.4)
        radii = np.sqrt(area / np.pi) * np.array([stretch, 1 / stretch])
        reach = int(radii.max()) + 1
        cells = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T[:, ::-1]
        cells = cells[(np.square(cells / radii).sum(1) < 1) & (rng.random(len(cells)) > rng.uniform(0, 0.1))]

        def disc(low: float, high: float) -> np.ndarray:
            centre = cells[rng.integers(len(cells))] + rng.uniform(-0.5, 0.5, 2)
            return np.hypot(*(cells - centre).T) < np.exp(rng.uniform(np.log(low), np.log(high)))

        normal, tumour = np.flatnonzero(~self.split.tumour), np.flatnonzero(self.split.tumour)
        rows = rng.choice(normal, len(cells))
        # In real tissue a tile resembles its neighbours, so a classifier's mistakes come in patches, as lesions do.
        for _ in range(rng.poisson(len(cells) / 400)):
            patch = disc(1, 4)
            rows[patch] = rng.choice(self._lookalikes(rng.choice(normal), normal), patch.sum())
        lesion = np.zeros(len(cells), bool)
        for _ in range(index % 2 * rng.integers(1, 4)):
            lesion |= disc(*LESION_RADII) if rng.random() < 0.9 else disc(radii.min() / 4, radii.min())
        rows[lesion] = rng.choice(tumour, lesion.sum())
        load = partial(self._bag, rows, cells + reach + rng.integers(0, 1000, 2))
        return Example(f"bag-{index}", f"bag-{index}", int(lesion.any()), load, lesion.astype(int))

    def _lookalikes(self, row: int, among: np.ndarray) -> np.ndarray:
        among = np.random.default_rng(row).choice(among, min(len(among), 1500), replace=False)
        distances = np.square(self.split.features[among] - self.split.features[row]).sum(1)
        return among[np.argsort(distances)[:LOOKALIKE_POOL]]

    def _bag(self, rows: np.ndarray, cells: np.ndarray) -> Bag:
        return self.split.bag_of(self.split.features[rows], cells)

    def all_tiles(self) -> TilePool:
        groups = [self.split.features[self.split.tumour == label] for label in (0, 1)]
        sizes = torch.tensor([len(group) for group in groups])
        return TilePool(
            torch.from_numpy(np.concatenate(groups)), torch.arange(2).repeat_interleave(sizes), torch.ones(2), sizes
        )


def without_map(split: str, tiles: EmbeddedSplit) -> Bag:
    """The map says where in a tile its tumour lies, which tells nothing of the organ."""
    looks = np.stack([appearance(tile) for tile in read_split(split)[1]])
    return Bag(tiles.features[:, : -(MAP_SIDE**2)], appearance=looks)


def choose_on_crops(model: Model) -> tuple[float, float]:
    """The neighbours' weight in the outlines, and the ROI threshold.

    Every crop is half tumour, and a whole node is mostly not. So of the settings whose Dice is about the best, this
    takes the one that asks most of a spot in normal surroundings.
    """
    crops = real_crops.crops("choosing")
    truths, dices = [real_crops.mask_of(crop) for crop in crops], {}
    for doubt in DOUBTS:
        model.describe(tile_map_doubt=doubt)
        maps = [finish(analyse(crop, model, AnalysisSettings())).score_map("tumour") for crop in crops]
        heatmaps = [real_crops.at_every_pixel(scores, size[0], truths[0].shape) for scores, size in maps]
        dices |= {(doubt, level): real_crops.dice(truths, [h >= level for h in heatmaps]) for level in THRESHOLDS}
        print(f"doubt {doubt}:", *(f"{level}: {dices[doubt, level]:.3f}" for level in THRESHOLDS), flush=True)
    about_best = [setting for setting, dice in dices.items() if dice >= max(dices.values()) - DICE_GIVEN_UP]
    return max(about_best, key=lambda setting: setting[0] + logit(setting[1]))


def allow_for_other_hospitals(model: Model) -> None:
    """Widen what is familiar to the typical tile of every second crop from another hospital.

    PatchCamelyon's validation tiles are from the training labs, and cannot show how far this encoder puts others.
    """
    familiar, typical = model.familiarity, []
    for crop in sorted((data_folder() / "camelyon17").glob("*.tif"))[::2]:
        bag = finish(features_of(crop, model.card, AnalysisSettings(), TissueEdits(), None)).bag()
        typical.append(np.median(familiar.distances(bag.features[bag.solid])))
    model.familiarity = replace(familiar, limit=np.maximum(familiar.limit, np.float32(max(typical))))


def with_varied_copies(tiles: EmbeddedSplit) -> EmbeddedSplit:
    rng = np.random.default_rng(0)
    variant = Variant("varied", lambda pixels: np.stack([varied(tile, rng) for tile in pixels]))
    copies = embed_split("train", tiles.identity, variant)
    return EmbeddedSplit(tiles.identity, 2 * tiles.members, np.concatenate([tiles.features, copies.features]))


def main() -> None:
    if not ADAPTER.exists():
        train_encoder(ADAPTER)
    identity = pcam_identity(str(ADAPTER))
    training, validation = (Composer(embed_split(split, identity)) for split in ("train", "valid"))
    fit = Fit(
        Problem(Detection(CLASSES, 0), training.split.features.shape[1]),
        METHOD,
        TrainingSettings(epochs=4, max_tiles=1000),
        training.examples(240, seed=0),
        validation.examples(200, seed=1),
        labelled_tiles=Composer(with_varied_copies(training.split)).all_tiles(),
    )
    fitted = finish(fit_and_calibrate(fit))

    model = assemble([fitted], identity)
    model.familiarity = Familiarity.fit(
        [without_map("train", training.split)], [without_map("valid", validation.split)]
    )
    model.describe(name="lymph-node", purpose=PURPOSE, validation=VALIDATION, tile_map_side=MAP_SIDE, size_rules=AXILLA)
    model.describe(disc=finish(fit_disc(fitted.network, fit.training, DISC_SHOWS)))
    allow_for_other_hospitals(model)
    doubt, threshold = choose_on_crops(model)
    model.describe(tile_map_doubt=doubt, roi_threshold=threshold)
    model.save(OUT)
    print(*fitted.curve.epochs, model.card.rule, f"Doubt {doubt}, threshold {threshold}", sep="\n")
    evidence = model.own_evidence(validation.split.features)
    print("AUC of single validation tiles:", binary_auc(validation.split.tumour, evidence))


if __name__ == "__main__":
    main()
