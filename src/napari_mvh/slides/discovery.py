"""Finding the slides in a folder, and telling one slide's content from another's."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_mvh.errors import SlideError
from napari_mvh.files import digest_of
from napari_mvh.slides.opening import dicom_series, dicom_series_id
from napari_mvh.suffixes import SLIDE_SUFFIXES

_KEY_SAMPLES = 32
_FINGERPRINT_SAMPLES = 8
_SAMPLE_BYTES = 1 << 16


def find_slides(folder: Path) -> list[Path]:
    """Every slide under `folder`. A folder that holds one DICOM series and no other slide stands for that series."""
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    files = [entry for entry in entries if entry.suffix.lower() in SLIDE_SUFFIXES and not entry.is_dir()]
    series = dicom_series([file for file in files if file.suffix.lower() == ".dcm"])
    slides = [file for file in files if file.suffix.lower() != ".dcm"]
    slides += [folder] if len(series) == 1 and not slides else series
    companions = {file.with_suffix("") for file in files if file.suffix.lower() == ".mrxs"}
    for entry in entries:
        leads_back = entry.is_symlink() and folder.resolve().is_relative_to(entry.resolve())
        if entry.is_dir() and entry not in companions and not leads_back:
            slides += find_slides(entry)
    return slides


def is_dicom_folder(folder: Path) -> bool:
    """Whether the folder is one slide, and not a collection."""
    with suppress(OSError):
        return any(file.suffix.lower() == ".dcm" for file in folder.iterdir()) and find_slides(folder) == [folder]
    return False


def fingerprint(path: Path) -> str:
    """A digest that changes when the slide's content does, made without reading gigabytes. Renaming keeps it."""
    with _reading(path):
        members = _files_of(path)
        modified = [member.stat().st_mtime_ns for member in members]
        return digest_of(modified, _digest_of_samples(members, _FINGERPRINT_SAMPLES))


def content_key(path: Path) -> str:
    """A digest of the slide that, unlike `fingerprint`, is the same for a copy and for each file of a DICOM series."""
    with _reading(path):
        members = _files_of(path)
        series = dicom_series_id(members[0]) if members[0].suffix.lower() == ".dcm" else None
        if series:
            return hashlib.sha256(series.encode()).hexdigest()[:32]
        return _digest_of_samples(members, _KEY_SAMPLES)


def size_on_disk(path: Path) -> int:
    """The size of all of the slide's files, or 0 if they cannot be read."""
    with suppress(OSError):
        return sum(member.stat().st_size for member in _files_of(path))
    return 0


def _digest_of_samples(members: list[Path], steps: int) -> str:
    digest = hashlib.sha256()
    for member in members:
        size = member.stat().st_size
        digest.update(str(size).encode())
        with member.open("rb") as file:
            for step in range(steps + 1):
                file.seek(max(0, size - _SAMPLE_BYTES) * step // steps)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, IndexError) as error:
        cause = getattr(error, "strerror", "it is empty")
        raise SlideError(f"cannot be opened ({cause}). Check its name and permissions.", path) from error


def _files_of(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.suffix.lower() == ".dcm")
    if path.suffix.lower() == ".mrxs" and path.with_suffix("").is_dir():
        return [path, *sorted(file for file in path.with_suffix("").iterdir() if file.is_file())]
    return [path]
