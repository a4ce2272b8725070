"""The files that one slide is made of."""

import os
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from napari_mvh.errors import SlideError
from napari_mvh.suffixes import SLIDE_SUFFIXES

DICOM_SUFFIXES = (".dcm", ".dicom")
_DICOM_MARK_AT = 128
_WHOLE_SLIDE_IMAGE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_SERIES_TAG = 0x0020000E
_ZARR_MARKS = ("zarr.json", ".zattrs")
_ADDRESS = re.compile(r"(?:^|[/\\])(?P<scheme>[a-z][a-z\d+]+):[/\\]+(?P<rest>.+)", re.IGNORECASE)


def require_no_address(path: Path | str) -> None:
    """Refuse a URL, and quote it as typed. A `Path` has lost one of its slashes, and may have gained a folder."""
    if (found := _ADDRESS.search(str(path))) and not os.path.exists(path):  # noqa: PTH110 (it never raises)
        slashes = "///" if found["scheme"].casefold() == "file" else "//"
        address = found["scheme"] + ":" + slashes + found["rest"].replace("\\", "/")
        raise SlideError("Addresses are not supported. Download the slide, or give its path on a drive.", address)


def files_of(path: Path) -> list[Path]:
    """Return all the files that hold the slide's pixels."""
    if is_zarr(path):
        return sorted(Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    if path.is_dir():
        return [file for files in dicom_series_in(path).values() for file in files]
    if could_be_dicom(path) and (series := dicom_series_id(path)):
        return dicom_series_in(path.parent).get(series, [path])
    if path.suffix.lower() in (".vms", ".vmu"):
        return [path, *sorted(file for file in path.parent.iterdir() if is_part_of_vms(file, path))]
    folder = companion_folder(path)
    return [path, *sorted(file for file in folder.rglob("*") if file.is_file())] if folder else [path]


def companion_folder(path: Path) -> Path | None:
    """Return the folder in which a MIRAX or Olympus slide keeps its pixels. The file itself is only a preview."""
    name = {".mrxs": path.stem, ".vsi": f"_{path.stem}_"}.get(path.suffix.lower())
    return None if name is None else path.parent / name


def is_part_of_vms(file: Path, index: Path) -> bool:
    ending = file.name.removeprefix(index.stem) if file.name.startswith(index.stem) else ""
    return re.fullmatch(r"(_map\d*|_macro|_z-?\d+|\(.*\))*\.(jpg|opt|ngr)", ending, re.IGNORECASE) is not None


def is_zarr(path: Path) -> bool:
    return path.is_dir() and (path.suffix.lower() == ".zarr" or any((path / name).is_file() for name in _ZARR_MARKS))


def could_be_dicom(path: Path) -> bool:
    """Tell whether a file is named like a DICOM file. Archives store those without a suffix, or under a UID."""
    suffix = path.suffix.lower()
    is_free = not suffix or suffix[1:].isdigit()
    return (suffix in DICOM_SUFFIXES or (is_free and suffix not in SLIDE_SUFFIXES)) and not path.name.startswith(".")


def is_dicom(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(_DICOM_MARK_AT + 4)[_DICOM_MARK_AT:] == b"DICM"
    return False


def dicom_series_id(file: Path) -> str | None:
    """Return the series UID of a DICOM whole-slide image, or None for any other file."""
    if not (file.is_file() and is_dicom(file)):
        return None
    from pydicom.filereader import read_partial

    # A damaged header can raise nearly anything, and a non-standard one gives warnings.
    with suppress(Exception), warnings.catch_warnings(action="ignore"), file.open("rb") as stream:
        header = read_partial(stream, lambda tag, _vr, _length: bool(tag > _SERIES_TAG))
        return str(header.SeriesInstanceUID) if header.SOPClassUID == _WHOLE_SLIDE_IMAGE else None
    return None


def dicom_series(files: Iterable[Path]) -> dict[str, list[Path]]:
    """Group files by series. A .dcm file without a series is a group by itself, so that its error is reported."""
    series: dict[str, list[Path]] = {}
    for file in filter(could_be_dicom, files):
        if key := dicom_series_id(file) or (file.suffix.lower() in DICOM_SUFFIXES and not file.is_dir() and str(file)):
            series.setdefault(key, []).append(file)
    return series


def dicom_series_in(folder: Path) -> dict[str, list[Path]]:
    """Group a folder's files by series. The result is cached until the folder changes, as every slide asks for it."""
    return _series_of(folder.absolute(), folder.stat().st_mtime_ns, tuple(sorted(os.listdir(folder))))  # noqa: PTH208


@lru_cache(maxsize=8)
def _series_of(folder: Path, _modified: int, names: tuple[str, ...]) -> dict[str, list[Path]]:
    return dicom_series(folder / name for name in names)
