"""Finding the slides among the files and folders that a user names, and giving each a distinct output name."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from napari_mvh.cohorts.names import base_name, first_few
from napari_mvh.errors import SettingsError
from napari_mvh.features.feature_files import find_feature_files, read_file_summary
from napari_mvh.paths import portable_name, within_reach
from napari_mvh.slides.files.discovery import search
from napari_mvh.slides.files.members import dicom_series, is_zarr
from napari_mvh.suffixes import FEATURE_SUFFIXES, SLIDE_SUFFIXES, UNSUPPORTED_SLIDE_SUFFIXES
from napari_mvh.workflows.inputs.list_files import is_list_file, read_list

_LISTED = 100

Ownership = Callable[[str, Path], bool | None]
"""Tells whether an earlier run's output of some name belongs to a slide. It returns None if the name is free."""


class GivenSlide(NamedTuple):
    """A slide, and what the way in which it was given says about its pixel size."""

    path: Path
    listed_mpp: float | None = None
    """The pixel size that a list gives it."""
    is_named_alone: bool = False
    """Whether the user named just this slide, and not a folder or a list."""


def gather(inputs: Iterable[Path], out: Path | None = None, *, notes: list[str] | None = None) -> dict[str, Path]:
    """Return the paths of the slides that `gather_slides` finds."""
    return {name: slide.path for name, slide in gather_slides(inputs, out, notes=notes).items()}


def gather_slides(
    inputs: Iterable[Path],
    out: Path | None = None,
    *,
    features_too: bool = False,
    owns: Ownership = lambda *_: None,
    notes: list[str] | None = None,
) -> dict[str, GivenSlide]:
    """Return the slides by name. Names mirror subfolders, and clashing ones keep their suffix and then their parents.

    Files that look like slides but are skipped are reported in `notes`.
    """
    notes = [] if notes is None else notes
    inputs = list(inputs)
    sizes: dict[Path, float | None] = {}
    for path in inputs:
        for entry, mpp in read_list(path, notes) if is_list_file(path) else [(path, None)]:
            absolute = within_reach(Path(os.path.abspath(entry)))  # noqa: PTH100 (resolving would rename a link)
            if mpp is not None and sizes.get(absolute) not in (None, mpp):
                raise SettingsError(f"gives {entry.name} two pixel sizes. Keep one.", path)
            sizes[absolute] = mpp or sizes.get(absolute)
    given = list(sizes)
    repeats = {file for first, *others in dicom_series(given).values() for file in others if file != first}
    depths: dict[Path, int] = {}
    for path in given:
        if path.is_dir():
            found = _in_folder(path, out, notes, features_too=features_too)
            depths |= {slide: max(1, len(slide.relative_to(path).parts)) for slide in found}
        elif path not in repeats:
            depths[path] = 1
    is_alone = len(inputs) == 1 and not is_list_file(inputs[0]) and list(depths) == given
    return {
        name: GivenSlide(path, next(filter(None, map(sizes.get, (path, *path.parents))), None), is_alone)
        for name, path in _distinct_names(depths, cache(owns)).items()
    }


def _in_folder(folder: Path, out: Path | None, notes: list[str], *, features_too: bool) -> list[Path]:
    try:
        found = search(folder)
        features = find_feature_files(folder) if features_too and not is_zarr(folder) else []
    except OSError as error:
        raise SettingsError(f"cannot be listed ({error.strerror}).", error.filename or folder) from error
    names = {base_name(slide.name) for slide in found.slides}
    if twins := [file for file in features if base_name(file.name) in names and read_file_summary(file)]:
        found.skipped["features that 'embed' made of the slides here"] = twins
    holds_out = out is not None and out.resolve() != folder.resolve() and out.resolve().is_relative_to(folder.resolve())

    def inputs_among(files: Iterable[Path]) -> list[Path]:
        return [file for file in files if not (out and holds_out and file.resolve().is_relative_to(out.resolve()))]

    for kind, files in found.skipped.items():
        if skipped := [file.relative_to(folder).as_posix() for file in inputs_among(files)]:
            notes.append(f"Skipped in {folder.name}, as {kind} ({len(skipped)}): {first_few(skipped, _LISTED)}.")
    if not (slides := inputs_among([*found.slides, *sorted(set(features) - set(twins))])):
        advice = " ".join([*notes, "Choose a folder with files such as .svs, .ndpi or .tif."])
        raise SettingsError(f"holds no slides. {advice}", folder)
    return slides


def _distinct_names(depths: dict[Path, int], owns: Ownership) -> dict[str, Path]:
    def name(path: Path, attempt: int) -> str:
        relative = Path(*path.parts[1:][-depths[path] - max(0, attempt - 1) :])
        has_suffix = path.suffix.lower() in (*SLIDE_SUFFIXES, *UNSUPPORTED_SLIDE_SUFFIXES, *FEATURE_SUFFIXES)
        bare = relative.with_suffix("") if attempt == 0 and has_suffix and path.stem.strip(".") else relative
        plain = bare.as_posix()
        # Outside Windows, releases up to 0.2 could use any name, and their results stay where they are.
        return plain if sys.platform != "win32" and owns(plain, path) else portable_name(plain)

    attempts = dict.fromkeys(depths, 0)
    for _ in range(max((len(path.parts) for path in depths), default=0) + 1):
        names = {path: name(path, attempt) for path, attempt in attempts.items()}
        # Windows and macOS treat names that differ only in case as the same.
        counts = Counter(text.casefold() for text in names.values())
        # A slide keeps the name that it had in an earlier run, and never gets one that another slide had.
        owners = Counter(text.casefold() for path, text in names.items() if owns(text, path))
        clashing = [
            path
            for path, text in names.items()
            if owns(text, path) is False
            or (counts[text.casefold()] > 1 and not (owns(text, path) and owners[text.casefold()] == 1))
        ]
        if not clashing:
            return {text: path for path, text in names.items()}
        for path in clashing:
            attempts[path] += 1
    raise SettingsError("has the same name as another slide, whatever the letter case. Rename one.", clashing[0])
