"""Reads the files in which slide2vec describes the tiles of a bare tensor of features."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_mvh.arrays import Floats
from napari_mvh.errors import FeatureError
from napari_mvh.features.arrays_on_disk import MAX_TILES, as_table
from napari_mvh.files import read_at_most

_MAX_BYTES_A_TILE = 64


def encoder_of(features: Path) -> str:
    return str(_entry(features.with_suffix(".meta.json"), "encoder_name") or "")


def read_tiles(features: Path, coords_folder: Path | None) -> tuple[Floats, dict[str, Any]] | None:
    """Return the tiles' corners, and their sizes under the names that other tools use. Return None without a file."""
    path = (coords_folder or features.absolute().parent.parent / "tiles") / f"{features.stem}.coordinates.npz"
    if not path.is_file():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TILES * _MAX_BYTES_A_TILE:
                raise ValueError("it is too large")
        with np.load(path) as arrays:
            corners = np.column_stack([arrays["x"], arrays["y"]])
    except Exception as error:  # The zip and NumPy layers each raise their own kinds.
        raise FeatureError(f"is not a readable file of coordinates ({error}). Copy or make it again.", path) from error
    about = path.with_suffix(".meta.json")
    side = _entry(about, "tiling", "tile_size_lv0") or _entry(features.with_suffix(".meta.json"), "tile_size_lv0")
    stated = {"patch_size_level0": side, "native_mpp": _entry(about, "slide", "base_spacing_um")}
    return as_table(corners, np.float64, path), stated


def _entry(path: Path, *keys: str) -> Any:
    """Return a nested entry of a JSON file, or None if the file or the entry is missing."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        value = json.loads(read_at_most(path, 10, FeatureError, "Is it slide2vec's?")) if path.is_file() else {}
        for key in keys:
            value = value[key]
        return value
    return None
