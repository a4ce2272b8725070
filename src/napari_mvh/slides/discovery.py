"""Finding the slides in a folder, and telling one slide's content from another's."""

import hashlib
from contextlib import suppress
from pathlib import Path

from napari_mvh.errors import SlideError
from napari_mvh.slides.opening import dicom_series, dicom_series_id

SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".qptiff", ".ndpi", ".scn", ".bif", ".mrxs", ".vms", ".vmu", ".svslide"),
    *(".czi", ".dcm", ".png", ".jpg", ".jpeg"),
)
_SAMPLED_BYTES = 1 << 18
_KEY_SAMPLES, _KEY_SAMPLE_BYTES = 32, 1 << 16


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
    """Changes when the slide's content does, without reading gigabytes. Renaming the slide keeps it."""
    digest = hashlib.sha256()
    for member in _files_of(path):
        status = member.stat()
        digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
        with member.open("rb") as file:
            for offset in (0, status.st_size // 2, max(0, status.st_size - _SAMPLED_BYTES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLED_BYTES))
    return digest.hexdigest()[:32]


def content_key(path: Path) -> str:
    """Tells slides apart as `fingerprint` does, but stays the same for a copy, and for each file of a DICOM series."""
    digest = hashlib.sha256()
    try:
        members = _files_of(path)
        if members[0].suffix.lower() == ".dcm" and (series := dicom_series_id(members[0])):
            return hashlib.sha256(series.encode()).hexdigest()[:32]
        for member in members:
            size = member.stat().st_size
            digest.update(str(size).encode())
            with member.open("rb") as file:
                for step in range(_KEY_SAMPLES + 1):
                    file.seek(max(0, size - _KEY_SAMPLE_BYTES) * step // _KEY_SAMPLES)
                    digest.update(file.read(_KEY_SAMPLE_BYTES))
    except (OSError, IndexError) as error:
        raise SlideError(f"cannot be opened ({error}). Check its name and permissions.", path) from error
    return digest.hexdigest()[:32]


def _files_of(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.suffix.lower() == ".dcm")
    if path.suffix.lower() == ".mrxs":
        return [path, *sorted(file for file in path.with_suffix("").iterdir() if file.is_file())]
    return [path]
