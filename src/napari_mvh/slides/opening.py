"""Choosing the reader for a file."""

import os
from pathlib import Path

import openslide

from napari_mvh.errors import MvhError, SlideError
from napari_mvh.slides.readers.openslide_source import OpenSlideSource
from napari_mvh.slides.readers.picture_source import PictureSource
from napari_mvh.slides.readers.source import Source
from napari_mvh.slides.readers.tiff_source import TiffSource
from napari_mvh.slides.slide import Slide, require_plausible_mpp

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")
_PLAIN_TIFF_VENDORS = (None, "aperio", "generic-tiff")
"""Other vendors' TIFFs have overlapping tiles, padded levels or several scanned areas, which OpenSlide places."""


def open_slide(path: Path | str, mpp: float | None = None) -> Slide:
    """Open a slide without reading its pixels.

    `path` is a file, or the folder of one DICOM series. `mpp`, in microns per pixel, overrides the file's own.
    """
    require_plausible_mpp(mpp)
    path = Path(path)
    try:
        return Slide(path, _open_source(_dicom_member(path) if path.is_dir() else path), mpp)
    except MvhError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise SlideError(f"cannot be opened ({error.strerror}). Check its name and permissions.", path) from error
    except Exception as error:  # parsers raise nearly anything on a damaged file
        raise SlideError(f"is truncated or damaged ({error}). Copy or download it again.", path) from error


def prefers_openslide() -> bool:
    """Whether the user has asked for OpenSlide, as a second opinion on a slide that looks garbled."""
    return os.environ.get("NAPARI_MVH_READER", "").casefold() == "openslide"


def _open_source(path: Path) -> Source:
    with path.open("rb") as file:
        start = file.read(4)
    vendor = openslide.OpenSlide.detect_format(path)
    is_plain = vendor is None if prefers_openslide() else vendor in _PLAIN_TIFF_VENDORS
    if is_plain and start.startswith(_TIFF_STARTS):
        source = TiffSource(path)
        if vendor is None or not source.holds_ycbcr_jpeg2000:
            return source
        source.close()
    if vendor is not None:
        return OpenSlideSource(path)
    if path.suffix.lower() == ".mrxs":
        raise SlideError(f"needs its folder '{path.stem}', with Slidedat.ini, beside it. Copy the folder too.", path)
    if start.startswith(_PICTURE_STARTS):
        return PictureSource(path)
    cause = "its content is in no known format" if start else "it is empty"
    raise SlideError(f"is not a slide: {cause}. Choose a scanner's file, or a TIFF, PNG or JPEG.", path)


def _dicom_member(folder: Path) -> Path:
    series = dicom_series(sorted(file for file in folder.iterdir() if file.suffix.lower() == ".dcm"))
    if len(series) != 1:
        raise SlideError(f"is not a slide: the folder holds {len(series)} DICOM series. Choose a file in it.", folder)
    return series[0]


def dicom_series(files: list[Path]) -> list[Path]:
    """One file for each series among `files`. Unreadable ones stand for themselves, so that they get reported."""
    first_files: dict[str, Path] = {}
    for file in files:
        first_files.setdefault(dicom_series_id(file) or str(file), file)
    return list(first_files.values())


def dicom_series_id(file: Path) -> str | None:
    try:
        with openslide.OpenSlide(file) as slide:
            return slide.properties.get("dicom.SeriesInstanceUID")
    except openslide.OpenSlideError:
        return None
