"""Each colorectal slide's tiles as one mosaic with class outlines, and the tissue map that `train` makes of them."""

import math
from pathlib import Path

import numpy as np
import shapely
import tifffile

import napari_mvh
from benchmarks.colorectal_tiles import CLASSES, MPP, TILE_PX, ColorectalTiles
from benchmarks.folders import WORK
from napari_mvh.regions.formats.geojson import write_geojson
from napari_mvh.regions.roi import Roi

FOLDER = WORK / "colorectal"
RECIPE = {"encoder": "dinov2-small-half", "pooling": "cls+mean", "tile_px": 112, "tile_mpp": TILE_PX * MPP / 112}
GLASS = 243


def write_mosaic(path: Path, tiles: np.ndarray, columns: int | None = None) -> np.ndarray:
    """Row by row, without loss. Returns each tile's top-left corner."""
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    corners = TILE_PX * np.stack(np.divmod(np.arange(len(tiles)), columns)[::-1], axis=1)
    pixels = np.full((corners[-1, 1] + TILE_PX, columns * TILE_PX, 3), GLASS, np.uint8)
    for (x, y), tile in zip(corners, tiles, strict=True):
        pixels[y : y + TILE_PX, x : x + TILE_PX] = tile
    path.parent.mkdir(parents=True, exist_ok=True)
    resolution = {"resolution": (1e4 / MPP, 1e4 / MPP), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(path, pixels, photometric="rgb", tile=(256, 256), metadata=None, **resolution)
    return corners


def write_outlined(folder: Path, name: str, tiles: ColorectalTiles) -> None:
    """slides/<name>.tif and outlines/<name>.geojson, with a square for each tile."""
    corners = write_mosaic(folder / "slides" / f"{name}.tif", tiles.pixels)
    squares = shapely.box(*corners.T, *(corners + TILE_PX).T)
    write_geojson(folder / "outlines" / f"{name}.geojson", list(map(Roi, squares, tiles.classes.tolist())))


def train_with_each_slide_held_out() -> dict:
    """The metrics, with the number of tiles given. FOLDER/model has the model that learned from all slides."""
    tiles = ColorectalTiles.read()
    tiles = tiles.where(np.isin(tiles.classes, CLASSES))
    names = sorted(set(tiles.slides.tolist()))
    for name in names:
        if not (FOLDER / "outlines" / f"{name}.geojson").exists():
            write_outlined(FOLDER, name, tiles.where(tiles.slides == name))
    napari_mvh.embed(FOLDER / "slides", FOLDER / "features", workers=0, **RECIPE)
    design = {"annotations": FOLDER / "outlines", "folds": len(names)}
    return napari_mvh.train(FOLDER / "features", None, FOLDER / "model", **design) | {"given": len(tiles.pixels)}
