"""Many slides' ROIs to QuPath at once, and back."""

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
from napari_mvh.workflows.worklist.entry import Entry, Stored, load, placed_result

_SUFFIX = ".geojson"


@dataclass
class Returns:
    by_slide: dict[str, Returned] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def export_rois(
    entries: Sequence[Entry], at_hand: Mapping[str, Stored], folder: Path, *, from_scanned_area: bool
) -> Steps[str]:
    """Write a file for each slide, under its name. `at_hand` stands in for what is stored. Returns a message."""
    left_out = []
    set_aside = []
    for done, entry in enumerate(entries):
        yield Progress("Exporting", done, len(entries))
        # An empty file would pass for a slide without findings.
        if (result := placed_result(entry, at_hand)) is None:
            left_out.append(entry.name)
            continue
        analysis, layout, review = result
        path = folder / f"{entry.name}{_SUFFIX}"
        if path.exists() and _has_edits(path):
            set_aside.append(keep_a_copy(path).name)
        origin = layout.bounds_origin if from_scanned_area else (0, 0)
        write_geojson(path, review.rois(analysis), layout.pixel_um, origin)
    parts = [f"Saved {counted(len(entries) - len(left_out), 'file')} in {folder}."]
    parts += [f"Left out, for want of a result: {first_few(left_out)}."] if left_out else []
    parts += [f"Files with other edits were in the way, and are kept as {first_few(set_aside)}."] if set_aside else []
    return " ".join(parts)


def _has_edits(path: Path) -> bool:
    try:
        return not all(roi.is_as_exported for roi in read_geojson(path))
    except MvhError:
        return True


def read_returns(
    entries: Sequence[Entry], at_hand: Mapping[str, Stored], folder: Path, *, from_scanned_area: bool
) -> Steps[Returns]:
    """What the files in a folder would change in each slide's review. Nothing is changed yet."""
    returns = Returns()
    files, strangers = _files_by_slide(entries, folder)
    for done, entry in enumerate(entries):
        yield Progress("Reading annotations", done, len(entries))
        found = files.get(entry.name, [])
        try:
            if len(found) > 1:
                raise MvhError(f"has several files: {first_few(file.name for file in found)}. Leave one.", entry.name)
            if found:
                stored = at_hand.get(entry.name) or load(entry)
                returns.by_slide[entry.name] = _returned(entry, stored, found[0], from_scanned_area)
        except MvhError as error:
            returns.notes.append(str(error))
    if strangers:
        returns.notes.append(f"These files are named after no single slide here: {first_few(strangers)}.")
    return returns


def _returned(entry: Entry, stored: Stored, file: Path, from_scanned_area: bool) -> Returned:
    analysis, review, _ = stored
    if analysis is None or analysis.layout is None:
        raise MvhError(f"has no result. Open it, and import {file.name} there.", entry.name)
    origin = analysis.layout.bounds_origin if from_scanned_area else (0, 0)
    theirs: list[Roi] = [roi for roi in read_for_slide(file, origin, entry.slide) if roi.object_type == ANNOTATION]
    return take_back(review.rois(analysis), theirs, review.replaced)


def _files_by_slide(entries: Sequence[Entry], folder: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """QuPath suggests the slide's name with or without its suffix, and knows nothing of subfolders."""
    owners: dict[str, set[str]] = {}
    for entry in entries:
        for name in (entry.name, entry.name.rpartition("/")[2], entry.slide.name):
            owners.setdefault(name.casefold(), set()).add(entry.name)
    files: dict[str, list[Path]] = {}
    strangers = []
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() == _SUFFIX and not file.name.startswith("."):
            whole = file.relative_to(folder).with_suffix("").as_posix()
            names = owners.get(whole.casefold()) or owners.get(file.stem.casefold(), set())
            if len(names) == 1:
                files.setdefault(next(iter(names)), []).append(file)
            else:
                strangers.append(file.relative_to(folder).as_posix())
    return files, strangers
