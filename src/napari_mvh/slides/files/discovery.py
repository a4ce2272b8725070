"""Finding the slides in a folder, and saying what looks like one but is passed over."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_mvh.slides.files.members import DICOM_SUFFIXES, companion_folder, dicom_series_in, is_part_of_vms, is_zarr
from napari_mvh.suffixes import FEATURE_SUFFIXES, PICTURE_SUFFIXES, SLIDE_SUFFIXES, UNSUPPORTED_SLIDE_SUFFIXES

_OUR_OWN_FOLDERS_HOLD = ("analysis.npz", "crops.csv")
_PLAIN_SUFFIXES = (*PICTURE_SUFFIXES, ".tif", ".tiff")
_PREVIEW = r"(thumb(nail)?|label|macro|preview|overview|mask|heatmap|contour|stitch(e)?|visuali[sz]ation)s?"
_NAMED_AS_A_PREVIEW = re.compile(rf"(?P<slide>.*?)[\W_]*(?<![a-z])(tissue_?)?{_PREVIEW}")
_PACKED_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tgz")
_UNFINISHED_SUFFIXES = (".part", ".partial", ".filepart", ".crdownload", ".download", ".gz")

_BESIDE_ITS_CONVERSION = "files in a format that is not supported, each beside a slide of its name"
_OF_ANOTHER = "thumbnails, labels or masks"
_PACKED = "packed or unfinished files"
_WITHOUT_ITS_FILE = "the folders of MIRAX or Olympus slides, without the .mrxs or .vsi file beside them"


@dataclass
class Found:
    slides: list[Path] = field(default_factory=list)
    """Also those of formats that are not supported, which opening them says."""
    skipped: dict[str, list[Path]] = field(default_factory=dict)
    """By what they are."""


def search(folder: Path) -> Found:
    """All under `folder`. A folder that holds one DICOM series and no other slide stands for that series."""
    found = Found()
    features: list[Path] = []
    _search(folder, found, features)
    previews = set(_previews(found.slides, features, folder))
    if previews:
        found.skipped[_OF_ANOTHER] = [slide for slide in found.slides if slide in previews]
    return Found([slide for slide in found.slides if slide not in previews], found.skipped)


def find_slides(folder: Path) -> list[Path]:
    return search(folder).slides


def is_one_slide(folder: Path) -> bool:
    """Whether the folder is a slide itself, and not a collection."""
    with suppress(OSError):
        return is_zarr(folder) or (len(dicom_series_in(folder)) == 1 and find_slides(folder) == [folder])
    return False


def _search(folder: Path, found: Found, features: list[Path]) -> None:
    if is_zarr(folder):
        found.slides.append(folder)
        return
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    folders = [entry for entry in entries if entry.is_dir()]
    files = sorted(set(entries) - set(folders))
    features += [file for file in files if file.suffix.lower() in FEATURE_SUFFIXES]
    slides = _slides_among(files, found)
    series = [folder / members[0].name for members in dicom_series_in(folder).values()]
    found.slides += [*slides, *([folder] if len(series) == 1 and not slides else series)]
    companions = set(map(companion_folder, slides))
    for entry in folders:
        leads_back = entry.is_symlink() and folder.resolve().is_relative_to(entry.resolve())
        if entry in companions or leads_back or any((entry / name).exists() for name in _OUR_OWN_FOLDERS_HOLD):
            continue
        if (entry / "Slidedat.ini").exists() or any(entry.glob("stack*/*.ets")):
            found.skipped.setdefault(_WITHOUT_ITS_FILE, []).append(entry)
        else:
            _search(entry, found, features)


def _slides_among(files: list[Path], found: Found) -> list[Path]:
    """The files that are slides by themselves. Others that look like slides go into `found`."""
    readable = [file for file in files if file.suffix.lower() in SLIDE_SUFFIXES]
    indexes = [file for file in readable if file.suffix.lower() in (".vms", ".vmu")]
    names = {_name(file) for file in readable if file.suffix.lower() not in PICTURE_SUFFIXES}
    slides = [
        file
        for file in readable
        if file.suffix.lower() not in DICOM_SUFFIXES and not any(is_part_of_vms(file, index) for index in indexes)
    ]
    for file in files:
        suffix = file.suffix.lower()
        holds_a_slide = Path(file.stem).suffix.lower() in (*SLIDE_SUFFIXES, *UNSUPPORTED_SLIDE_SUFFIXES, ".tar")
        if suffix in UNSUPPORTED_SLIDE_SUFFIXES:
            (found.skipped.setdefault(_BESIDE_ITS_CONVERSION, []) if _name(file) in names else slides).append(file)
        elif suffix in _PACKED_SUFFIXES or (suffix in _UNFINISHED_SUFFIXES and holds_a_slide):
            found.skipped.setdefault(_PACKED, []).append(file)
    return sorted(slides)


def _name(file: Path) -> str:
    return file.stem.casefold().removesuffix(".ome")


def _previews(slides: list[Path], features: list[Path], root: Path) -> Iterator[Path]:
    """The pictures that are named after a slide or its features, or as a preview, or that lie in a folder of such."""
    originals = [file for file in (*slides, *features) if file.suffix.lower() not in PICTURE_SUFFIXES]
    names = {name for file in originals for name in (_name(file), file.name.casefold())}
    beside = {(file.parent, name) for file in originals for name in (_name(file), file.name.casefold())}
    feature_names = set(map(_name, features))
    for file in (file for file in slides if originals and file.suffix.lower() in _PLAIN_SUFFIXES):
        name = _name(file)
        named = _NAMED_AS_A_PREVIEW.fullmatch(name)
        is_picture = file.suffix.lower() in PICTURE_SUFFIXES
        in_folder = any(_NAMED_AS_A_PREVIEW.fullmatch(part.casefold()) for part in file.relative_to(root).parts[:-1])
        is_of_a_slide = named is not None and named["slide"] in names
        if is_of_a_slide or (
            is_picture and (named or in_folder or (file.parent, name) in beside or name in feature_names)
        ):
            yield file
