"""Reading through fastslide the Zeiss, Olympus, Ventana and Philips files that OpenSlide cannot read."""

import locale
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import fastslide
import numpy as np

from napari_mvh.errors import SlideError
from napari_mvh.slides.readers.samples import LibrarySource, Samples, is_bright
from napari_mvh.slides.readers.source import Image, Level, Source, parse_mpp

_CHUNK_PX = 512


def open_with_fastslide(path: Path, open_files: ExitStack) -> list[Image]:
    _use_utf8_paths()
    with ThreadPoolExecutor(1) as new_thread:  # This sets the locale that fastslide's own threads use.
        new_thread.submit(_use_utf8_paths).result()
    slide = fastslide.FastSlide.from_file_path(path)
    open_files.callback(slide.close)
    _require_every_stack(slide.properties, path)
    views = [slide.images[index] for index in range(len(slide.images))]
    return [Image(view.name, _planes_of(view, slide.icc_profile, path)) for view in views]


def _use_utf8_paths() -> None:
    """Have Windows's C library read this thread's paths as UTF-8, in which fastslide gives them.

    Shapely gives the threads that use it a locale of their own, and fastslide opens its file again for each read. So
    every thread that reads needs this.
    """
    if sys.platform == "win32" and not locale.setlocale(locale.LC_CTYPE).endswith("utf8"):
        locale.setlocale(locale.LC_CTYPE, ".utf8")


def _require_every_stack(properties: dict[str, Any], path: Path) -> None:
    """Raise an error if fastslide has silently skipped an Olympus scan. Stacks named "blob" hold no scan."""
    for number in range(properties.get("olympus_vsi.skipped_stacks", 0)):
        stack = Path(properties[f"olympus_vsi.skipped[{number}].path"])
        if stack.name.startswith("frame"):
            reason = str(properties[f"olympus_vsi.skipped[{number}].reason"]).splitlines()[0]
            cause = f"has a scan in {stack.parent.name} that cannot be read ({reason})."
            raise SlideError(f"{cause} Copy its folder again, or export the slide as OME-TIFF.", path)


def _planes_of(view: Any, icc_profile: bytes | None, path: Path) -> list[Source]:
    planes = [_Plane(view, z, t, icc_profile, path) for t in range(view.t_count) for z in range(view.z_count)]
    return list(planes) if view.num_channels == 3 and is_bright(planes[0].decode, planes[0].levels) else []


class _Plane(LibrarySource):
    reader = "fastslide"

    def __init__(self, view: Any, z: int, t: int, icc_profile: bytes | None, path: Path) -> None:
        self._path = path
        self._view = view
        self._place = {"z": z, "t": t}
        self.icc_profile = icc_profile
        self.stated_mpp = parse_mpp(*view.mpp)
        stored = enumerate(zip(view.level_dimensions, view.level_downsamples, strict=True))
        self.levels = [Level(index, w, h, factor, factor, _CHUNK_PX, _CHUNK_PX) for index, ((w, h), factor) in stored]

    def _samples(self, level: Level, column: int, row: int) -> Samples | None:
        x, y, width, height = level.chunk_box(column, row)
        _use_utf8_paths()
        region = self._view.read_region((x, y), level.index, (width, height), **self._place)
        samples = np.array(region.to_interleaved().numpy())
        self._path.open("rb").close()  # If the file is out of reach, fastslide gives white and no error.
        return samples if samples.any() else None  # An area that was not scanned is read as pure black.
