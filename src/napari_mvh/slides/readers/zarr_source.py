"""Reading OME-Zarr folders of versions 0.1 to 0.5, and the sets of them that bioformats2raw writes."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_mvh.arrays import Pixels
from napari_mvh.slides.readers.padding import place_levels
from napari_mvh.slides.readers.samples import Samples, bits_used, is_bright, over_glass, rgb_order, to_8_bits
from napari_mvh.slides.readers.source import Image, Level, Source, downsamples, in_microns, unsupported
from napari_mvh.slides.readers.tiff_metadata import ome_images

_LEAST_CHUNK_PX = 256
_MAX_PLANES = 2000


def open_zarr(path: Path) -> list[Image]:
    root = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
    groups = [root]
    if isinstance(root, zarr.Group) and "multiscales" not in _ome(root):
        groups = [root[str(number)] for number in itertools.takewhile(lambda n: str(n) in root, itertools.count())]
    if not groups or not all("multiscales" in _ome(group) for group in groups):
        raise unsupported("a Zarr folder that is not an OME-Zarr image", path)
    listing = path / "OME/METADATA.ome.xml"
    names = [image.name for image in ome_images(listing.read_text("utf-8"))] if listing.is_file() else []
    if len(names) != len(groups):
        names = [str(_ome(group)["multiscales"][0].get("name") or "") for group in groups]
    return [Image(name, _planes_of(group, path)) for name, group in zip(names, groups, strict=True)]


def _ome(group: Any) -> Mapping[str, Any]:
    return group.attrs.get("ome", group.attrs)


def _planes_of(group: Any, path: Path) -> list[Source]:
    pyramid = _ome(group)["multiscales"][0]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in pyramid.get("axes", "tczyx")]
    names = [("c" if axis.get("type") == "channel" else axis["name"].casefold()) for axis in axes]
    arrays = [group[dataset["path"]] for dataset in pyramid["datasets"]]
    if any("pickle" in str(array.metadata).casefold() or array.dtype.str[1:] not in ("u1", "u2") for array in arrays):
        raise unsupported("an OME-Zarr of other values than 8-bit or 16-bit pixels", path)
    sizes = dict(zip(names, arrays[0].shape, strict=True))
    channels = _ome(group).get("omero", {}).get("channels") or [{}] * sizes.get("c", 1)
    colours = [tuple(bytes.fromhex(each["color"].lstrip("#"))) if "color" in each else None for each in channels]
    order = rgb_order([str(each.get("label") or "") for each in channels], colours)
    if order is None or sizes.get("c") != len(order):
        return []
    others = [name for name in names if name not in ("c", "y", "x")]
    if math.prod(sizes[name] for name in others) > _MAX_PLANES:
        raise unsupported(f"a stack of more than {_MAX_PLANES:,} planes", path)
    # Leave out the levels that are also reduced in depth, since their planes are different ones.
    kept = [n for n, array in enumerate(arrays) if all(array.shape[names.index(a)] == sizes[a] for a in others)]
    arrays = [arrays[number] for number in kept]
    finest, *scales = (_scale(pyramid["datasets"][number], names.index("x")) for number in kept)
    mpp = _pixel_size(pyramid, dict(zip(names, axes, strict=True)))
    places = itertools.product(*(range(sizes[name]) for name in others))
    planes = [_Plane(arrays, names, dict(zip(others, place, strict=True)), order, mpp) for place in places]
    for plane in planes:
        place_levels(plane, [1, *(scale / finest if finest else None for scale in scales)])
    return list(planes) if is_bright(planes[0].with_alpha, planes[0].levels) else []


def _scale(dataset: Mapping[str, Any], axis: int) -> float:
    return float(math.prod(s["scale"][axis] for s in dataset.get("coordinateTransformations", []) if "scale" in s))


def _pixel_size(pyramid: Mapping[str, Any], axes: Mapping[str, Any]) -> tuple[float, float] | None:
    steps = [
        *pyramid["datasets"][0].get("coordinateTransformations", []),
        *pyramid.get("coordinateTransformations", []),
    ]
    scales = [dict(zip(axes, step["scale"], strict=True)) for step in steps if "scale" in step]
    x, y = (in_microns(math.prod(scale[name] for scale in scales), axes[name].get("unit")) for name in "xy")
    return (x, y) if scales and x and y else None


class _Plane(Source):
    reader = "zarr"
    mpp_source = "OME metadata"

    def __init__(
        self,
        arrays: list[Any],
        axes: list[str],
        place: dict[str, int],
        order: list[int],
        mpp: tuple[float, float] | None,
    ) -> None:
        self._arrays = arrays
        self._axes = axes
        self._place = place
        self._order = order
        self.stated_mpp = mpp
        self.levels = [self._level(index) for index in range(len(arrays))]
        self._bits = 8 if arrays[0].dtype == np.uint8 else bits_used(self._samples, self.levels)

    def decode(self, level: Level, column: int, row: int) -> Pixels | None:
        pixels = self.with_alpha(level, column, row)
        if pixels is None or pixels.shape[-1] == 3:
            return pixels
        # If the file that holds a chunk's alpha is lost, its tissue must not turn into glass.
        return over_glass(pixels) if pixels[..., 3].any() else pixels[..., :3]

    def with_alpha(self, level: Level, column: int, row: int) -> Pixels | None:
        """Decode a chunk, and keep any fourth channel. That one is dark too if it holds a dye and not opacity."""
        samples = self._samples(level, column, row)
        return None if samples is None else to_8_bits(samples, self._bits)

    def _samples(self, level: Level, column: int, row: int) -> Samples | None:
        x, y, width, height = level.chunk_box(column, row)
        index: dict[str, Any] = {"c": slice(None), "y": slice(y, y + height), "x": slice(x, x + width), **self._place}
        array = self._arrays[level.index]
        kept = [name for name in self._axes if name not in self._place]
        samples = array[tuple(index[name] for name in self._axes)].transpose([kept.index(name) for name in "yxc"])
        # A chunk whose file is not there reads as zeros. Each colour may have a file of its own.
        is_stored = samples[..., :3].any((0, 1))
        if is_stored.any() and not is_stored.all():
            raise ValueError("a colour is missing")
        return samples[..., self._order] if is_stored.any() else None

    def _level(self, index: int) -> Level:
        along = [self._axes.index(name) for name in "xy"]
        full, own = (np.array(self._arrays[number].shape)[along].tolist() for number in (0, index))
        chunk = np.array(self._arrays[index].chunks)[along]
        chunk *= np.maximum(1, _LEAST_CHUNK_PX // 2 // chunk)
        return Level(index, own[0], own[1], *downsamples(full, own), *chunk.tolist())
