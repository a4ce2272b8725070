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
from typing import NamedTuple

import numpy as np
import shapely
import shapely.affinity
import tifffile
from PIL import Image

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
INSET_CORNERS = ((1750, 1700), (3400, 1850), (1800, 3300), (3350, 3450))
"""In pixels, and off the tiles' grid."""


class Marked(NamedTuple):
    """A crop's pixels that lie in an ROI."""

    full: np.ndarray
    fast: np.ndarray
    skipped_share: float


def normal_layouts(members: list[str], split: str, count: int) -> list[list[Tile]]:
    """Every second slide of a cohort is normal."""
    return [tiles for _, tiles in layouts(members, split, 2 * count, PLANTED_SIDE)][::2]


def planted(members: list[str], split: str, shape: list[tuple[int, int]]) -> Iterator[list[Tile]]:
    """Normal mosaics with small lesions far apart."""
    rng = np.random.default_rng(len(shape))
    tumour = sorted(member for member in members if member.startswith("1/"))
    for tiles in normal_layouts(members, split, PLANTED_SLIDES):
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


def marked_alone(crops: list[Path]) -> Iterator[Marked]:
    for crop in crops:
        analyses = both_ways(crop)
        shape = tifffile.imread(crop).shape[:2]
        masks = [real_crops.pixels_in([roi.outline for roi in each.rois()], shape) for each in analyses]
        yield Marked(*masks, analyses[1].tiles_skipped / analyses[1].tiles_total)


def marked_in_mosaics(crops: list[Path], archive: zipfile.ZipFile, split: str) -> Iterator[Marked]:
    """Alone, a crop is so small that nothing of it is skipped. Set into a normal mosaic, it has to be found."""
    groups = [crops[start : start + len(INSET_CORNERS)] for start in range(0, len(crops), len(INSET_CORNERS))]
    for group, tiles in zip(groups, normal_layouts(archive.namelist(), split, len(groups)), strict=True):
        insets = dict(zip(INSET_CORNERS, map(at_the_mosaics_scale, group), strict=False))
        if not (slide := FOLDER / f"{split} around {group[0].stem}.svs").exists():
            write_slide(slide, tiles, archive, PLANTED_SIDE, insets)
        analyses = both_ways(slide)
        for (x, y), inset in insets.items():
            moved = ([shapely.affinity.translate(roi.outline, -x, -y) for roi in each.rois()] for each in analyses)
            masks = [real_crops.pixels_in(outlines, inset.size[::-1]) for outlines in moved]
            is_inside = ((centres := analyses[1].skipped + TILE_PX / 2 - (x, y)) >= 0) & (centres < inset.size)
            yield Marked(*masks, is_inside.all(1).sum() * TILE_PX**2 / np.prod(inset.size))


def at_the_mosaics_scale(crop: Path) -> Image.Image:
    with napari_mvh.open_slide(crop) as slide:
        return Image.fromarray(tifffile.imread(crop)).reduce(round(MPP / slide.require_pixel_size().x_um))


def compare_on_crops(title: str, marked: list[Marked], truths: list[np.ndarray] | None) -> None:
    full, fast, skipped = zip(*marked, strict=True)
    kept = sum((one & other).sum() for one, other in zip(full, fast, strict=True)) / sum(map(np.sum, full))
    print(f"{title}: {kept:.1%} of the outlined area kept; {np.mean(skipped):.0%} of their tiles skipped", flush=True)
    if truths is not None:
        print(f"  Dice {real_crops.dice(truths, full):.4f} in full and {real_crops.dice(truths, fast):.4f} with --fast")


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
        masked = real_crops.crops("choosing") + real_crops.crops("held out") * (split == "test")
        other_hospitals = sorted((data_folder() / "camelyon17").glob("*.tif"))
        for crops, truths in ((masked, list(map(real_crops.mask_of, masked))), (other_hospitals, None)):
            title = f"{len(crops)} crops of {'CAMELYON17' if truths is None else 'CAMELYON16'}"
            compare_on_crops(f"{title}, alone", list(marked_alone(crops)), truths)
            compare_on_crops(f"{title}, in normal mosaics", list(marked_in_mosaics(crops, archive, split)), truths)


if __name__ == "__main__":
    main()
