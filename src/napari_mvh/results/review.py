"""A person's review of a slide. It is kept apart from the analysis, so that a new analysis cannot replace it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import shapely

from napari_mvh.arrays import Floats, Mask
from napari_mvh.cohorts.outline_classes import OutlineClasses, OutlineSettings
from napari_mvh.models.card import ModelCard
from napari_mvh.models.tasks.subtyping import EVIDENCE_PREFIX
from napari_mvh.regions.from_scores import outline
from napari_mvh.regions.roi import Roi, tiles_under
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.pathology_terms import ANY_DEPOSIT, categories_allowed, deposit_named
from napari_mvh.results.remarks import Remarks, now
from napari_mvh.slides.tissue.tissue_map import TissueEdits, TissueMap


@dataclass(frozen=True)
class Review:
    """A person's decisions on one slide. Each change gives a new review, so undoing is going back to an older one."""

    kept: tuple[Roi, ...] = ()
    """ROIs that a person drew, imported, changed, accepted or rejected."""
    replaced: tuple[Roi, ...] = ()
    """The model's ROIs as they were before a person changed or deleted them."""
    tissue_edits: TissueEdits = field(default_factory=TissueEdits)
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """The threshold for each model, by its digest or else its name, because models' scores are not comparable."""
    mpp: float | None = None
    finished: bool = False
    slide_key: str = ""
    """The reviewed slide's key. A results folder may later be filled from another slide of the same name."""
    finished_on: str = ""
    """The key of the analysis that the person saw when they finished."""
    remarks: Remarks = field(default_factory=Remarks)
    version: str = field(default="", compare=False)
    """A digest of the review as it is stored, by which a sign-off knows whether the review has changed."""
    is_edited: bool = field(default=False, compare=False)
    """Whether its history has an edit, rather than only what was found in a file of release 0.2 or of QuPath."""

    @property
    def state(self) -> str:
        is_begun = self.kept or self.replaced or self.remarks.comment or self.remarks.conclusion
        return "reviewed" if self.finished else "in review" if is_begun else "not reviewed"

    def remarking(self, **values: object) -> "Review":
        return replace(self, remarks=self.remarks.but(**values))

    def finishing(self, analysis: Analysis | None, reviewer: str) -> "Review":
        finished = replace(self, finished=True, finished_on="" if analysis is None else analysis.key)
        return finished.remarking(reviewer=reviewer, finished_at=now())

    def after(self, earlier: "Review") -> "Review":
        """Return this review without the tick "Reviewed" if it changes a decision of the earlier one."""
        has_changed = earlier.finished and self.finished and self.decisions != earlier.decisions
        return replace(self, finished=False) if has_changed else self

    @property
    def decisions(self) -> tuple[object, ...]:
        """All that the tick "Reviewed" stands for. Rulers, arrows and comments are not among it."""
        only_annotated = ("model", "open")
        telling = (roi for roi in self.kept if roi.is_finding or roi.is_count)
        judged = {(roi.identity, roi.state) for roi in telling if (roi.source, roi.state) != only_annotated}
        return judged, {roi.identity for roi in self.replaced}, self.tissue_edits, self.thresholds, self.mpp

    @property
    def counted_cells(self) -> Floats:
        """The (x, y) of each tumour cell that the reviewer has counted. A cell that was marked twice counts once."""
        counts = [roi.outline for roi in self.kept if roi.is_count and roi.state != "rejected"]
        return np.unique(shapely.get_coordinates(np.array(counts, object)), axis=0)

    def as_of(self, analysis: Analysis) -> "Review":
        """Return this review without the tick "Reviewed" if a new analysis has brought unchecked ROIs."""
        if self.finished and self.finished_on != analysis.key and any(r.state == "open" for r in self.rois(analysis)):
            return replace(self, finished=False)
        return self

    def is_ahead_of(self, analysis: Analysis) -> bool:
        """Return whether the review corrects the pixel size or the tissue in a way that the analysis lacks."""
        tissue = analysis.tissue
        if tissue is None:
            return False
        has_edits = self.tissue_edits != TissueEdits()
        is_painted_since = has_edits and (tissue.edited(self.tissue_edits).tissue != tissue.tissue).any()
        return bool(is_painted_since) or self.mpp not in (None, analysis.settings.mpp)

    def threshold(self, analysis: Analysis) -> float:
        card = analysis.card
        # Release 0.1 stored thresholds by name. They do not apply to a later model that has the same name.
        old_name = card.name if card.format_version == 1 else card.formerly
        return self.thresholds.get(card.digest, self.thresholds.get(old_name, analysis.threshold))

    def with_threshold(self, analysis: Analysis, threshold: float) -> "Review":
        return replace(self, thresholds={**self.thresholds, analysis.card.digest or analysis.card.name: threshold})

    def rois(self, analysis: Analysis | None) -> list[Roi]:
        """Return the ROIs to show, best first: the review's own, and the model's wherever nobody has decided."""
        decided = [*self.replaced, *(roi for roi in self.kept if roi.source == "model")]
        proposed = [] if analysis is None else analysis.rois(self.threshold(analysis), without=decided)
        rois = [*proposed, *self.kept]
        areas = shapely.area([roi.outline for roi in rois])
        scores = [-1 if roi.score is None else round(roi.score, 6) for roi in rois]
        return [rois[index] for index in np.lexsort((-areas, np.negative(scores)))]

    def changing(self, removed: Iterable[Roi] = (), added: Iterable[Roi] = ()) -> "Review":
        """Return a review in which some ROIs are exchanged.

        `removed` are among `rois`. To reshape, relabel or judge an ROI, remove it and add its successor.
        """
        gone = {roi.identity: roi for roi in removed}
        kept = {roi.identity: roi for roi in self.kept if roi.identity not in gone}
        kept |= {roi.identity: roi for roi in added}
        still_the_models = {key for key, roi in kept.items() if roi.source == "model"}
        lost = [roi for key, roi in gone.items() if roi.source == "model" and key not in still_the_models]
        return replace(self, kept=tuple(kept.values()), replaced=(*self.replaced, *lost))

    def with_tissue(self, before: TissueMap, painted: Mask) -> "Review":
        """Return a review with a painted tissue mask. The change is stored as outlines, which suit any tile grid."""
        added, removed = (_outline_of(cells, before) for cells in (painted & ~before.tissue, before.tissue & ~painted))
        old = self.tissue_edits
        edits = TissueEdits((old.added - removed) | added, (old.removed - added) | removed)
        return replace(self, tissue_edits=edits)


def _outline_of(cells: Mask, tissue: TissueMap) -> shapely.Geometry:
    if not cells.any():
        return shapely.Polygon()
    return shapely.transform(outline(np.argwhere(cells)[:, ::-1], (1, 1), None), lambda xy: xy * tissue.cell_size)


def outline_classes(card: ModelCard) -> OutlineClasses:
    return _outline_classes(card.classes, card.negative)


@cache
def _outline_classes(classes: tuple[str, ...], negative: str | None) -> OutlineClasses:
    return OutlineClasses(classes, None if negative is None else classes.index(negative), OutlineSettings())


def finding_meant(class_name: str, card: ModelCard) -> str | None:
    """Return the model's class that an ROI's class means. "Tumor" and "Tumor: Invasive" both mean "tumour"."""
    role = outline_classes(card).role_of(class_name)
    if role == "ignored" and card.size_rules and not class_name.endswith("*") and deposit_named(class_name):
        return next((name for name in card.findings if categories_allowed(name) == ANY_DEPOSIT), None)
    return card.classes[role] if isinstance(role, int) else None


def rescored(rois: Sequence[Roi], analysis: Analysis | None) -> list[Roi]:
    """Give each ROI the highest score of its class inside it, and that class's colour. Other classes get no score."""
    if analysis is None or analysis.layout is None or analysis.output is None:
        return list(rois)
    findings = {analysis.roi_class(name): name for name in analysis.card.findings}
    found = []
    layout = analysis.layout
    for roi, tiles in zip(rois, tiles_under(rois, layout.coords, layout.tile_size, layout.slide_size), strict=True):
        name = findings.get(roi.class_name) or finding_meant(roi.class_name, analysis.card)
        name = name if roi.is_finding else None
        score = None
        if name is not None and analysis.fine is not None:
            score = analysis.fine.peak_in(analysis.card.findings.index(name), roi.outline)
        elif name is not None and len(tiles):
            score = float(analysis.scores(name)[tiles].max())
        colour = roi.colour if name is None else analysis.colour_of(name)
        found.append(roi if (score, colour) == (roi.score, roi.colour) else replace(roi, score=score, colour=colour))
    return found


def examples_among(rois: Sequence[Roi], background: str | None) -> list[tuple[str, Roi]]:
    """Return the checked ROIs as training examples, each with its class.

    A rejected ROI is an example of the background. If two other classes were drawn, it is an example of the other one.
    """
    named = [(roi.class_name.removeprefix(EVIDENCE_PREFIX), roi) for roi in rois if roi.is_finding]
    examples = [(name, roi) for name, roi in named if name and roi.state == "accepted"]
    classes = {name for name, _ in examples}
    for name, roi in named:
        instead = {background} if background and (background in classes or len(classes) < 2) else classes - {name}
        if roi.state == "rejected" and len(instead) == 1 and instead != {name}:
            examples.append((instead.pop(), roi))
    return examples
