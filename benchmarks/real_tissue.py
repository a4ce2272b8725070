"""The shipped models and the tissue finder on real tissue, through the files that `analyse` writes.

    python -m benchmarks.real_tissue [PART...]

The parts are outlines, deposits, robustness, tiles, colorectal and tissue.
By default all are run.
"""

import argparse
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile
from shapely.geometry import shape

import napari_mvh
from benchmarks import colorectal_slides, real_crops
from benchmarks.folders import WORK, data_folder
from benchmarks.pcam_cohort import MPP
from benchmarks.pcam_features import embed_split
from benchmarks.tissue_overview import overview_figures
from napari_mvh.metrics.classification import binary_auc
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.results.cases.deposits import deposits_on
from napari_mvh.results.review import Review

FOLDER = WORK / "real-tissue"
HALVES = ("choosing", "held out")
SMALL_UM = 200


def analysed(slide: Path, model: str, **settings) -> tuple[napari_mvh.Analysis, list[shapely.Geometry], np.ndarray]:
    """The analysis, the outlines in rois.geojson, and heatmap.ome.tif's score for tumour at every pixel."""
    out = FOLDER / "result"
    shutil.rmtree(out, ignore_errors=True)
    analysis = napari_mvh.analyse(slide, model, out=out, heatmap=True, **settings)
    features = json.loads((out / "rois.geojson").read_text(encoding="utf-8"))["features"]
    with tifffile.TiffFile(out / "heatmap.ome.tif") as tiff:
        described = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        scores = tiff.asarray()[[channel["Name"] for channel in described["Channel"]].index("tumour")]
    cell_px = described["PhysicalSizeX"] / analysis.layout.pixel_um[0]
    heatmap = real_crops.at_every_pixel(scores, cell_px, analysis.layout.slide_size[::-1])
    return analysis, [shape(feature["geometry"]) for feature in features], heatmap


def print_outline_figures(title: str, slides: list[Path], truths: list[np.ndarray], model: str) -> None:
    results = [analysed(slide, model) for slide in slides]
    found = [real_crops.pixels_in(outlines, heatmap.shape) for _, outlines, heatmap in results]
    small = [
        hit for pair in zip(truths, found, strict=True) for hit in real_crops.small_lesions_found(*pair, SMALL_UM / MPP)
    ]
    right = sum((r.prediction == "tumour") == truth.any() for (r, *_), truth in zip(results, truths, strict=True))
    print(
        f"{title}: Dice {real_crops.dice(truths, found):.3f}, "
        f"pixel AUC {real_crops.pixel_auc(truths, [heatmap for *_, heatmap in results]):.3f}, "
        f"{sum(small)} of {len(small)} lesions under {SMALL_UM} µm found, {right} of {len(slides)} verdicts right, "
        f"{sum(analysis.uncertain for analysis, *_ in results)} uncertain",
        flush=True,
    )


def outlines(model: str) -> None:
    halves = {half: real_crops.crops(half) for half in HALVES}
    for title, slides in (halves | {"all": [*halves["choosing"], *halves["held out"]]}).items():
        print_outline_figures(f"Crops, {title}", slides, [real_crops.mask_of(slide) for slide in slides], model)


def deposits(model: str) -> None:
    errors, same_category = {}, 0
    for crop in (crop for half in HALVES for crop in real_crops.crops(half)):
        found = deposits_on(napari_mvh.analyse(crop, model), Review())
        truth_mm = real_crops.largest_deposit_px(real_crops.mask_of(crop)) * MPP / 1000
        same_category += found.category == found.rules.category(truth_mm or None)
        if truth_mm:
            errors[crop] = (found.largest.length_mm if found.largest else 0) / truth_mm - 1
    for title, crops in ({half: real_crops.crops(half) for half in HALVES} | {"all": errors}).items():
        sizes = np.abs([errors[crop] for crop in crops if crop in errors])
        print(f"Largest deposit, {title}: off by {np.median(sizes):.1%} in the median, {max(sizes):.0%} at most")
    print(f"{same_category} crops in their mask's category; {len(errors)} have a deposit", flush=True)


def _in_colours_of(source: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Reinhard's mapping, written apart from the product's."""
    target = cv2.cvtColor(tifffile.imread(source), cv2.COLOR_RGB2LAB).reshape(-1, 3)

    def recoloured(pixels: np.ndarray) -> np.ndarray:
        lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB).astype(float)
        moved = (lab - lab.mean((0, 1))) / lab.std((0, 1)) * target.std(0) + target.mean(0)
        return cv2.cvtColor(moved.clip(0, 255).astype(np.uint8), cv2.COLOR_LAB2RGB)

    return recoloured


def robustness(model: str) -> None:
    changes = {
        "another scanner's colours": _in_colours_of(data_folder() / "camelyon17" / "patient_101_node_4_1.tif"),
        "blurred by 1 µm": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1 / MPP),
        "JPEG at quality 40": lambda pixels: cv2.imdecode(
            cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 40])[1], cv2.IMREAD_COLOR_RGB
        ),
    }
    originals = real_crops.crops("held out")
    for number, (title, change) in enumerate(changes.items()):
        slides = [FOLDER / f"changed-{number}-{crop.name}" for crop in originals]
        for crop, slide in zip(originals, slides, strict=True):
            resolution = {"resolution": (1e4 / MPP, 1e4 / MPP), "resolutionunit": "CENTIMETER"}
            tifffile.imwrite(slide, change(tifffile.imread(crop)), tile=(256, 256), metadata=None, **resolution)
        print_outline_figures(f"Held-out crops, {title}", slides, list(map(real_crops.mask_of, originals)), model)


def tiles(model: str) -> None:
    loaded = Model.load(find_model(model))
    for split in ("valid", "test"):
        embedded = embed_split(split, loaded.card.feature_spec)
        auc = binary_auc(embedded.tumour, loaded.own_evidence(embedded.features))
        print(f"PatchCamelyon {split}: tile AUC {auc:.4f}, each tile alone", flush=True)


def colorectal(_: str) -> None:
    metrics = colorectal_slides.train_with_each_slide_held_out()
    print(
        f"colorectal, each slide held out: balanced accuracy {metrics['balanced_accuracy']:.3f}, "
        f"tumour AUC {metrics['by_class']['tumor']['auc']:.3f}, on {metrics['tiles']} of {metrics['given']} tiles;",
        *(f"{name} {found['sensitivity']:.2f}" for name, found in metrics["by_class"].items()),
    )


def tissue(_: str) -> None:
    print("tumor_001:", *(f"{name} {value:.3f}" for name, value in overview_figures().items()))


def main() -> None:
    parts = {part.__name__: part for part in (outlines, deposits, robustness, tiles, colorectal, tissue)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--model", default="lymph-node", help="for the first four parts")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    os.environ["NAPARI_MVH_CACHE"] = str(WORK / "lymph-node" / "cache")
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts or parts:
        parts[name](arguments.model)


if __name__ == "__main__":
    main()
