"""Exporting many slides' ROIs for QuPath at once, and reading back the edited files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_mvh.cohorts.names import first_few
from napari_mvh.errors import MvhError
from napari_mvh.files import keep_a_copy
from napari_mvh.progress import Progress, Steps
from napari_mvh.regions.formats.geojson import read_geojson, write_geojson
from napari_mvh.regions.returning import Returned, take_back
from napari_mvh.regions.roi import ANNOTATION, Roi
from napari_mvh.text import counted
from napari_mvh.workflows.convert import read_for_slide
from napari_mvh.workflows.worklist.entry import Entry, Stored, load, outlines_of

_SUFFIX = ".geojson"


@dataclass
class Returns:
    by_slide: dict[str, Returned] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def export_rois(
    entries: Sequence[Entry], on_screen: Mapping[str, Stored], folder: Path, *, from_scanned_area: bool
) -> Steps[str]:
    """Write a GeoJSON file named after each slide, preferring the results `on_screen`. Return a message."""
    left_out = []
    set_aside = []
    for done, entry in enumerate(entries):
        yield Progress("Exporting", done, len(entries))
        # A slide with no result gets no file, because an empty one would look like a slide without findings.
        if (result := outlines_of(entry, on_screen)) is None:
            left_out.append(entry.name)
            continue
        _, rois, (pixel_um, origin) = result
        path = folder / f"{entry.name}{_SUFFIX}"
        if path.exists() and _has_edits(path):
            set_aside.append(keep_a_copy(path).name)
        write_geojson(path, rois, pixel_um, origin if from_scanned_area else (0, 0))
    parts = [f"Saved {counted(len(entries) - len(left_out), 'file')} in {folder}."]
    parts += [f"These slides have no result, and were left out: {first_few(left_out)}."] if left_out else []
    parts += [f"Existing files had edits of their own, and are kept as {first_few(set_aside)}."] if set_aside else []
    return " ".join(parts)


def _has_edits(path: Path) -> bool:
    try:
        return not all(roi.is_as_exported for roi in read_geojson(path))
    except MvhError:
        return True


def read_returns(
    entries: Sequence[Entry], on_screen: Mapping[str, Stored], folder: Path, *, from_scanned_area: bool
) -> Steps[Returns]:
    """Work out what the files in a folder would change in each slide's review, without changing anything."""
    returns = Returns()
    files, unmatched = _files_by_slide(entries, folder)
    for done, entry in enumerate(entries):
        yield Progress("Reading annotations", done, len(entries))
        found = files.get(entry.name, [])
        try:
            if len(found) > 1:
                raise MvhError(f"has several files: {first_few(file.name for file in found)}. Keep one.", entry.name)
            if found:
                stored = on_screen.get(entry.name) or load(entry)
                returns.by_slide[entry.name] = _returned(entry, stored, found[0], from_scanned_area)
        except MvhError as error:
            returns.notes.append(str(error))
    if unmatched:
        returns.notes.append(f"These files match no slide, or more than one: {first_few(unmatched)}.")
    return returns


def _returned(entry: Entry, stored: Stored, file: Path, from_scanned_area: bool) -> Returned:
    analysis, review, _ = stored
    if analysis is None or analysis.layout is None:
        raise MvhError(f"has no result. Open it, and import {file.name} there.", entry.name)
    origin = analysis.layout.bounds_origin if from_scanned_area else (0, 0)
    theirs: list[Roi] = [roi for roi in read_for_slide(file, origin, entry.slide) if roi.object_type == ANNOTATION]
    return take_back(review.rois(analysis), theirs, review.replaced)


def _files_by_slide(entries: Sequence[Entry], folder: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """Match files to slides, and list the rest. QuPath drops the subfolder from a name, and may keep its suffix."""
    owners: dict[str, set[str]] = {}
    for entry in entries:
        for name in (entry.name, entry.name.rpartition("/")[2], entry.slide.name):
            owners.setdefault(name.casefold(), set()).add(entry.name)
    files: dict[str, list[Path]] = {}
    unmatched = []
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() == _SUFFIX and not file.name.startswith("."):
            whole = file.relative_to(folder).with_suffix("").as_posix()
            names = owners.get(whole.casefold()) or owners.get(file.stem.casefold(), set())
            if len(names) == 1:
                files.setdefault(next(iter(names)), []).append(file)
            else:
                unmatched.append(file.relative_to(folder).as_posix())
    return files, unmatched
