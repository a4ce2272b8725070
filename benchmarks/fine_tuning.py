"""What fine-tuning on a few reviews does for `lymph-node`.

    python -m benchmarks.fine_tuning [--split valid]

The slides are mosaics of PatchCamelyon's tiles. Two trials add a patch that the model gets wrong: blurred tissue,
which it outlines, or colorectal stroma, which stands for a kind of lesion that it misses. Reviews are simulated: an ROI
is accepted if it touches a lesion and else rejected, and a missed lesion is drawn. The reviewed and the scored mosaics
share no patient.
"""

import argparse
import os
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile
from PIL import Image

import napari_mvh
from benchmarks.folders import WORK, data_folder
from benchmarks.pcam_cohort import GLASS, MPP, TILE_PX, Tile, layouts
from napari_mvh.models.catalogue import find_model
from napari_mvh.progress import finish
from napari_mvh.regions.roi import Roi, joined_area
from napari_mvh.results.evaluation.agreement import Agreement, Truth
from napari_mvh.results.review import Review
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.results.store.window_store import WindowStore
from napari_mvh.workflows.worklist.entry import Entry, edit_review
from napari_mvh.workflows.worklist.fine_tune import fine_tune

REVIEWED, SCORED, SIDE = 9, 20, 20
TRIALS = ("plain", "blurred", "stroma")
BLUR_PX = 3
REVIEWED_FROM = {"valid": "train", "test": "valid"}


def stroma_of(split: str) -> list[np.ndarray]:
    """Squares of four colorectal tiles, which at half their size are about one of PatchCamelyon's."""
    with zipfile.ZipFile(data_folder() / "colorectal.zip") as archive:
        names = sorted(name for name in archive.namelist() if "/stroma/" in name and name.endswith(".jpg"))
        slides = sorted({name.split("/")[0] for name in names})
        own = [name for name in names if slides.index(name.split("/")[0]) % 2 == (split == "valid")]
        halves = [np.asarray(Image.open(archive.open(name)).reduce(2)) for name in own]
    squares = [np.vstack([np.hstack(halves[n : n + 2]), np.hstack(halves[n + 2 : n + 4])]) for n in range(len(own) - 3)]
    return [square[:TILE_PX, :TILE_PX] for square in squares]


def mosaics(folder: Path, split: str, count: int, trial: str, side: int = SIDE) -> dict[Path, list[Roi]]:
    """Each slide, with its true lesions."""
    archive = zipfile.ZipFile(data_folder() / "pcam" / f"{split}.zip")
    stroma, rng, made = stroma_of(split), np.random.default_rng(0), {}
    folder.mkdir(parents=True, exist_ok=True)
    for name, tiles in layouts(archive.namelist(), split, count, side):
        # A patch lies one tile apart from the tissue, so that no ROI joins it to a lesion.
        image = np.full((side + 4, TILE_PX, side, TILE_PX, 3), GLASS, np.uint8)
        for tile in tiles:
            image[tile.row, :, tile.column] = np.asarray(Image.open(archive.open(tile.member)))
        normal = [tile for tile in tiles if not tile.tumour]
        has_patch = trial == "blurred" or (trial == "stroma" and len(normal) < len(tiles))
        for row, column in np.ndindex(3 * has_patch, 4):
            added = Tile(side + 1 + row, side // 2 + column, "", trial == "stroma")
            sharp = normal[rng.integers(len(normal))]
            blurred = cv2.GaussianBlur(image[sharp.row, :, sharp.column].copy(), (0, 0), BLUR_PX)
            image[added.row, :, added.column] = stroma[rng.integers(len(stroma))] if added.tumour else blurred
            tiles.append(added)
        if not (path := folder / f"{name}.tif").exists():
            resolution = {"resolution": (1e4 / MPP,) * 2, "resolutionunit": "CENTIMETER"}
            tifffile.imwrite(path, image.reshape(-1, side * TILE_PX, 3), tile=(256, 256), **resolution)
        squares = [TILE_PX * np.array([t.column, t.row, t.column + 1, t.row + 1]) for t in tiles if t.tumour]
        lesions = shapely.get_parts(shapely.union_all([shapely.box(*square) for square in squares]))
        made[path] = [Roi(lesion, "tumour", state="accepted") for lesion in lesions]
    return made


def simulated_review(analysis, lesions: list[Roi]) -> Review:
    area = joined_area(lesions)
    judged = [replace(r, state="accepted" if r.outline.intersects(area) else "rejected") for r in analysis.rois()]
    called = joined_area(judged)
    drawn = [roi for roi in lesions if roi.outline.intersection(called).area < roi.outline.area / 4]
    return Review((*judged, *drawn)).finishing(analysis, "")


def reviewed(slides: dict[Path, list[Roi]]) -> dict[str, list[Entry]]:
    """The slides as a worklist has them after their review, each a case."""
    cases = {}
    for path, lesions in slides.items():
        analysis = napari_mvh.analyse(path, "lymph-node")
        WindowStore(analysis.slide_key).save(analysis)
        review = simulated_review(analysis, lesions)
        cases[path.stem] = [edit_review(Entry(path.stem, path), lambda *_, review=review: review)[0]]
    return cases


def agreement(model: Path, slides: dict[Path, list[Roi]]) -> Agreement:
    found = Agreement()
    for path, lesions in slides.items():
        analysis = napari_mvh.analyse(path, model)
        found.add(analysis, Truth(analysis.card, int(bool(lesions)), [("tumour", roi) for roi in lesions], [], 0))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    split = parser.parse_args().split
    os.environ["NAPARI_MVH_CACHE"] = str(WORK / "fine-tuning/cache")
    shipped = find_model("lymph-node")
    for trial in TRIALS:
        folder = WORK / "fine-tuning" / f"{split}-{trial}"
        with tempfile.TemporaryDirectory() as home:
            os.environ["NAPARI_MVH_HOME"] = home
            cases = reviewed(mosaics(folder, REVIEWED_FROM[split], REVIEWED, trial))
            tuned = finish(fine_tune(cases, shipped, AnalysisSettings()))
            print(f"{trial}: {tuned.summary}")
            for title, model in {"before": shipped, "after": tuned.file}.items():
                figures = agreement(model, mosaics(folder, split, SCORED, trial)).figures(is_focal=True)
                print(f"  {title}:", "; ".join(f"{name} {text}" for name, (_, text) in figures.items()), flush=True)


if __name__ == "__main__":
    main()
