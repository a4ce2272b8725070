"""Finding the slides in a folder, and listing the files that look like slides but are skipped."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_mvh.slides.files.members import DICOM_SUFFIXES, companion_folder, dicom_series_in, is_part_of_vms, is_zarr
from napari_mvh.suffixes import FEATURE_SUFFIXES, PICTURE_SUFFIXES, SLIDE_SUFFIXES, UNSUPPORTED_SLIDE_SUFFIXES

_OUTPUT_FOLDER_MARKERS = ("analysis.npz", "crops.csv")
_PLAIN_SUFFIXES = (*PICTURE_SUFFIXES, ".tif", ".tiff")
_PREVIEW = r"(thumb(nail)?|label|macro|preview|overview|mask|heatmap|contour|stitch(e)?|visuali[sz]ation)s?"
_NAMED_AS_A_PREVIEW = re.compile(rf"(?P<slide>.*?)[\W_]*(?<![a-z])(tissue_?)?{_PREVIEW}")
_PACKED_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tgz")
_UNFINISHED_SUFFIXES = (
    *(".part", ".partial", ".filepart", ".crdownload", ".download", ".opdownload", ".tmp", ".temp", ".lnk"),
    *(".gz", ".bz2", ".xz", ".zst"),
)

_CONVERTED = "files in a format that is not supported, each beside a slide of its name"
_PREVIEWS = "thumbnails, labels or masks"
_PACKED = "packed or unfinished files"
_ORPHANED_FOLDERS = "the folders of MIRAX or Olympus slides, without the .mrxs or .vsi file beside them"


@dataclass
class Found:
    slides: list[Path] = field(default_factory=list)
    """It includes slides in unsupported formats, so that opening them reports the reason."""
    skipped: dict[str, list[Path]] = field(default_factory=dict)
    """The skipped files, by the reason for skipping them."""


def search(folder: Path) -> Found:
    """Search `folder` and its subfolders. A folder with one DICOM series and no other slide is listed as that slide."""
    found = Found()
    features: list[Path] = []
    _search(folder, found, features)
    previews = set(_previews(found.slides, features, folder))
    if previews:
        found.skipped[_PREVIEWS] = [slide for slide in found.slides if slide in previews]
    return Found([slide for slide in found.slides if slide not in previews], found.skipped)


def find_slides(folder: Path) -> list[Path]:
    return search(folder).slides


def is_one_slide(folder: Path) -> bool:
    """Tell whether the folder is one slide, and not a collection of slides."""
    with suppress(OSError):
        return is_zarr(folder) or (len(dicom_series_in(folder)) == 1 and find_slides(folder) == [folder])
    return False


def unlisted_beside(slides: Iterable[Path]) -> list[Path]:
    """Return what else in the folders of `slides` may be a slide, such as a file that is still being copied."""
    known = {(slide.parent, _bare_name(slide)) for slide in slides}
    others: list[Path] = []
    for folder in sorted({folder for folder, _ in known}):
        with suppress(OSError):
            entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
            found = Found()
            own = _slides_among([entry for entry in entries if entry.is_file()], found)
            previews = set(_previews(own, [], folder))
            companions = set(map(companion_folder, own))
            others += [*(file for file in own if file not in previews), *found.skipped.get(_PACKED, ())]
            others += [entry for entry in entries if entry not in companions and _holds_slide_data(entry)]
    return [path for path in others if (path.parent, _bare_name(path)) not in known]


def _bare_name(path: Path) -> str:
    """Remove suffixes such as ".ome.tif" and ".svs.part", but not the ".2" of a name such as "H23.2"."""
    while path.suffix[1:2].isalpha() or path.suffix == ".7z":
        path = path.with_suffix("")
    return path.name.casefold()


def _holds_slide_data(folder: Path) -> bool:
    return folder.is_dir() and ((folder / "Slidedat.ini").exists() or any(folder.glob("stack*/*.ets")))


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
        if entry in companions or leads_back or any((entry / name).exists() for name in _OUTPUT_FOLDER_MARKERS):
            continue
        if _holds_slide_data(entry):
            found.skipped.setdefault(_ORPHANED_FOLDERS, []).append(entry)
        else:
            _search(entry, found, features)


def _slides_among(files: list[Path], found: Found) -> list[Path]:
    """Return the files that are slides by themselves. Add others that look like slides to `found.skipped`."""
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
            (found.skipped.setdefault(_CONVERTED, []) if _name(file) in names else slides).append(file)
        elif suffix in _PACKED_SUFFIXES or (suffix in _UNFINISHED_SUFFIXES and holds_a_slide):
            found.skipped.setdefault(_PACKED, []).append(file)
    return sorted(slides)


def _name(file: Path) -> str:
    return file.stem.casefold().removesuffix(".ome")


def _previews(slides: list[Path], features: list[Path], root: Path) -> Iterator[Path]:
    """Yield the pictures that only preview a slide, judging by their names and the names of their folders."""
    originals = [file for file in (*slides, *features) if file.suffix.lower() not in PICTURE_SUFFIXES]
    names = {name for file in originals for name in (_name(file), file.name.casefold())}
    beside = {(file.parent, name) for file in originals for name in (_name(file), file.name.casefold())}
    feature_names = set(map(_name, features))
    for file in (file for file in slides if originals and file.suffix.lower() in _PLAIN_SUFFIXES):
        name = _name(file)
        named = _NAMED_AS_A_PREVIEW.fullmatch(name)
        is_picture = file.suffix.lower() in PICTURE_SUFFIXES
        in_folder = any(_NAMED_AS_A_PREVIEW.fullmatch(part.casefold()) for part in file.relative_to(root).parts[:-1])
        is_a_twin = (file.parent, name) in beside or name in feature_names
        if (named and named["slide"] in names) or (is_picture and (named or in_folder or is_a_twin)):
            yield file
