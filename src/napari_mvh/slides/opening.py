"""Choosing the reader for a file."""

import os
import re
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import openslide
from tifffile import TiffFileError

from napari_mvh.errors import MvhError, SlideError, UnexpectedError
from napari_mvh.failures import explain
from napari_mvh.paths import long_form
from napari_mvh.slides.files.members import (
    companion_folder,
    dicom_series_id,
    dicom_series_in,
    is_dicom,
    is_zarr,
    require_no_address,
)
from napari_mvh.slides.readers.dicom_levels import finest_spacings, holds_several_scans, stated_levels
from napari_mvh.slides.readers.fastslide_source import open_with_fastslide
from napari_mvh.slides.readers.openslide_source import open_with_openslide
from napari_mvh.slides.readers.padding import MIN_REDUCTION
from napari_mvh.slides.readers.picture_source import PictureSource
from napari_mvh.slides.readers.source import Image, damaged, unsupported
from napari_mvh.slides.scenes.choosing import slide_from
from napari_mvh.slides.scenes.tiff_images import TiffPages
from napari_mvh.slides.slide import Slide, require_plausible_mpp
from napari_mvh.suffixes import UNSUPPORTED_SLIDE_SUFFIXES
from napari_mvh.text import first_line

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")
_PLAIN_TIFF_VENDORS = (None, "aperio", "generic-tiff")
"""Other vendors' TIFFs have overlapping tiles, padded levels or several scanned areas, which OpenSlide places."""
_ONLY_FASTSLIDE = {".vsi": "Olympus", ".isyntax": "Philips iSyntax", ".i2syntax": "Philips iSyntax"}
_ALSO_FASTSLIDE = ("ventana", "zeiss")
_SERIES_THAT_SLOW_OPENSLIDE = 8
"""OpenSlide reads every file in the folder to open one series, which is slow with this many series."""
_CUT_SHORT = re.compile(r"\bEOF\b|end of (file|buffer)|truncat|short read|premature|corrupt", re.IGNORECASE)

_Reader = Callable[[Path, ExitStack], list[Image]]


def open_slide(path: Path | str, mpp: float | None = None) -> Slide:
    """Open a slide without reading more than a few of its pixels.

    `path` is a file, an OME-Zarr, or the folder of one DICOM series. `mpp`, in microns per pixel, overrides the file's
    own. Several scenes lie side by side, and of several focal planes the sharpest is read.
    """
    require_plausible_mpp(mpp)
    require_no_address(path)
    path = long_form(Path(path), room=0)
    try:
        with ExitStack() as open_files:
            slide = slide_from(images_in(path, open_files), path, mpp)
            slide.open_files.push(open_files.pop_all())
            return slide
    except MvhError:
        raise
    except Exception as error:
        raise _explained(error, path) from error


def images_in(path: Path, open_files: ExitStack) -> list[Image]:
    """Return all of a file's images, with those that are only photographs of the glass."""
    return (_open_folder if path.is_dir() else _open_file)(path, open_files)


def _explained(error: Exception, path: Path) -> MvhError:
    """Blame the file only for an error that shows damage, since a sound file also fails to open on a faulty system."""
    if isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError):
        return SlideError(f"cannot be opened ({error.strerror}). Check its name and permissions.", path)
    if isinstance(error, OSError) and error.errno:
        return SlideError(f"cannot be opened ({error.strerror}). Check its drive, and try again.", path)
    if isinstance(error, MemoryError | ImportError):
        return (UnexpectedError if isinstance(error, MemoryError) else SlideError)(str(explain(error)), path)
    detail = first_line(error).replace(str(path), path.name)
    if isinstance(error, TiffFileError | struct.error | EOFError) or _CUT_SHORT.search(detail.replace(path.name, "")):
        return damaged(detail, path)
    advice = "The cause may lie in this computer or in the file. Run 'napari-mvh doctor', and try its maker's viewer."
    return SlideError(f"cannot be opened ({type(error).__name__}: {detail}). {advice}", path)


def prefers_openslide() -> bool:
    """Tell whether the user has asked for OpenSlide, as a second opinion on a slide that looks garbled."""
    return os.environ.get("NAPARI_MVH_READER", "").casefold() == "openslide"


def _open_folder(folder: Path, open_files: ExitStack) -> list[Image]:
    if is_zarr(folder):
        from napari_mvh.slides.readers.zarr_source import open_zarr

        return open_zarr(folder)
    series = list(dicom_series_in(folder).values())
    if len(series) != 1:
        held = f"{len(series)} DICOM series" if series else "neither a DICOM series nor an OME-Zarr"
        raise SlideError(f"is not a slide: the folder holds {held}. Choose a file in it.", folder)
    return _open_file(series[0][0], open_files)


def _open_file(path: Path, open_files: ExitStack) -> list[Image]:
    with path.open("rb") as file:
        start = file.read(4)
    suffix = path.suffix.lower()
    if start and (folder := companion_folder(path)) is not None and not folder.is_dir():
        cause = f"is only a preview: it needs its folder '{folder.name}' beside it."
        raise SlideError(f"{cause} Copy the folder too, or export the slide as OME-TIFF.", path)
    if start and suffix in _ONLY_FASTSLIDE:
        return _first_to_open(_ONLY_FASTSLIDE[suffix], [open_with_fastslide], path, open_files)
    if is_dicom(path) and (dicom_series_id(path) or not start.startswith(_TIFF_STARTS)):
        return _first_to_open("DICOM", _dicom_readers(path), path, open_files)
    vendor = openslide.OpenSlide.detect_format(path)
    is_plain = vendor is None if prefers_openslide() else vendor in _PLAIN_TIFF_VENDORS
    if is_plain and start.startswith(_TIFF_STARTS):
        tiff = TiffPages(path, open_files)
        if vendor != "aperio" or not tiff.holds_ycbcr_jpeg2000:
            return tiff.images()
    if vendor is not None:
        readers = [open_with_openslide, *[open_with_fastslide] * (vendor in _ALSO_FASTSLIDE)]
        return _first_to_open(vendor.capitalize(), readers, path, open_files)
    if suffix == ".mrxs" and start:
        raise SlideError(f"needs Slidedat.ini in its folder '{path.stem}'. Copy the folder again.", path)
    if start.startswith(_PICTURE_STARTS):
        return [Image("", [PictureSource(path)])]
    if start and suffix in UNSUPPORTED_SLIDE_SUFFIXES:
        raise unsupported(f"in the format {suffix} ({UNSUPPORTED_SLIDE_SUFFIXES[suffix]})", path)
    cause = "its content is in no known format" if start else "it is empty"
    raise SlideError(f"is not a slide: {cause}. Choose a scanner's file, or a TIFF, PNG or JPEG.", path)


def _dicom_readers(path: Path) -> list[_Reader]:
    """Return the readers to try for a DICOM file, the faster one first."""
    if (series_id := dicom_series_id(path)) is None:
        cause = "is a DICOM file, but has no whole-slide image, and other kinds are not supported."
        raise SlideError(f"{cause} Choose a slide scanner's series.", path)
    in_folder = dicom_series_in(path.parent)
    files = in_folder.get(series_id, [path])
    levels = stated_levels(files) if len(files) > 1 else {}
    spacings = finest_spacings(levels.values())

    def with_wsidicom(_: Path, open_files: ExitStack) -> list[Image]:
        from napari_mvh.slides.readers.dicom_source import open_with_wsidicom

        # wsidicom tells levels apart by their sizes alone.
        alike = {file for file, level in levels.items() if level.spacing_mm > MIN_REDUCTION * spacings[level.size]}
        return open_with_wsidicom([file for file in files if file not in alike], open_files)

    with_openslide = partial(open_with_openslide, spacings=spacings)
    if holds_several_scans(spacings):  # OpenSlide would take the smaller scans for levels of the largest.
        return [with_wsidicom]
    is_crowded = len(in_folder) >= _SERIES_THAT_SLOW_OPENSLIDE and not prefers_openslide()
    return [with_wsidicom, with_openslide] if is_crowded else [with_openslide, with_wsidicom]


def _first_to_open(maker: str, readers: Sequence[_Reader], path: Path, open_files: ExitStack) -> list[Image]:
    """Try each reader in turn. A refusal alone proves no damage, as libraries also refuse rare kinds of sound file."""
    refusals = []
    for reader in readers:
        try:
            return reader(path, open_files)
        except (MvhError, MemoryError, PermissionError, ImportError):
            raise
        except Exception as error:
            refusals.append(error)
    details = [str(error).partition("\n")[0].replace(str(path), path.name)[:200] for error in refusals]
    if cut := [detail for detail in details if _CUT_SHORT.search(detail.replace(path.name, ""))]:
        raise damaged(cut[0], path) from refusals[-1]
    cause = f"is a kind of {maker} file that is not supported, or is incomplete ({details[-1]})."
    advice = "If its maker's viewer opens it, export it there as SVS or OME-TIFF."
    raise SlideError(f"{cause} {advice}", path) from refusals[-1]
