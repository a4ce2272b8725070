"""Reading the photograph of a slide's label. It may name the patient, so it is only ever shown, and never written."""

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import openslide
import tifffile
from PIL import Image

from napari_mvh.arrays import Pixels
from napari_mvh.slides.files.members import dicom_series_id, dicom_series_in, is_dicom
from napari_mvh.slides.opening import images_in
from napari_mvh.slides.readers.tiff_metadata import role_of
from napari_mvh.slides.reduced import picture_of
from napari_mvh.slides.slide import Slide

_SIDE_PX = 1200
_MAX_STORED_PIXELS = 50_000_000
_KINDS = ("label", "macro")
"""Some scanners, such as Hamamatsu's, have the label only in a photograph of the whole glass."""

_Photographs = Mapping[str, Callable[[], Image.Image]]


def read_label(path: Path) -> Pixels | None:
    """Return the label, or else a photograph of the whole glass, or None if the slide has neither."""
    for kind, finder in product(_KINDS, _FINDERS):
        # Each library refuses other formats in its own way, and a damaged label is no fault of the slide.
        with suppress(Exception), ExitStack() as open_files:
            for name, read in finder(path, open_files).items():
                if re.search(rf"(?<![a-z]){kind}(?:[ _]?image)?\W*$", name.casefold()):
                    picture = read().convert("RGB")
                    picture.thumbnail((_SIDE_PX, _SIDE_PX))
                    return np.asarray(picture)
    return None


def _in_tiff(path: Path, open_files: ExitStack) -> _Photographs:
    tiff = open_files.enter_context(tifffile.TiffFile(open_files.enter_context(path.open("rb"))))
    pages = {role_of(page): page for page in tiff.pages if page.size < _MAX_STORED_PIXELS}
    return {role: partial(_page_picture, page) for role, page in pages.items()}


def _page_picture(page: Any) -> Image.Image:
    return Image.fromarray(page.asarray())


def _in_openslide(path: Path, open_files: ExitStack) -> _Photographs:
    images = open_files.enter_context(closing(openslide.OpenSlide(_file_of(path)))).associated_images
    return {name: partial(images.__getitem__, name) for name in images}


def _in_dicom(path: Path, open_files: ExitStack) -> _Photographs:
    file = _file_of(path)
    if not is_dicom(file) or (series := dicom_series_id(file)) is None:
        return {}
    from wsidicom import WsiDicom

    slide = open_files.enter_context(WsiDicom.open(dicom_series_in(file.parent)[series]))
    return {"label": slide.read_label, "macro": slide.read_overview}


def _in_fastslide(path: Path, open_files: ExitStack) -> _Photographs:
    import fastslide

    images = open_files.enter_context(closing(fastslide.FastSlide.from_file_path(path))).associated_images

    def read(name: str) -> Image.Image:
        return Image.fromarray(np.array(images[name].to_interleaved().numpy()))

    return {name: partial(read, name) for name in images.keys()}  # noqa: SIM118 (it cannot be iterated)


def _among_scans(path: Path, open_files: ExitStack) -> _Photographs:
    """OME-TIFF, OME-Zarr and Olympus files keep their photographs as further images."""
    slides = {image.name: Slide(path, image.planes[0]) for image in images_in(path, open_files) if image.planes}
    return {name: partial(_whole, slide) for name, slide in slides.items()}


def _whole(slide: Slide) -> Image.Image:
    return Image.fromarray(picture_of(slide, (0, 0, slide.width, slide.height), _SIDE_PX)[0])


def _file_of(path: Path) -> Path:
    """Return a file of the DICOM series that a folder holds, or else the path itself."""
    return next((files[0] for files in dicom_series_in(path).values()), path) if path.is_dir() else path


_FINDERS = (_in_tiff, _in_openslide, _in_dicom, _in_fastslide, _among_scans)
