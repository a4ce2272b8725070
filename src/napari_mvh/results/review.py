"""What a person has made of a slide. It outlives every analysis, because it holds nothing that one could replace."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import shapely

from napari_mvh.arrays import Mask
from napari_mvh.cohorts.outline_classes import OutlineClasses, OutlineSettings, class_key
from napari_mvh.errors import OtherSlideError
from napari_mvh.models.card import ModelCard
from napari_mvh.models.tasks.subtyping import EVIDENCE_PREFIX
from napari_mvh.regions.formats.geojson import load_geojson, rois_in, write_geojson
from napari_mvh.regions.formats.reading import blaming
from napari_mvh.regions.from_scores import outline
from napari_mvh.regions.roi import Roi, tiles_under
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.remarks import Remarks, now
from napari_mvh.slides.files.keys import is_same_slide
from napari_mvh.slides.slide import MAX_MPP, MIN_MPP
from napari_mvh.slides.tissue.tissue_map import TissueEdits, TissueMap

REVIEW_FILE = "review.geojson"


@dataclass(frozen=True)
class Review:
    """A person's decisions on one slide. Each change gives a new review, so undoing is going back to an older one."""

    kept: tuple[Roi, ...] = ()
    """ROIs that a person drew, imported, changed, accepted or rejected."""
    replaced: tuple[Roi, ...] = ()
    """The model's ROIs as they were before a person changed or deleted them."""
    tissue_edits: TissueEdits = field(default_factory=TissueEdits)
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """By the model's digest, or else its name, since one model's scores say nothing about another's."""
    mpp: float | None = None
    finished: bool = False
    slide_key: str = ""
    """The reviewed slide's content key, since a results folder may later be filled from another of the same name."""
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
        """This review as the successor of another. A change to what was signed for takes the tick away."""
        has_changed = earlier.finished and self.finished and self.decisions != earlier.decisions
        return replace(self, finished=False) if has_changed else self

    @property
    def decisions(self) -> tuple[object, ...]:
        """All that the tick "Reviewed" stands for. Rulers and comments are not among it."""
        only_annotated = ("model", "open")
        judged = {(r.identity, r.state) for r in self.kept if not r.is_ruler and (r.source, r.state) != only_annotated}
        return judged, {roi.identity for roi in self.replaced}, self.tissue_edits, self.thresholds, self.mpp

    def as_of(self, analysis: Analysis) -> "Review":
        """This review beside an analysis. It is no longer finished if that brings ROIs which nobody has checked."""
        if self.finished and self.finished_on != analysis.key and any(r.state == "open" for r in self.rois(analysis)):
            return replace(self, finished=False)
        return self

    def is_ahead_of(self, analysis: Analysis) -> bool:
        """Whether it corrects the pixel size or the tissue, and the analysis is from before that."""
        tissue = analysis.tissue
        if tissue is None:
            return False
        has_edits = self.tissue_edits != TissueEdits()
        is_painted_since = has_edits and (tissue.edited(self.tissue_edits).tissue != tissue.tissue).any()
        return bool(is_painted_since) or self.mpp not in (None, analysis.settings.mpp)

    def threshold(self, analysis: Analysis) -> float:
        card = analysis.card
        # A name stands only for a model from before there were digests, and never for its successor of that name.
        old_name = card.name if card.format_version == 1 else card.formerly
        return self.thresholds.get(card.digest, self.thresholds.get(old_name, analysis.threshold))

    def with_threshold(self, analysis: Analysis, threshold: float) -> "Review":
        return replace(self, thresholds={**self.thresholds, analysis.card.digest or analysis.card.name: threshold})

    def rois(self, analysis: Analysis | None) -> list[Roi]:
        """The ROIs to show, best first: the review's own, and the model's wherever a person has not decided."""
        decided = [*self.replaced, *(roi for roi in self.kept if roi.source == "model")]
        proposed = [] if analysis is None else analysis.rois(self.threshold(analysis), without=decided)
        rois = [*proposed, *self.kept]
        areas = shapely.area([roi.outline for roi in rois])
        scores = [-1 if roi.score is None else round(roi.score, 6) for roi in rois]
        return [rois[index] for index in np.lexsort((-areas, np.negative(scores)))]

    def changing(self, removed: Iterable[Roi] = (), added: Iterable[Roi] = ()) -> "Review":
        """A review with some ROIs exchanged.

        `removed` are among `rois`. To reshape, relabel or judge an ROI, remove it and add its successor.
        """
        gone = {roi.identity: roi for roi in removed}
        kept = {roi.identity: roi for roi in self.kept if roi.identity not in gone}
        kept |= {roi.identity: roi for roi in added}
        still_the_models = {key for key, roi in kept.items() if roi.source == "model"}
        lost = [roi for key, roi in gone.items() if roi.source == "model" and key not in still_the_models]
        return replace(self, kept=tuple(kept.values()), replaced=(*self.replaced, *lost))

    def with_tissue(self, before: TissueMap, painted: Mask) -> "Review":
        """A review with a painted mask. The difference is kept as outlines, which hold for any model's tile grid."""
        added, removed = (_outline_of(cells, before) for cells in (painted & ~before.tissue, before.tissue & ~painted))
        old = self.tissue_edits
        edits = TissueEdits((old.added - removed) | added, (old.removed - added) | removed)
        return replace(self, tissue_edits=edits)

    def save(self, path: Path, pixel_um: tuple[float, float] | None, qupath_origin: tuple[int, int]) -> None:
        rest = {
            "replaced": [{"class": roi.class_name, "outline": roi.outline.wkt} for roi in self.replaced],
            "tissue_added": self.tissue_edits.added.wkt,
            "tissue_removed": self.tissue_edits.removed.wkt,
            "thresholds": self.thresholds,
            "mpp": self.mpp,
            "finished": self.finished,
            "finished_on": self.finished_on,
            "slide_key": self.slide_key,
            "remarks": self.remarks.model_dump(mode="json", exclude_defaults=True),
        }
        write_geojson(path, self.kept, pixel_um, qupath_origin, {"review": rest})

    @classmethod
    def read(cls, path: Path, slide_key: str) -> "Review":
        """Read a review; an empty one, if there is no file."""
        if not path.exists():
            return cls()
        content = load_geojson(path)
        kept = tuple(rois_in(content, path))
        if (rest := content.get("review")) is None:  # QuPath has saved over it
            return cls(kept)
        with blaming("its record of the review", path):
            replaced = [Roi(shapely.from_wkt(old["outline"]), str(old["class"])) for old in rest["replaced"]]
            edits = TissueEdits(*(shapely.from_wkt(str(rest[key])) for key in ("tissue_added", "tissue_removed")))
            thresholds = {name: float(value) for name, value in rest["thresholds"].items()}
            if not is_same_slide(rest["slide_key"], slide_key):
                raise OtherSlideError("is the review of another slide, and is not shown.", path)
            if rest["mpp"] is not None and not MIN_MPP <= rest["mpp"] <= MAX_MPP:
                raise ValueError("its pixel size is not plausible")
            finished = bool(rest["finished"])
            finished_on = str(rest.get("finished_on", ""))
            remarks = Remarks.model_validate(rest.get("remarks", {}))
            return cls(kept, tuple(replaced), edits, thresholds, rest["mpp"], finished, slide_key, finished_on, remarks)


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
    """The model's finding that an ROI's class stands for, as "Tumor" and "Tumor: Invasive" do for "tumour"."""
    role = outline_classes(card).role_of(class_name)
    return card.classes[role] if isinstance(role, int) else None


def rescored(rois: Sequence[Roi], analysis: Analysis | None) -> list[Roi]:
    """The ROIs, each with its class's highest score and colour in the analysis. Other classes have no score."""
    if analysis is None or analysis.layout is None or analysis.output is None:
        return list(rois)
    findings = {analysis.roi_class(name): name for name in analysis.card.findings}
    found = []
    layout = analysis.layout
    for roi, tiles in zip(rois, tiles_under(rois, layout.coords, layout.tile_size, layout.slide_size), strict=True):
        name = findings.get(roi.class_name) or finding_meant(roi.class_name, analysis.card)
        score = None
        if name is not None and analysis.fine is not None:
            score = analysis.fine.peak_in(analysis.card.findings.index(name), roi.outline)
        elif name is not None and len(tiles):
            score = float(analysis.scores(name)[tiles].max())
        colour = roi.colour if name is None else analysis.colour_of(name)
        found.append(roi if (score, colour) == (roi.score, roi.colour) else replace(roi, score=score, colour=colour))
    return found


def examples_among(rois: Sequence[Roi], background: str | None) -> list[tuple[str, Roi]]:
    """The ROIs that are examples, each with its class. An unchecked one is none.

    A rejected one shows the background, but never adds that as a third class: of two others, it shows the other.
    """
    named = [(roi.class_name.removeprefix(EVIDENCE_PREFIX), roi) for roi in rois if not roi.is_ruler]
    examples = [(name, roi) for name, roi in named if name and roi.state == "accepted"]
    classes = {name for name, _ in examples}
    for name, roi in named:
        instead = {background} if background and (background in classes or len(classes) < 2) else classes - {name}
        if roi.state == "rejected" and len(instead) == 1 and instead != {name}:
            examples.append((instead.pop(), roi))
    return examples


@dataclass(frozen=True)
class Total:
    class_name: str
    area_mm2: float
    tissue_share: float


def totals(rois: Sequence[Roi], analysis: Analysis) -> list[Total]:
    """The area of each class's ROIs that are not rejected; overlaps count once. Only lesions have an area to state."""
    if not analysis.card.task.is_focal or analysis.tissue is None or analysis.layout is None:
        return []
    by_class: dict[str, list[shapely.Geometry]] = {name: [] for name in analysis.card.findings}
    spellings: dict[str, str] = {}
    for roi in rois:
        if roi.is_area and roi.state != "rejected":
            name = finding_meant(roi.class_name, analysis.card) or roi.class_name
            by_class.setdefault(spellings.setdefault(class_key(name), name), []).append(roi.outline)
    tissue = analysis.tissue
    mm2_per_pixel = np.prod(analysis.layout.pixel_um or 0) / 1e6
    found = []
    for name, outlines in by_class.items():
        area = shapely.union_all(outlines)
        share = (tissue.cells_in(area) & tissue.tissue).sum() / max(1, tissue.tissue.sum())
        found.append(Total(name, float(area.area * mm2_per_pixel), float(share)))
    return found
