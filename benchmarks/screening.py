"""What `--fast` loses against the full `lymph-node`, on mosaics and on real crops.

python -m benchmarks.screening [--split valid]

With `valid`, the crops are those that chose the model's settings; with `test`, all of them.
"""

import argparse
import os
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import shapely

import napari_mvh
from benchmarks import real_crops
from benchmarks.folders import WORK, data_folder
from benchmarks.pcam_cohort import MPP, TILE_PX, Tile, layouts, write_slide

FOLDER = WORK / "screening"
COHORTS = {"small": (40, 28), "large": (4, 110)}
PLANTED_SIDE = 60
PLANTED_SLIDES = 4
PLANTED_EVERY = 9
SHAPES = {
    "3 x 1 tiles": [(0, 0), (1, 0), (2, 0)],
    "2 x 2 tiles": list(product(range(2), repeat=2)),
    "3 x 3 tiles": list(product(range(3), repeat=2)),
}
COVERED_SHARE = 0.25
MICROMETASTASIS_UM = 200


def planted(members: list[str], split: str, shape: list[tuple[int, int]]) -> Iterator[list[Tile]]:
    """Normal mosaics with small lesions far apart."""
    rng = np.random.default_rng(len(shape))
    tumour = sorted(member for member in members if member.startswith("1/"))
    for _, tiles in list(layouts(members, split, 2 * PLANTED_SLIDES, PLANTED_SIDE))[::2]:
        by_cell = {(tile.column, tile.row): tile for tile in tiles}
        for left, top in product(range(1, PLANTED_SIDE, PLANTED_EVERY), repeat=2):
            if by_cell.keys() >= set(cells := [(left + x, top + y) for x, y in shape]):
                by_cell |= {(x, y): Tile(y, x, str(rng.choice(tumour)), True) for x, y in cells}
        yield list(by_cell.values())


def lesions_of(tiles: list[Tile]) -> list[shapely.Geometry]:
    squares = [shapely.box(t.column, t.row, t.column + 1, t.row + 1) for t in tiles if t.tumour]
    return list(shapely.get_parts(shapely.transform(shapely.union_all(squares), lambda points: points * TILE_PX)))


def both_ways(slide: Path) -> list[napari_mvh.Analysis]:
    return [napari_mvh.analyse(slide, fast=fast) for fast in (False, True)]


def compare_on_mosaics(title: str, slides: list[list[Tile]], side: int, archive: zipfile.ZipFile) -> None:
    found, shares, changes, same = [], [], [], 0
    for number, tiles in enumerate(slides):
        if not (slide := FOLDER / f"{Path(archive.filename).stem} {title} {number}.svs").exists():
            write_slide(slide, tiles, archive, side)
        full, fast = both_ways(slide)
        marked = [shapely.union_all([roi.outline for roi in each.rois()]) for each in (full, fast)]
        lesions = [
            one for one in lesions_of(tiles) if 2 * shapely.minimum_bounding_radius(one) * MPP > MICROMETASTASIS_UM
        ]
        found += [[(area & one).area >= COVERED_SHARE * one.area for area in marked] for one in lesions]
        shares.append(fast.tiles_skipped / fast.tiles_total)
        changes.append(abs(full.probabilities["tumour"] - fast.probabilities["tumour"]))
        same += (full.prediction, full.uncertain) == (fast.prediction, fast.uncertain)
    by_full, by_fast = np.array(found).T
    print(
        f"{title}: of {len(found)} lesions the full model finds {by_full.sum()}, and --fast loses "
        f"{(by_full & ~by_fast).sum()}; {same} of {len(slides)} verdicts the same, probabilities within "
        f"{max(changes):.3f}; {np.mean(shares):.0%} of the tiles skipped",
        flush=True,
    )


def compare_on_crops(crops: list[Path]) -> None:
    truths, results = [real_crops.mask_of(crop) for crop in crops], [both_ways(crop) for crop in crops]
    dices = [
        real_crops.dice(
            truths, [real_crops.pixels_in([r.outline for r in a.rois()], truths[0].shape) for a in analyses]
        )
        for analyses in zip(*results, strict=True)
    ]
    print(
        f"{len(crops)} crops: Dice {dices[0]:.4f} in full and {dices[1]:.4f} with --fast; "
        f"{sum(full.prediction == fast.prediction for full, fast in results)} verdicts the same; "
        f"{np.mean([fast.tiles_skipped / fast.tiles_total for _, fast in results]):.0%} of the tiles skipped"
    )


def compare_at_other_hospitals() -> None:
    """These crops have no masks, so the full model is the truth."""
    results = [both_ways(crop) for crop in sorted((data_folder() / "camelyon17").glob("*.tif"))]
    marked = [[shapely.union_all([roi.outline for roi in each.rois()]) for each in pair] for pair in results]
    kept = sum((full & fast).area for full, fast in marked) / sum(full.area for full, _ in marked)
    print(
        f"{len(results)} crops of CAMELYON17: {kept:.1%} of the outlined area kept; "
        f"{sum(full.prediction == fast.prediction for full, fast in results)} verdicts the same; "
        f"{np.mean([fast.tiles_skipped / fast.tiles_total for _, fast in results]):.0%} of the tiles skipped"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    split = parser.parse_args().split
    os.environ["NAPARI_MVH_CACHE"] = str(WORK / "lymph-node" / "cache")
    FOLDER.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(data_folder() / "pcam" / f"{split}.zip") as archive:
        for title, (count, side) in COHORTS.items():
            slides = [tiles for _, tiles in layouts(archive.namelist(), split, count, side)]
            compare_on_mosaics(title, slides, side, archive)
        for title, shape in SHAPES.items():
            compare_on_mosaics(title, list(planted(archive.namelist(), split, shape)), PLANTED_SIDE, archive)
    compare_on_crops(real_crops.crops("choosing") + real_crops.crops("held out") * (split == "test"))
    compare_at_other_hospitals()


if __name__ == "__main__":
    main()
