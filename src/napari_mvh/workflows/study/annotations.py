"""A cohort's annotation files, read as tile labels for training and as truth for evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import shapely

from napari_mvh.arrays import Integers
from napari_mvh.cohorts.cohort import Member
from napari_mvh.cohorts.labels import NEGATIVE_LABELS
from napari_mvh.cohorts.names import NameIndex, first_few
from napari_mvh.errors import AnnotationError
from napari_mvh.features.bag import Layout
from napari_mvh.models.tasks.interface import Task
from napari_mvh.regions.formats.any_format import read_annotations
from napari_mvh.regions.roi import REJECTED_CLASS, Roi, covered
from napari_mvh.suffixes import ANNOTATION_SUFFIXES

_NOT_LESION = (*NEGATIVE_LABELS, "exclusion", "ignore*", REJECTED_CLASS)
_TUMOUR_SYNONYMS = ("metastasis", "metastases")
"""CAMELYON's files call their lesions by these names as well as Tumor."""


def class_key(name: str) -> str:
    return name.strip().casefold().replace("tumour", "tumor").replace("_", " ").removesuffix(" tissue")


def _as_hole(negative: Roi, findings: Sequence[shapely.Geometry]) -> Roi | None:
    """What a negative outline cuts out of the lesions.

    None for a background, such as the whole section's outline: it surrounds a lesion, and lies within none.
    """
    islands = [finding for finding in findings if negative.outline.contains(finding)]
    if not islands:
        return negative
    if not shapely.contains_properly(findings, negative.outline).any():
        return None
    return replace(negative, outline=negative.outline.difference(shapely.union_all(islands)))


def annotation_files(folder: Path, members: Sequence[Member]) -> dict[str, Path]:
    """The files of outlines by their slides' names, for the slides that have one."""
    files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in ANNOTATION_SUFFIXES)
    index = NameIndex({file.relative_to(folder).as_posix(): file for file in files})
    by_slide = {}
    for member in members:
        found = index.find(member.name)
        if len(found) > 1:
            raise AnnotationError(f"has several files for {member.name}: {first_few(found)}. Keep one.", folder)
        if found:
            by_slide[member.name] = found[0]
    if not by_slide:
        example = members[0].name if members else "slide"
        cause = f"has no GeoJSON or XML file named after a slide, such as {example}.geojson."
        is_packed = folder.suffix.lower() == ".zip" or any(folder.glob("*.zip"))
        raise AnnotationError(cause + " Unpack the zip file, and give its folder." * is_packed, folder)
    return by_slide


class Annotations:
    """A cohort's outlines. An outline belongs to the class that it names or, if it names none, to its slide's class."""

    def __init__(self, folder: Path, members: Sequence[Member], task: Task) -> None:
        classes = task.classes
        negative = task.negative
        self._files = annotation_files(folder, members)
        self._negative = negative
        self._read = cache(read_annotations)
        self._labels = {member.name: classes.index(member.row.label) for member in members}
        self._class_of: dict[str, int | None] = dict.fromkeys(_NOT_LESION, negative)
        by_name = {class_key(name): label for label, name in enumerate(classes)}
        self._class_of |= dict.fromkeys(_TUMOUR_SYNONYMS, by_name["tumor"]) if "tumor" in by_name else {}
        self._class_of |= by_name
        self._partly_outlined = [member.name for member in members if member.row.partly_outlined]
        self.notes: list[str] = []
        names = {roi.shown_as[0] for file in self._files.values() for roi in self._read(file, (0, 0)) if roi.is_area}
        self._settle_other_names(names, len(classes))
        bare = [name for name, label in self._labels.items() if label != negative and name not in self._files]
        if bare:
            self.notes.append(f"{len(bare)} slides have no annotations, so no tile truth: {first_few(bare)}.")
        if self._partly_outlined:
            cause = "Not every lesion is outlined, by the publishers' account, so tile AUC and FROC leave out"
            self.notes.append(f"{cause}: {first_few(self._partly_outlined)}.")

    def tile_labels(self, name: str, layout: Layout, *, complete: bool, unknown: int) -> Integers | None:
        """A class for each tile, by where its centre lies. None if the slide has no outline of a finding."""
        outlines = self._outlines(name, layout)
        if not outlines.keys() - {self._negative}:
            return None
        complete = complete and name not in self._partly_outlined
        labels = np.full(len(layout.coords), self._negative if complete and self._negative is not None else unknown)
        for label in sorted(outlines, key=lambda label: label == self._negative):  # exclusions last
            labels[covered(outlines[label], layout.centres)] = label
        # Outlines that hold no tile's centre would leave a positive slide with only negative tiles.
        return labels if np.isin(labels, list(outlines.keys() - {self._negative})).any() else None

    def lesions(self, name: str, layout: Layout) -> shapely.Geometry | None:
        """All that is outlined as a finding. None if that is unknown: a positive slide lacks some or all outlines."""
        if name in self._partly_outlined:
            return None
        outlines = self._outlines(name, layout)
        excluded = [] if self._negative is None else outlines.pop(self._negative, [])
        if not outlines:
            return shapely.MultiPolygon() if self._labels[name] == self._negative else None
        lesions = shapely.union_all([roi.outline for rois in outlines.values() for roi in rois])
        return lesions.difference(shapely.union_all([roi.outline for roi in excluded])) if excluded else lesions

    def _outlines(self, name: str, layout: Layout) -> dict[int, list[Roi]]:
        by_class: dict[int, list[Roi]] = {}
        for roi in self._read(self._files[name], layout.bounds_origin) if name in self._files else []:
            class_name, _ = roi.shown_as
            label = self._class_of.get(class_key(class_name)) if class_name else self._labels[name]
            if label is not None and roi.is_area:
                by_class.setdefault(label, []).append(roi)
        if self._negative in by_class:
            findings = [roi.outline for label, rois in by_class.items() if label != self._negative for roi in rois]
            by_class[self._negative] = [hole for roi in by_class[self._negative] if (hole := _as_hole(roi, findings))]
        return by_class

    def _settle_other_names(self, names: set[str], class_count: int) -> None:
        others = sorted(name for name in names if name and class_key(name) not in self._class_of)
        names_a_finding = any(self._class_of.get(class_key(name), self._negative) != self._negative for name in names)
        if (
            len(set(map(class_key, others))) == 1
            and not names_a_finding
            and class_count == 2
            and self._negative is not None
        ):
            self._class_of[class_key(others[0])] = 1 - self._negative
            self.notes.append(f"Outlines of the class '{others[0]}' were taken as the lesions.")
        elif others:
            self.notes.append(f"Outlines of classes that the table lacks were ignored: {first_few(others)}.")
