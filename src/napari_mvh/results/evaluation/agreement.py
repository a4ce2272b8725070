"""Measures how well a model agrees with the reviews of some slides."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from napari_mvh.arrays import Integers
from napari_mvh.features.bag import Layout
from napari_mvh.models.card import ModelCard
from napari_mvh.models.examples import UNKNOWN
from napari_mvh.regions.polygons import clean
from napari_mvh.regions.roi import Roi, centres_on_slide, covered, joined_area
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.conclusion import conclusion_of
from napari_mvh.results.review import Review, finding_meant, outline_classes
from napari_mvh.slides.tissue.tissue_map import cells_in


@dataclass(frozen=True)
class Truth:
    """A finished review, translated into one model's classes."""

    card: ModelCard
    label: int | None
    outlines: list[tuple[str, Roi]]
    """The accepted outlines, each with its class."""
    undecided: list[Roi]
    rest: int
    """The class of the tissue outside the accepted and the undecided outlines, or `UNKNOWN`."""

    @classmethod
    def of(cls, review: Review, analysis: Analysis, card: ModelCard) -> "Truth":
        rois = [roi for roi in review.rois(analysis) if roi.is_area and roi.state != "rejected"]
        classes = outline_classes(card)
        outlines = [(name, r) for r in rois if r.state == "accepted" and (name := finding_meant(r.class_name, card))]
        undecided = [roi for roi in rois if roi.state == "open" or classes.is_in_doubt(roi.class_name)]
        said = conclusion_of(review, analysis, review.rois(analysis))
        role = classes.role_of(said) if said and not card.task.is_composition else None
        label = role if isinstance(role, int) else card.task.negative if role == "cut out" else None
        if label is not None and label == card.task.negative and outlines:
            return cls(card, None, [], [], UNKNOWN)  # The review contradicts itself.
        is_outlined = bool(outlines) or (label is not None and label == card.task.negative)
        rest = card.task.negative if card.task.negative is not None and is_outlined else UNKNOWN
        return cls(card, label, outlines, undecided, rest)

    @property
    def is_empty(self) -> bool:
        """Whether the review holds nothing that this model could learn from."""
        task = self.card.task
        has_outlines = bool(self.outlines) and (task.is_focal or task.is_composition)
        return not has_outlines and self.label is None

    def against(self, rois: Sequence[Roi]) -> "Truth":
        """Keep only the areas that a detector's ROIs got wrong.

        Where the ROIs agree with the review, the class is unknown.
        """
        if self.rest == UNKNOWN:
            return self
        called = {name: joined_area(roi for roi in rois if roi.class_name == name) for name in self.card.findings}
        missed = [(name, replace(roi, outline=clean(roi.outline - called[name]))) for name, roi in self.outlines]
        decided = joined_area([*self.undecided, *(roi for _, roi in self.outlines)])
        false = [replace(roi, outline=clean(roi.outline - decided)) for roi in rois]
        wrong = [*missed, *((self.card.classes[self.rest], roi) for roi in false)]
        return replace(self, outlines=[pair for pair in wrong if not pair[1].outline.is_empty], rest=UNKNOWN)

    def tile_labels(self, layout: Layout) -> Integers:
        """Label each tile with the class of the outline that holds its centre, or with `UNKNOWN`."""
        labels = np.full(len(layout.coords), UNKNOWN)
        centres = centres_on_slide(layout.coords, layout.tile_size, layout.slide_size)
        for name, roi in sorted(self.outlines, key=lambda pair: -pair[1].outline.area):
            labels[covered([roi], centres)] = self.card.classes.index(name)
        return labels

    def cell_labels(self, layout: Layout, side: int) -> Integers:
        """Label each tile's `side` by `side` cells in the same way, row by row."""
        columns, rows = (layout.coords // layout.tile_size).T
        shape = ((rows.max() + 1) * side, (columns.max() + 1) * side)
        cell_size = (layout.tile_size[0] / side, layout.tile_size[1] / side)
        labels = np.full(shape, UNKNOWN, np.int8)
        for label, class_name in enumerate(self.card.classes):
            area = joined_area(roi for name, roi in self.outlines if name == class_name)
            labels[cells_in(area, shape, cell_size)] = label
        return labels.reshape(rows.max() + 1, side, -1, side)[rows, :, columns].reshape(len(rows), -1).astype(int)


@dataclass
class Agreement:
    verdicts: list[bool] = field(default_factory=list)
    found: list[bool] = field(default_factory=list)
    """For each accepted outline, whether an ROI touches it."""
    false_findings: int = 0
    shared_area: float = 0
    summed_areas: float = 0
    tiles: list[bool] = field(default_factory=list)
    """For a tissue map: whether each outlined tile has its outline's class."""

    def add(self, analysis: Analysis, truth: Truth) -> None:
        task = analysis.card.task
        if analysis.output is None or analysis.layout is None:
            return
        if task.is_composition:
            labels = truth.tile_labels(analysis.layout)
            self.tiles += (analysis.output.tile_scores.argmax(1) == labels)[labels != UNKNOWN].tolist()
        elif truth.label is not None:
            self.verdicts.append(analysis.output.class_index == truth.label)
        if task.is_focal and truth.rest != UNKNOWN:
            self._add_outlines(analysis.rois(), truth, float(np.prod(analysis.layout.pixel_um or 1)))

    def _add_outlines(self, rois: Sequence[Roi], truth: Truth, pixel_area: float) -> None:
        true_area = joined_area(roi for _, roi in truth.outlines)
        undecided = joined_area(truth.undecided)
        called = joined_area(rois)
        self.found += [roi.outline.intersects(called) for _, roi in truth.outlines]
        self.false_findings += sum(not r.outline.intersects(true_area | undecided) for r in rois)
        self.shared_area += (called & true_area).area * pixel_area
        self.summed_areas += ((called - (undecided - true_area)).area + true_area.area) * pixel_area

    @property
    def dice(self) -> float | None:
        return round(2 * self.shared_area / self.summed_areas, 2) if self.found else None

    def figures(self, *, is_focal: bool) -> dict[str, tuple[float, str]]:
        """Return each metric by its name, both as a number where higher is better and as text."""
        figures: dict[str, tuple[float, str]] = {}
        if self.verdicts:
            figures["Right verdicts"] = sum(self.verdicts), f"{sum(self.verdicts)} of {len(self.verdicts)}"
        if self.found:
            figures["Accepted findings found"] = sum(self.found), f"{sum(self.found)} of {len(self.found)}"
        if is_focal:
            figures["False findings"] = -self.false_findings, str(self.false_findings)
        if self.dice is not None:
            figures["Overlap of outlines (Dice)"] = self.dice, f"{self.dice:.2f}"
        if self.tiles:
            share = round(float(np.mean(self.tiles)), 2)
            figures["Outlined tiles in the right class"] = share, f"{share:.0%}"
        return figures
