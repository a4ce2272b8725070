"""Measuring a slide's deposits, and counting its nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import shapely

from napari_mvh.cohorts.outline_classes import OutlineClasses, OutlineSettings
from napari_mvh.models.card import ModelCard
from napari_mvh.models.size_rules import Category, SizeRules
from napari_mvh.regions.extent import Span, longest_span
from napari_mvh.regions.polygons import Area
from napari_mvh.regions.roi import Roi
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.cases.closeness import largest_group_mm
from napari_mvh.results.cases.node_counting import counted_as
from napari_mvh.results.nodes import node_of
from napari_mvh.results.pathology_terms import deposit_named
from napari_mvh.results.remarks import Remarks
from napari_mvh.results.review import Review, finding_meant, outline_classes

_ANY_DETECTOR = OutlineClasses(("normal", "tumour"), 0, OutlineSettings())
_EVERY_ROI = 10**9
_NEAR_A_LIMIT = 0.1
"""A model's outline is often off by this share of a deposit's diameter."""


@dataclass(frozen=True)
class NodeDeposits:
    """The largest deposit in one node, according to the review and according to the model alone."""

    number: int
    largest: Span | None
    by_the_model: Span | None


@dataclass(frozen=True)
class Deposits:
    """The largest deposit on one slide: according to the review, among accepted ROIs, and by the model alone."""

    rules: SizeRules
    largest: Span | None
    confirmed: Span | None
    by_the_model: Span | None
    unchecked: int
    """How many of the ROIs that count are neither accepted nor rejected."""
    warnings: tuple[str, ...] = ()
    in_nodes: tuple[NodeDeposits, ...] | None = None
    """The deposits of each node that counts, or None if the model does not find nodes."""
    joined_mm: float | None = None
    """The size of some close outlines together, if that would put their node in a higher category."""

    @property
    def category(self) -> Category:
        return self.category_of(self.largest)

    @property
    def question_of_joining(self) -> str:
        if self.joined_mm is None:
            return ""
        together = f"{self.joined_mm:.2f} mm, a {self.rules.category(self.joined_mm).text}"
        advice = "Merge them if they are one deposit. Ticking Reviewed keeps them apart."
        return f"Some outlines lie close, and together would measure {together}. {advice}"

    def category_of(self, span: Span | None) -> Category:
        return self.rules.category(None if span is None else span.length_mm)


def count_nodes(deposits: Deposits | None, remarks: Remarks) -> int:
    """Return how many nodes a slide holds: the reviewer's count, or else the model's, or else one.

    A deposit on a slide where no node was found counts as one node, as AJCC says.
    """
    if remarks.nodes is not None:
        return remarks.nodes
    if deposits is None or deposits.in_nodes is None:
        return 1
    return max(len(deposits.in_nodes), int(deposits.largest is not None))


def count_positive_nodes(deposits: Deposits | None, remarks: Remarks, *, by_the_model: bool = False) -> int:
    """Return how many of a slide's nodes are positive, provided that its largest deposit makes any of them so."""
    if remarks.positive_nodes or deposits is None:
        return remarks.positive_nodes or 1
    spans = [node.by_the_model if by_the_model else node.largest for node in deposits.in_nodes or ()]
    return max(1, sum(deposits.category_of(span).is_positive for span in spans))


def deposits_on(analysis: Analysis, review: Review, listed: Sequence[Roi] | None = None) -> Deposits | None:
    """Measure a slide's deposits. Return None unless the model has size rules and the pixel size is known.

    `listed` are the review's ROIs, if they have been traced already.
    """
    rules = analysis.card.size_rules
    if rules is None or analysis.output is None or analysis.layout is None or analysis.layout.pixel_um is None:
        return None
    pixel_um = analysis.layout.pixel_um
    # The list of ROIs is cut by score, and the largest deposit need not have the highest.
    uncut = replace(analysis, settings=analysis.settings.model_copy(update={"max_rois": _EVERY_ROI}))
    if listed is None or sum(roi.source == "model" for roi in listed) >= analysis.settings.max_rois:
        listed = review.rois(uncut)
    standing = [roi for roi in listed if roi.state != "rejected" and not roi.is_ruler]
    lesions = [roi for roi in standing if finding_meant(roi.class_name, analysis.card)]
    is_untouched = not (review.kept or review.replaced) and review.threshold(analysis) == analysis.threshold
    models = lesions if is_untouched else uncut.rois()
    largest = largest_among(lesions, pixel_um)
    found = Deposits(
        rules,
        largest,
        confirmed=largest_among([roi for roi in lesions if roi.state == "accepted"], pixel_um),
        by_the_model=largest if is_untouched else largest_among(models, pixel_um),
        unchecked=sum(roi.state == "open" for roi in lesions),
    )
    warnings = _near_a_limit(found)
    by_node = [(lesions, largest)]
    if analysis.nodes is not None:
        owners = counted_as(analysis.nodes, review.remarks)
        held = _by_node(lesions, analysis.nodes, owners)
        ours = {place: largest_among(own, pixel_um) for place, own in held.items()}
        theirs = ours
        if not is_untouched:
            theirs = {n: largest_among(own, pixel_um) for n, own in _by_node(models, analysis.nodes, owners).items()}
        by_node += [(own, ours[place]) for place, own in held.items() if len(own) < len(lesions)]
        in_nodes = tuple(NodeDeposits(place + 1, ours[place], theirs[place]) for place in ours)
        found = replace(found, in_nodes=in_nodes)
        if in_nodes and found.category > max(found.category_of(node.largest) for node in in_nodes):
            warnings.append("The largest deposit lies outside any node. It counts as a node's unless you reject it.")
    for own, span in by_node:
        joined_mm = largest_group_mm([roi.outline for roi in own if roi.is_area], pixel_um, analysis.tissue)
        if joined_mm and rules.category(joined_mm) > found.category_of(span):
            found = replace(found, joined_mm=max(joined_mm, found.joined_mm or 0))
    return replace(found, warnings=tuple(warnings))


def accepted_deposits(review: Review, card: ModelCard | None) -> list[Roi]:
    """Return the deposits that a person has accepted or drawn. They count whether or not a model has run."""
    accepted = (roi for roi in review.kept if roi.state == "accepted" and not roi.is_ruler)
    return [roi for roi in accepted if _is_deposit(roi.class_name, card)]


def unknown_classes(review: Review, card: ModelCard | None) -> list[str]:
    """Return the classes of a review's outlines that may or may not mean a deposit."""
    classes = _ANY_DETECTOR if card is None else outline_classes(card)
    names = {roi.class_name for roi in review.kept if roi.state != "rejected" and not roi.is_ruler}
    return sorted(name or "unclassified" for name in names if classes.is_in_doubt(name) and not _is_deposit(name, card))


def _is_deposit(class_name: str, card: ModelCard | None) -> bool:
    return bool(deposit_named(class_name) if card is None else finding_meant(class_name, card))


def largest_among(rois: Sequence[Roi], pixel_um: tuple[float, float]) -> Span | None:
    """Return the longest diameter of any deposit. Outlines that overlap or share a border are one deposit."""
    areas = shapely.union_all([roi.outline for roi in rois if roi.is_area])
    marks = [roi.outline for roi in rois if not roi.is_area]
    return longest_span(shapely.GeometryCollection([areas, *marks]), pixel_um)


def _by_node(rois: Sequence[Roi], nodes: Sequence[Area], owners: Sequence[int | None]) -> dict[int, list[Roi]]:
    """Return the ROIs in each node that counts, by its index. `owners` is the result of `counted_as`."""
    held: dict[int, list[Roi]] = {place: [] for place, owner in enumerate(owners) if owner == place}
    for roi in rois:
        if (place := node_of(roi.outline, nodes)) is not None and (owner := owners[place]) is not None:
            held[owner].append(roi)
    return held


def _near_a_limit(found: Deposits) -> list[str]:
    if found.largest is None or found.largest == found.confirmed:
        return []
    return [
        f"The largest deposit is close to the limit of {limit:g} mm. Check its outline."
        for limit in found.rules.limits_mm
        if abs(found.largest.length_mm - limit) <= _NEAR_A_LIMIT * limit
    ]
