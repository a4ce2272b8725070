"""Bags as HDF5 files, in TRIDENT's layout with the recipe added."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_mvh.arrays import Integers
from napari_mvh.cohorts.bag import Bag, Layout
from napari_mvh.cohorts.recipe import Recipe
from napari_mvh.errors import FeatureError, SettingsError
from napari_mvh.files import replacing, require_known_version

FORMAT_VERSION = 1
FEATURE_SUFFIXES = (".h5", ".hdf5")

_TRIDENT_MAGNIFICATIONS = ((0.16, 80), (0.2, 60), (0.3, 40), (0.6, 20), (1.2, 10), (2.4, 5))


def write_bag(path: Path, bag: Bag) -> None:
    with replacing(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        features = file.create_dataset("features", data=bag.features.astype(np.float32, copy=False))
        features.attrs["name"] = path.stem
        if bag.recipe is not None:
            file.attrs["recipe"] = bag.recipe.model_dump_json()
            features.attrs["encoder"] = bag.recipe.identity.encoder
        if bag.layout is not None:
            coords = file.create_dataset("coords", data=bag.layout.coords.astype(np.int64))
            coords.attrs.update(name=path.stem, **_trident_attributes(bag.layout, bag.recipe))
            for name in ("tile_size", "pixel_um", "slide_size", "bounds_origin"):
                if (value := getattr(bag.layout, name)) is not None:
                    file.attrs[name] = value
        for dataset in file.values():
            dataset.attrs["savetodir"] = "."  # TRIDENT records a path here, which could name a patient


def read_bag(path: Path) -> Bag:
    """The file's bag, in raster order. Only `features` is required."""
    try:
        with h5py.File(path, "r") as file:
            require_known_version(int(file.attrs.get("format_version", 1)), FORMAT_VERSION, path)
            if not isinstance(file.get("features"), h5py.Dataset) or file["features"].ndim != 2:
                raise FeatureError("has no 'features' table with a row for each tile. Make it with 'embed'.", path)
            features = file["features"].astype(np.float32)[:]
            recipe = Recipe(**json.loads(file.attrs["recipe"])) if "recipe" in file.attrs else None
            layout = _read_layout(file, len(features), path) if "coords" in file else None
    except (OSError, ValueError, TypeError, SettingsError) as error:
        cause = (
            "does not exist" if isinstance(error, FileNotFoundError) else f"is not a readable feature file ({error})"
        )
        raise FeatureError(f"{cause}. Make it again with 'embed'.", path) from error
    broken = np.flatnonzero(~np.isfinite(features.sum(1, dtype=np.float64)))
    if len(broken):
        raise FeatureError(f"has NaN or infinite features in {len(broken)} rows, from row {broken[0]} on.", path)
    return Bag(features, layout, recipe).in_raster_order()


def find_feature_files(folder: Path) -> list[Path]:
    found = (file for file in folder.rglob("*") if file.suffix.lower() in FEATURE_SUFFIXES)
    return sorted(file for file in found if not file.name.startswith(".") and file.is_file())


def _read_layout(file: h5py.File, tile_count: int, path: Path) -> Layout:
    coords, theirs = file["coords"][:].astype(np.int64), file["coords"].attrs
    if coords.shape != (tile_count, 2):
        raise FeatureError(f"has {tile_count} feature rows but coords of shape {coords.shape}.", path)
    side = int(theirs.get("patch_size_level0") or _commonest_step(coords))
    return Layout(
        coords,
        _pair(file.attrs.get("tile_size")) or (side, side),
        _pair(file.attrs.get("pixel_um")),
        _pair(file.attrs.get("slide_size")),
        _pair(file.attrs.get("bounds_origin")) or (0, 0),
    )


def _pair(value: Any) -> Any:
    return tuple(value.tolist()) if np.shape(value) == (2,) else None


def _commonest_step(coords: Integers) -> int:
    """The tile size of a file that states none: the usual distance to the next tile in a row or column."""
    steps = []
    for along in (coords, coords[:, ::-1]):
        moves = np.diff(along[np.lexsort(along.T)], axis=0)
        steps += moves[(moves[:, 1] == 0) & (moves[:, 0] > 0), 0].tolist()
    values, counts = np.unique(steps, return_counts=True)
    return int(values[counts.argmax()]) if steps else 1


def _trident_attributes(layout: Layout, recipe: Recipe | None) -> dict[str, object]:
    attributes: dict[str, object] = {"patch_size_level0": layout.tile_size[0], "overlap": 0}
    if recipe is not None:
        attributes |= {
            "patch_size": recipe.identity.tile_px,
            "target_magnification": _magnification(recipe.identity.tile_mpp),
        }
    if layout.pixel_um is not None:
        attributes["level0_magnification"] = _magnification(layout.pixel_um[0])
    if layout.slide_size is not None:
        attributes |= {"level0_width": layout.slide_size[0], "level0_height": layout.slide_size[1]}
    return attributes


def _magnification(mpp: float) -> float:
    return next((power for limit, power in _TRIDENT_MAGNIFICATIONS if mpp < limit), 10 / mpp)
