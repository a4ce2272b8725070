"""The shipped `lymph-node` model on mosaic slides of PatchCamelyon tiles, through the command line.

python -m benchmarks.lymph_node_slides [--split valid]
"""

import argparse
import json
import os
import subprocess
import sys
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import shapely
import tifffile

import napari_mvh
from benchmarks.folders import WORK, data_folder
from benchmarks.pcam_cohort import MPP, TILE_PX, Tile, layouts, write_slide
from napari_mvh.features.feature_files import read_bag
from napari_mvh.metrics.classification import binary_auc
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.regions.formats.geojson import read_geojson
from napari_mvh.regions.roi import covered

SHIFT_TILES = 500
SLIDES_MOVED = 6
RIM_SLIDES = 4
PLANTED_SLIDES = 6


def run(module: str, *arguments: object) -> None:
    subprocess.run([sys.executable, "-m", module, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def score_cohort(folder: Path, split: str, count: int, side: int) -> None:
    if not (folder / "labels.csv").exists():
        run("benchmarks.pcam_cohort", "slides", split, count, folder, "--side", side)
    results = folder.with_name(f"{folder.name}-results")
    run("napari_mvh", "analyse", folder, "--out", results)
    run("napari_mvh", "evaluate", results, "--labels", folder / "labels.csv", "--annotations", folder / "truth")
    metrics = json.loads((results / "metrics.json").read_text(encoding="utf-8"))
    names = ("auc", "accuracy", "tile_auc", "froc", "uncertain_share", "confusion")
    print(f"{count} slides of side {side}:", {name: metrics[name] for name in names}, flush=True)


def score_without_neighbours(folder: Path) -> None:
    features, model = folder.with_name(f"{folder.name}-features"), Model.load(find_model("lymph-node"))
    run("napari_mvh", "embed", folder, "--model", "lymph-node", "--out", features)
    bags = {path.stem: read_bag(path) for path in sorted(features.glob("*.h5"))}
    truth = [
        covered(read_geojson(folder / "truth" / f"{name}.geojson"), bag.layout.centres) for name, bag in bags.items()
    ]
    own = [model.own_evidence(bag.features) for bag in bags.values()]
    print("tile AUC without neighbours:", binary_auc(np.concatenate(truth), np.concatenate(own)), flush=True)


def write_shifted(source: Path, target: Path) -> None:
    """The same pixels, far from the origin, with nothing stored for the space between."""
    pixels, side = tifffile.imread(source), 4 * TILE_PX
    start, count = SHIFT_TILES // 4, SHIFT_TILES // 4 + len(pixels) // side

    def stored():
        for row, column in np.ndindex(count, count):
            y, x = (row - start) * side, (column - start) * side
            glass = np.full((side, side, 3), 255, np.uint8) if row == column == 0 else None
            yield pixels[y : y + side, x : x + side] if min(x, y) >= 0 else glass

    options = {"tile": (side, side), "resolution": (1e4 / MPP,) * 2, "resolutionunit": "CENTIMETER", "metadata": None}
    tifffile.imwrite(
        target, stored(), shape=(count * side, count * side, 3), dtype="uint8", compression="zlib", **options
    )


def check_shifts(folder: Path) -> None:
    same, largest_change = 0, 0.0
    for source in sorted(folder.glob("*.svs"))[:SLIDES_MOVED]:
        write_shifted(source, folder.parent / "shifted.tif")
        here, there = napari_mvh.analyse(source), napari_mvh.analyse(folder.parent / "shifted.tif")
        same += here.prediction == there.prediction
        largest_change = max(largest_change, abs(here.probabilities["tumour"] - there.probabilities["tumour"]))
    print(
        f"shifted by {SHIFT_TILES} tiles: {same} of {SLIDES_MOVED} same, change at most {largest_change:.1e}",
        flush=True,
    )


def check_rims(folder: Path, split: str) -> None:
    archive, found = zipfile.ZipFile(data_folder() / "pcam" / f"{split}.zip"), 0
    tumour = iter(np.random.default_rng(0).permutation(sorted(n for n in archive.namelist() if n.startswith("1/"))))
    normal_slides = [tiles for _, tiles in layouts(archive.namelist(), split, 2 * RIM_SLIDES)][::2]
    for tiles, (down, right) in zip(normal_slides, [(1, 0), (-1, 0), (0, 1), (-1, -1)], strict=True):
        rim = max(tiles, key=lambda tile: down * tile.row + right * tile.column)
        planted = [
            Tile(*tile[:2], next(tumour), True)
            if np.hypot(tile.row - rim.row, tile.column - rim.column) < 2.5
            else tile
            for tile in tiles
        ]
        write_slide(folder / "rim.svs", planted, archive, 28)
        analysis = napari_mvh.analyse(folder / "rim.svs")
        lesion = shapely.multipoints(
            [((t.column + 0.5) * TILE_PX, (t.row + 0.5) * TILE_PX) for t in planted if t.tumour]
        )
        found += analysis.prediction == "tumour" and any(roi.outline.intersects(lesion) for roi in analysis.rois())
    print(f"lesions at the rim: {found} of {RIM_SLIDES} with the verdict and an ROI", flush=True)


def check_small_lesions(folder: Path, split: str) -> None:
    """Squares of tumour tiles, far apart in normal mosaics; and the false ROIs that those mosaics get without."""
    archive = zipfile.ZipFile(data_folder() / "pcam" / f"{split}.zip")
    tumour = iter(np.random.default_rng(0).permutation(sorted(n for n in archive.namelist() if n.startswith("1/"))))
    normal_slides = [tiles for _, tiles in layouts(archive.namelist(), split, 2 * PLANTED_SLIDES)][::2]
    for side in (0, 1, 2):
        found, rois, area_px = [], 0, 0.0
        for tiles in normal_slides:
            by_cell, squares = {(tile.column, tile.row): tile for tile in tiles}, []
            for left, top in product(range(1, 28, 7), repeat=2):
                cells = list(product(range(left, left + side), range(top, top + side)))
                if cells and by_cell.keys() >= set(cells):
                    by_cell |= {cell: Tile(*by_cell[cell][:2], next(tumour), True) for cell in cells}
                    squares.append(shapely.box(*TILE_PX * np.array([left, top, left + side, top + side])))
            write_slide(folder / "planted.svs", list(by_cell.values()), archive, 28)
            outlines = [roi.outline for roi in napari_mvh.analyse(folder / "planted.svs").rois()]
            marked = shapely.union_all(outlines)
            found += [(marked & square).area >= square.area / 4 for square in squares]
            rois, area_px = rois + len(outlines), area_px + marked.area
        if side:
            print(f"lone lesions of {side * TILE_PX * MPP:.0f} µm: {sum(found)} of {len(found)} found", flush=True)
        else:
            tissue_px = sum(map(len, normal_slides)) * TILE_PX**2
            per_mm2 = rois / (tissue_px * MPP**2 / 1e6)
            print(f"normal mosaics: {per_mm2:.2f} false ROIs a mm², on {area_px / tissue_px:.2%}", flush=True)


def score(split: str) -> None:
    folder = WORK / "lymph-node" / split
    score_cohort(folder / "small", split, 40, 28)
    score_without_neighbours(folder / "small")
    check_shifts(folder / "small")
    check_rims(folder, split)
    check_small_lesions(folder, split)
    score_cohort(folder / "large", split, 10, 110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    os.environ["NAPARI_MVH_CACHE"] = str(WORK / "lymph-node" / "cache")
    score(parser.parse_args().split)


if __name__ == "__main__":
    main()
