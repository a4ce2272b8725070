"""Importing ROIs from a file, in which some may be ROIs that we exported and that somebody then edited."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import shapely

from napari_mvh.regions.formats.geojson import is_default_name
from napari_mvh.regions.roi import REJECTED_CLASS, Roi

_SAME_OUTLINE = 0.995
"""Of the area that either covers, the share that both do. Other programs round vertices, some to whole pixels."""
_SAME_ROI = 0.9
_SAME_ROI_IF_OURS = 0.5
_SAME_MARK_PX = 1.0


@dataclass
class Returned:
    """The changes that bring a slide's ROIs up to date with a file."""

    removed: list[Roi] = field(default_factory=list)
    added: list[Roi] = field(default_factory=list)
    unchanged: int = 0
    overruled: int = 0
    """How many ROIs the file judges otherwise than the review here does. The decision here stays."""
    missing: list[Roi] = field(default_factory=list)
    """ROIs that the file lacks, though it holds others that came from here. They may have been deleted there."""

    @property
    def new(self) -> int:
        return len(self.added) - len(self.removed)

    def rejecting_the_missing(self) -> "Returned":
        rejected = [replace(roi, state="rejected") for roi in self.missing]
        return replace(self, removed=[*self.removed, *self.missing], added=[*self.added, *rejected], missing=[])


def take_back(ours: Sequence[Roi], theirs: Sequence[Roi], withdrawn: Sequence[Roi] = ()) -> Returned:
    """Compare a file's ROIs with ours. An untouched copy of one that was `withdrawn` here does not come back."""
    returned = Returned()
    matches = _match(ours, theirs)
    gone = {roi.id for roi in withdrawn}
    for place, roi in enumerate(theirs):
        old = ours[matches[place]] if place in matches else None
        if old is None and not (roi.is_as_exported and roi.id in gone):
            returned.added.append(_as_new(roi))
        elif old is not None and roi.is_as_exported and _is_judged(old) and _is_judged(roi) and _differ(old, roi):
            returned.overruled += 1
        elif old is None or (new := _from_a_reviewer(old, roi) if roi.is_as_exported else _updated(old, roi)) == old:
            returned.unchanged += 1
        else:
            returned.removed.append(old)
            returned.added.append(new)
    if any(theirs[place].id == ours[index].id or theirs[place].source == "model" for place, index in matches.items()):
        found = set(matches.values())
        left = (roi for index, roi in enumerate(ours) if index not in found)
        returned.missing = [roi for roi in left if roi.state != "rejected" and roi.is_finding]
    return returned


def _match(ours: Sequence[Roi], theirs: Sequence[Roi]) -> dict[int, int]:
    """Map the index of each of their ROIs to the same ROI's among ours, first by its id and then by its outline."""
    by_id = defaultdict(list)
    for index, roi in enumerate(ours):
        by_id[roi.id].append(index)
    matches = {place: by_id[roi.id].pop(0) for place, roi in enumerate(theirs) if by_id[roi.id]}
    taken = set(matches.values())
    tree = shapely.STRtree([roi.outline for roi in ours])
    pairs = []
    for place, roi in enumerate(theirs):
        for index in () if place in matches else tree.query(roi.outline.envelope.buffer(_SAME_MARK_PX, 1)).tolist():
            old = ours[index]
            likeness = _likeness(old, roi)
            is_same_class = roi.class_name in (old.class_name, old.shown_as[0])
            least = _SAME_ROI_IF_OURS if roi.source == "model" else _SAME_ROI if is_same_class else _SAME_OUTLINE
            if likeness >= least:
                pairs.append((-likeness, not is_same_class, place, index))
    for *_, place, index in sorted(pairs):
        if place not in matches and index not in taken:
            matches[place] = index
            taken.add(index)
    return matches


def _likeness(one: Roi, other: Roi) -> float:
    if not (one.is_area and other.is_area):
        is_same_kind = (one.is_area, one.is_arrow) == (other.is_area, other.is_arrow)
        return float(is_same_kind and one.outline.hausdorff_distance(other.outline) <= _SAME_MARK_PX)
    shared = one.outline.intersection(other.outline).area
    return float(shared / (one.outline.area + other.outline.area - shared))


def _as_new(roi: Roi) -> Roi:
    """What a person drew elsewhere needs no checking, unless its class says that they rejected it."""
    if (roi.source, roi.state) != ("person", "open"):
        return roi
    return replace(roi, state="rejected" if roi.class_name == REJECTED_CLASS else "accepted")


def _is_judged(roi: Roi) -> bool:
    return (roi.source, roi.state) != ("model", "open")


def _differ(one: Roi, other: Roi) -> bool:
    return (one.state, one.class_name) != (other.state, other.class_name) or _is_reshaped(one, other)


def _is_reshaped(old: Roi, edited: Roi) -> bool:
    """A small change to a large outline matters too, because its diameter is reported."""
    return _likeness(old, edited) < _SAME_OUTLINE or old.drawn.hausdorff_distance(edited.drawn) > _SAME_MARK_PX


def _from_a_reviewer(old: Roi, exported: Roi) -> Roi:
    """Take a decision and a comment from another review of the slide, where this review has none."""
    new = exported if _is_judged(exported) and not _is_judged(old) else old
    if new is exported and not _is_reshaped(old, exported):
        new = replace(exported, outline=old.outline)
    return replace(new, comment=old.comment or exported.comment)


def _updated(old: Roi, edited: Roi) -> Roi:
    is_rejected = edited.state == "rejected" or edited.class_name == REJECTED_CLASS
    name = old.name if not edited.name or is_default_name(edited.name) else edited.name
    new = replace(old, name=name, comment=edited.comment or old.comment, given_id=edited.id)
    if _is_reshaped(old, edited):
        new = replace(new.redrawn(edited.outline), state="accepted", tail=edited.tail)
    if is_rejected:
        return replace(new, state="rejected")
    if edited.class_name != old.class_name:
        return replace(new, class_name=edited.class_name, colour=edited.colour, source="person", state="accepted")
    return replace(new, state="accepted") if old.state == "rejected" or edited.state == "accepted" else new
