"""From the files and folders that a user names to slides with distinct output names."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from napari_mvh.errors import SettingsError
from napari_mvh.features.feature_files import find_feature_files
from napari_mvh.slides.discovery import find_slides
from napari_mvh.slides.opening import dicom_series
from napari_mvh.suffixes import FEATURE_SUFFIXES, SLIDE_SUFFIXES
from napari_mvh.workflows.batch.list_files import is_list_file, read_list

Ownership = Callable[[str, Path], bool | None]
"""Whether what an earlier run wrote under a name is of a slide; None if the name is free."""


def gather(
    inputs: Iterable[Path], out: Path | None = None, *, features_too: bool = False, owns: Ownership = lambda *_: None
) -> dict[str, Path]:
    """Slides by name. Names mirror subfolders; where they clash they keep the suffix, then parent folders."""
    inputs = [entry for path in inputs for entry in (read_list(path) if is_list_file(path) else [path])]
    given = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (resolving would rename a linked slide)
    loose_dicom = [path for path in given if path.suffix.lower() == ".dcm" and not path.is_dir()]
    repeats = set(loose_dicom) - set(dicom_series(loose_dicom))
    depths: dict[Path, int] = {}
    for path in given:
        if not path.is_dir():
            depths |= {} if path in repeats else {path: 1}
            continue
        try:
            found = find_slides(path) + (find_feature_files(path) if features_too else [])
        except OSError as error:
            raise SettingsError(f"cannot be listed ({error.strerror}).", error.filename or path) from error
        if out is not None and out.resolve() != path.resolve() and out.resolve().is_relative_to(path.resolve()):
            found = [slide for slide in found if not slide.resolve().is_relative_to(out.resolve())]
        if not found:
            raise SettingsError("holds no slides. Choose a folder with files such as .svs, .ndpi or .tif.", path)
        depths |= {slide: max(1, len(slide.relative_to(path).parts)) for slide in found}
    return _distinct_names(depths, cache(owns))


def _distinct_names(depths: dict[Path, int], owns: Ownership) -> dict[str, Path]:
    def name(path: Path, attempt: int) -> str:
        relative = Path(*path.parts[1:][-depths[path] - max(0, attempt - 1) :])
        has_suffix = path.suffix.lower() in (*SLIDE_SUFFIXES, *FEATURE_SUFFIXES)
        bare = relative.with_suffix("") if attempt == 0 and has_suffix and path.stem.strip(".") else relative
        return bare.as_posix()

    attempts = dict.fromkeys(depths, 0)
    for _ in range(max((len(path.parts) for path in depths), default=0) + 1):
        names = {path: name(path, attempt) for path, attempt in attempts.items()}
        # Windows and macOS take names that differ only in case for the same.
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
