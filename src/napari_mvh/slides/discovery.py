"""Finding the slides in a folder, and telling one slide's content from another's."""

import hashlib
from pathlib import Path

from napari_mvh.slides.opening import dicom_series

SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".qptiff", ".ndpi", ".scn", ".bif", ".mrxs", ".vms", ".vmu", ".svslide"),
    *(".czi", ".dcm", ".png", ".jpg", ".jpeg"),
)
_SAMPLED_BYTES = 1 << 18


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


def _files_of(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.suffix.lower() == ".dcm")
    if path.suffix.lower() == ".mrxs":
        return [path, *sorted(file for file in path.with_suffix("").iterdir() if file.is_file())]
    return [path]
