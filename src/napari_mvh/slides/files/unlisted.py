"""Finding the files that lie beside known slides and may be slides too, such as one that is still being copied."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from napari_mvh.slides.files.discovery import Found, _previews, _slides_among


def unlisted_beside(slides: Iterable[Path]) -> list[Path]:
    """Return the possible slides in the folders of `slides`, except those that are named like one of them."""
    known = {(slide.parent, _bare_name(slide)) for slide in slides}
    found = []
    for folder in sorted({folder for folder, _ in known}):
        with suppress(OSError):
            found += [file for file in possible_slides_in(folder) if (folder, _bare_name(file)) not in known]
    return found


def _bare_name(path: Path) -> str:
    """Remove suffixes such as ".ome.tif" and ".svs.part", but not the ".2" of a name such as "H23.2"."""
    while path.suffix[1:2].isalpha() or path.suffix == ".7z":
        path = path.with_suffix("")
    return path.name.casefold()


def possible_slides_in(folder: Path) -> list[Path]:
    """Return the slides that lie directly in a folder, and the packed or unfinished files that may hold one."""
    found = Found()
    files = sorted(file for file in folder.iterdir() if file.is_file() and not file.name.startswith("."))
    slides = _slides_among(files, found)
    previews = set(_previews(slides, [], folder))
    return [file for file in slides if file not in previews] + [
        file for kind in found.skipped.values() for file in kind
    ]
