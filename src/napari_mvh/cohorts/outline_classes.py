"""Decides from their classes which annotated outlines are lesions, which are cut out of them, and which are ignored."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

import shapely

from napari_mvh.cohorts.labels import NEGATIVE_LABELS
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.spelling import label_key
from napari_mvh.errors import AnnotationError, SettingsError
from napari_mvh.regions.roi import ANNOTATION, REJECTED_CLASS, Roi, describe_objects
from napari_mvh.settings import Settings
from napari_mvh.text import tidy

UNCLASSIFIED = "unclassified"
_FRAME = "unclassified, around other outlines"
_CUT_OUT = (*NEGATIVE_LABELS, "exclusion", "exclude", "ignore*", "non-tumor", "non tumor", "not tumor", REJECTED_CLASS)
_TUMOUR = ("tumor", "tumors", "metastasis", "metastases")
"""CAMELYON's files use several of these names for their lesions."""
_NEVER_LESIONS = (
    *("stroma", "immune cells", "necrosis", "other", "fat", "adipose", "lymphocytes", "lymph node", "muscle", "vessel"),
    *("blood", "tissue", "section", "region", "roi", "background", "glass", "ignore", "artefact", "artifact", "fold"),
    *("pen", "ink", "blur", _FRAME),
)

Role = int | Literal["lesion", "cut out", "ignored"]
"""How an outline is used. A number is the index of a class in the label table; a "lesion" takes its slide's class."""


class OutlineSettings(Settings):
    lesion_classes: str | None = None
    """Annotation classes that are lesions, separated by commas. 'unclassified' means outlines with no class."""
    cut_classes: str | None = None
    """Further annotation classes to cut out of the lesions, separated by commas."""
    ignored_classes: str | None = None
    """Annotation classes to ignore, separated by commas."""
    object_types: str = ANNOTATION
    """QuPath object types to use as outlines, separated by commas: annotation, detection, tile, cell or tmaCore."""

    def counts(self, roi: Roi) -> bool:
        return roi.object_type.casefold() in _listed(self.object_types)

    def ignores(self, class_name: str) -> bool:
        return not _listed(self.ignored_classes).isdisjoint(_ancestry(class_name))


def class_key(name: str) -> str:
    return label_key(tidy(name)).removesuffix(" tissue")


@lru_cache(maxsize=16)
def _listed(names: str | None) -> frozenset[str]:
    return frozenset(_ancestry(name)[0] for name in (names or "").split(",") if name.strip())


@lru_cache(maxsize=4096)
def _ancestry(name: str) -> tuple[str, ...]:
    """Return the keys of a class and of its parent classes. In QuPath, "Tumor" is the parent of "Tumor: Invasive"."""
    parts = [class_key(part) for part in name.split(":", 8)]
    return tuple(": ".join(parts[:count]) for count in range(len(parts), 0, -1))


class OutlineClasses:
    """Gives each annotation class of a cohort its role, from the user's settings or else from the class's name."""

    def __init__(self, classes: Sequence[str], negative: int | None, settings: OutlineSettings) -> None:
        self._settings = settings
        self._lesion_role: Role = 1 - negative if negative is not None and len(classes) == 2 else "lesion"
        own: dict[str, Role] = {_ancestry(name)[0]: label for label, name in enumerate(classes)}
        tumour = next((own[name] for name in _TUMOUR if name in own), None)
        self._roles: dict[str, Role] = dict.fromkeys(_CUT_OUT, "cut out")
        self._roles |= {} if tumour is None else dict.fromkeys(_TUMOUR, tumour)
        self._roles |= {name: "cut out" if label == negative else label for name, label in own.items()}
        self._roles.setdefault(UNCLASSIFIED, "lesion")
        if lesions := _listed(settings.lesion_classes):
            named = {name: role for name in lesions if isinstance(role := self._roles.get(name), int)}
            self._roles = {name: role for name, role in self._roles.items() if role == "cut out"}
            self._roles |= dict.fromkeys(lesions, self._lesion_role) | named
        self._roles |= dict.fromkeys(_listed(settings.cut_classes), "cut out")
        self._roles |= dict.fromkeys(_listed(settings.ignored_classes), "ignored")
        self.summary = ""
        """A sentence for the user on how each class was used."""
        self.warnings: list[str] = []

    def outlines_in(self, rois: Iterable[Roi]) -> list[Roi]:
        """Return the ROIs of one file that enclose an area, each with the class name that decides its role."""
        areas = [
            replace(roi, class_name=self._name_of(roi)) for roi in rois if roi.is_area and self._settings.counts(roi)
        ]
        findings = [roi.outline for roi in areas if roi.class_name != UNCLASSIFIED and self._is_finding(roi.class_name)]
        tree = shapely.STRtree(findings)
        # An unclassified outline around a lesion is a working frame, and not a lesion itself.
        return [
            replace(roi, class_name=_FRAME)
            if roi.class_name == UNCLASSIFIED and len(tree.query(roi.outline, predicate="contains"))
            else roi
            for roi in areas
        ]

    def role_of(self, class_name: str) -> Role:
        role = self._known_role(class_name)
        return "ignored" if role is None else role

    def is_in_doubt(self, class_name: str) -> bool:
        """Whether outlines of this class may be lesions, though its name does not say so."""
        role = self.role_of(class_name)
        return role == "lesion" or (role == "ignored" and self._could_be_lesion(class_name))

    def settle(self, files: Iterable[Sequence[Roi]], folder: Path) -> None:
        """Go through all of a cohort's annotations, decide the roles that are still unknown, and collect warnings."""
        counts: Counter[str] = Counter()
        others: list[Roi] = []
        for rois in files:
            counts.update(roi.class_name for roi in self.outlines_in(rois))
            others += [roi for roi in rois if not (roi.is_area and self._settings.counts(roi))]
        present = {key for name in counts for key in _ancestry(name)}
        if missing := sorted(_listed(self._settings.lesion_classes) - present):
            raise SettingsError(f"has no outline of the class '{missing[0]}', only: {first_few(counts)}.", folder)
        unknown = [name for name in sorted(counts) if self._known_role(name) is None and self._could_be_lesion(name)]
        if self._lesion_role != "lesion" and not self._settings.lesion_classes:
            self._guess_lesions(counts, unknown, folder)
        unknown = [name for name in unknown if self.role_of(name) == "ignored"]
        if unknown and not self._settings.lesion_classes:
            cause = f"Outlines of classes that the table lacks were ignored: {first_few(unknown)}."
            self.warnings.append(f"{cause} If they are lesions, name all such classes with --lesion-classes.")
        if objects := describe_objects(roi for roi in others if not self._settings.counts(roi)):
            self.warnings.append(f"QuPath's {objects} were ignored. To use them, give --object-types.")
        if lines := sum(map(self._settings.counts, others)):
            self.warnings.append(f"Ignored, since they enclose no area: {lines} points and lines.")
        self.summary = self._summarise(counts)

    def _guess_lesions(self, counts: Counter[str], unknown: Sequence[str], folder: Path) -> None:
        """Guess a two-class detector's lesions: the classes named for tumour, or else the only unknown class."""
        guessed = [name for name in unknown if _ancestry(name)[-1] in _TUMOUR]
        if not guessed and not any(isinstance(self.role_of(name), int) for name in counts):
            if unknown and self.role_of(UNCLASSIFIED) == "lesion" and UNCLASSIFIED in counts:
                cause = f"has outlines with no class, and others of {first_few(unknown)}. Either could be the lesions."
                raise AnnotationError(f"{cause} Name them with --lesion-classes, such as '{UNCLASSIFIED}'.", folder)
            guessed = list(unknown) if len({_ancestry(name)[-1] for name in unknown}) == 1 else []
        for name in guessed:
            self._roles[_ancestry(name)[0]] = self._lesion_role
        if guessed:
            self.warnings.append(f"Outlines of the class {first_few(map(repr, guessed))} were taken as the lesions.")

    def _summarise(self, counts: Counter[str]) -> str:
        listed: dict[str, list[str]] = {"taken as lesion": [], "cut out": [], "ignored": []}
        for name, count in sorted(counts.items()):
            role = self.role_of(name)
            listed[str(role) if role in listed else "taken as lesion"].append(f"{name} ({count})")
        return "Outlines " + "; ".join(f"{role}: {first_few(names) or 'none'}" for role, names in listed.items()) + "."

    def _name_of(self, roi: Roi) -> str:
        """Return an outline's class. If it has none, use its name if that is a known class, as people often do."""
        is_a_class = self._known_role(roi.name) is not None or _ancestry(roi.name)[-1] in (*_TUMOUR, *_NEVER_LESIONS)
        return tidy(roi.shown_as[0] or (roi.name if is_a_class else "")) or UNCLASSIFIED

    def _known_role(self, class_name: str) -> Role | None:
        # In QuPath, a class that ends in an asterisk is never a finding, whatever it is derived from.
        keys = _ancestry(class_name)[: 1 if class_name.endswith("*") else None]
        return next((self._roles[key] for key in keys if key in self._roles), None)

    def _is_finding(self, class_name: str) -> bool:
        return self.role_of(class_name) not in ("cut out", "ignored") or _ancestry(class_name)[-1] in _TUMOUR

    @staticmethod
    def _could_be_lesion(class_name: str) -> bool:
        base = _ancestry(class_name)[-1]
        return not (class_name.endswith("*") or base.endswith("*") or base in _NEVER_LESIONS)
