"""Working out where a feature file's tiles lie, from what another tool or we recorded, or from hints."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from napari_mvh.arrays import Floats, Integers
from napari_mvh.errors import FeatureError
from napari_mvh.features.bag import Bag, Layout
from napari_mvh.settings import Settings

_MAX_PIXEL = 10_000_000
_EARLY_STAMP_STRIDE = 224
_EARLY_STAMP_TILE_UM = 256
_ASK_MPP = "Give the slide's pixel size (--mpp), or the slides (--slides)."
_IN_MICRONS = f"The tiles' places are given in microns, so they cannot be set on the slide's pixels. {_ASK_MPP}"
_NO_PLACES = "The tiles have no coordinates, so there are no maps or ROIs. If other files hold them, give --coords."


class ImportSettings(Settings):
    """Settings that supply what another tool's feature files lack."""

    slides: Path | None = None
    """For feature files: the folder of their slides, which gives pixel sizes and something to show the maps on."""
    coords: Path | None = None
    """For feature files: the folder of CLAM's or TRIDENT's coordinate files, if it is not 'patches' beside theirs."""
    tile_size: int | None = Field(None, ge=1, le=100_000)
    """For feature files that do not state it: a tile's width in full-resolution pixels."""


@dataclass(frozen=True)
class Hints:
    """What settings or the slide say about a feature file. What the file itself states takes priority."""

    coords_folder: Path | None = None
    tile_size: int | None = None
    pixel_um: tuple[float, float] | None = None
    slide_size: tuple[int, int] | None = None
    bounds_origin: tuple[int, int] = (0, 0)


def coordinate_files(features: Path, coords_folder: Path | None) -> list[Path]:
    """Return the files that may hold a feature file's coordinates and tile size, the most likely first."""
    folder = features.absolute().parent
    folders = [coords_folder] if coords_folder else [above / "patches" for above in folder.parents[:2]]
    files = [each / f"{features.stem}{ending}.h5" for each in folders for ending in ("", "_patches")]
    files += [folder.parent / "h5_files" / f"{features.stem}.h5", folder / f"{features.stem}.h5"]
    return [file for file in files if file.is_file() and not file.samefile(features)]


def place(bag: Bag, coords: Floats | None, stated: Mapping[str, Any], hints: Hints, path: Path) -> Bag:
    """Give the bag its layout, from the file's coordinates and attributes, and then from the hints.

    `stated` holds the attributes of the file's root and of its coordinates.
    """
    if coords is None:
        return replace(bag, notes=(*bag.notes, _NO_PLACES))
    coords = coords.reshape(0, 2) if not len(coords) else coords
    if coords.shape != (len(bag), 2):
        raise FeatureError(f"has {len(bag)} feature rows but coords of shape {coords.shape}.", path)
    if not (np.abs(coords) < _MAX_PIXEL).all():
        raise FeatureError(f"has coordinates that are not numbers, or are beyond {_MAX_PIXEL:,} pixels.", path)
    pixel_um = _pair(stated.get("pixel_um")) or hints.pixel_um or _pair([stated.get("native_mpp")] * 2)
    notes = bag.notes
    if (microns := _stamp_geometry(coords, stated, hints, path)) is not None:
        coords_um, tile_um = microns
        if pixel_um is None:
            bag = replace(bag, in_microns=True)
            notes = (*notes, _IN_MICRONS)
        coords = coords_um / (pixel_um or 1)
        # The size is rounded up, so that tiles which touch in microns leave no gap in pixels.
        width, height = (math.ceil(tile_um / side - 1e-6) for side in pixel_um or (1, 1))
    elif (sides := _stated_tile_size(stated, hints)) is not None:
        width, height = map(round, sides)
    else:
        width = height = _commonest_step(np.rint(coords).astype(np.int64))
        if len(bag):
            assumed = f"The tile size is not stated, and is taken to be the tiles' spacing, {width} px."
            notes = (*notes, f"{assumed} If they overlap, give --tile-size.")
    if not 1 <= min(width, height) <= max(width, height) < _MAX_PIXEL:
        raise FeatureError(f"states a tile size of {width} x {height} pixels, which is impossible.", path)
    origin = _pair(stated.get("bounds_origin"), least=-_MAX_PIXEL) or hints.bounds_origin
    layout = Layout(np.rint(coords).astype(np.int64), (width, height), pixel_um, None, (int(origin[0]), int(origin[1])))
    slide_size = None if bag.in_microns else _slide_size(layout, stated, hints, path)
    return replace(bag, layout=replace(layout, slide_size=slide_size), notes=notes)


def _stamp_geometry(coords: Floats, stated: Mapping[str, Any], hints: Hints, path: Path) -> tuple[Floats, float] | None:
    """Return the tiles' corners and width in microns if STAMP wrote the file, and otherwise None."""
    tile_um = _number(stated.get("tile_size_um"))
    if stated.get("unit") == "um":
        tile_um = tile_um or _number(stated.get("tile_size"))
    if tile_um:
        return coords, tile_um
    if stated.get("dataset") != "feats" or hints.tile_size or not len(coords):
        return None
    if _commonest_step(np.rint(coords).astype(np.int64)) == _EARLY_STAMP_STRIDE:
        return coords * _EARLY_STAMP_TILE_UM / _EARLY_STAMP_STRIDE, _EARLY_STAMP_TILE_UM
    cause = "looks like STAMP's, but does not say in what unit its coordinates are."
    raise FeatureError(f"{cause} If they are full-resolution pixels, give --tile-size.", path)


def _stated_tile_size(stated: Mapping[str, Any], hints: Hints) -> tuple[float, float] | None:
    if ours := _pair(stated.get("tile_size")):
        return ours
    side = _number(stated.get("patch_size_level0"))
    on_level = _number(stated.get("patch_size"))
    downsample = _pair(stated.get("downsample"))
    if side is None and on_level and downsample:
        return on_level * downsample[0], on_level * downsample[1]
    side = side or hints.tile_size or (on_level if str(stated.get("patch_level")) == "0" else None)
    return None if side is None else (side, side)


def _slide_size(layout: Layout, stated: Mapping[str, Any], hints: Hints, path: Path) -> tuple[int, int] | None:
    tridents = [_number(stated.get("level0_width")), _number(stated.get("level0_height"))]
    own = _pair(stated.get("slide_size")) or _pair(tridents)
    size = hints.slide_size or own
    if size is None:
        return None
    if own not in (None, size) or (layout.coords >= size).any():
        cause = f"does not fit its slide of {size[0]:.0f} x {size[1]:.0f} pixels."
        raise FeatureError(f"{cause} Check that it is the same slide, and the pixel size.", path)
    return int(size[0]), int(size[1])


def _number(value: Any) -> float | None:
    """Parse an attribute as a plausible positive number, or return None. TRIDENT writes "None" for a missing one."""
    with suppress(TypeError, ValueError):
        number = float(np.asarray(value).item())
        return number if 0 < number < _MAX_PIXEL else None
    return None


def _pair(value: Any, least: float = 0) -> tuple[float, float] | None:
    with suppress(TypeError, ValueError):
        x, y = map(float, value)
        return (x, y) if least < x < _MAX_PIXEL and least < y < _MAX_PIXEL else None
    return None


def _commonest_step(coords: Integers) -> int:
    """Return the most common distance between neighbouring tiles in a row or column."""
    steps = []
    for along in (coords, coords[:, ::-1]):
        moves = np.diff(along[np.lexsort(along.T)], axis=0)
        steps += moves[(moves[:, 1] == 0) & (moves[:, 0] > 0), 0].tolist()
    values, counts = np.unique(steps, return_counts=True)
    return int(values[counts.argmax()]) if steps else 1
