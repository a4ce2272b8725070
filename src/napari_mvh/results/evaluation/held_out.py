"""Measures held-out predictions against the ground truth, and builds the content of metrics.json."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import shapely

from napari_mvh.arrays import Floats, Mask
from napari_mvh.cohorts.cohort import Member
from napari_mvh.cohorts.folds import are_by_site
from napari_mvh.features.bag import Layout
from napari_mvh.metrics import localisation
from napari_mvh.metrics.classification import binary_auc
from napari_mvh.metrics.peaks import local_peaks
from napari_mvh.models.tasks.interface import Conclusion, Task
from napari_mvh.results.evaluation import caveats
from napari_mvh.results.evaluation.figures import (
    Figures,
    allow_for_cross_validation,
    figures_of,
    figures_of_group,
    worded,
)
from napari_mvh.results.evaluation.verdicts import Verdict, Verdicts

FORMAT_VERSION = 1
_CLASS_METRICS = ("auc", "accuracy", "balanced_accuracy", "ece", "uncertain_share", "accuracy_when_sure")
"""These are null in metrics.json when no slide is held out."""
_NOT_GIVEN = "(not given)"


@dataclass(frozen=True)
class Located:
    """One slide's tile scores beside their ground truth."""

    positive: Mask
    scores: Floats
    hits: localisation.SlideHits | None
    """This is None without a pixel size, because FROC defines its lesions in microns."""


def locate(truth: shapely.Geometry, layout: Layout, findings: Floats) -> Located:
    """Compare a slide's tile scores with its lesions.

    `findings` is (tiles, classes of finding), and the classes are summed. Each local peak is a detection, however low.
    """
    scores = findings.sum(1)
    positive, dropped = localisation.tile_truth(truth, layout.coords, layout.tile_size)
    hits = None
    if layout.pixel_um is not None:
        peaks = local_peaks(layout.positions, scores)
        hits = localisation.match_detections(
            shapely.transform(truth, lambda points: points * layout.pixel_um),
            layout.centres[peaks] * layout.pixel_um,
            scores[peaks],
        )
    # Annotated tiles that were never analysed score 0, so that a harsh tissue filter cannot inflate the tile AUC.
    return Located(np.r_[positive, np.ones(dropped, bool)], np.r_[scores, np.zeros(dropped)], hits)


@dataclass
class Evaluation:
    """The verdicts on held-out slides, from which metrics.json and the report are made.

    Its properties are cached, so add all verdicts before reading any.
    """

    task: Task
    verdicts: list[Verdict] = field(default_factory=list)
    located: list[Located] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    joined: dict[str, Conclusion] = field(default_factory=dict)
    """For a model that learned from patient bags, its prediction for each patient's joined slides."""
    subgroup_titles: Sequence[str] = ()
    cohort: Sequence[Member] = ()
    """In a study, all its slides, including those that were only trained on."""

    @cached_property
    def slides(self) -> Verdicts:
        return Verdicts(self.task, self.verdicts)

    @cached_property
    def patients(self) -> Verdicts:
        return self.slides.by_patient(self.joined)

    @property
    def is_by_patient(self) -> bool:
        return self.task.is_of_patients or bool(self.joined)

    @property
    def leading(self) -> Verdicts:
        """The verdicts that the headline metrics are computed on: the patients' or the slides'."""
        return self.patients if self.is_by_patient else self.slides

    @property
    def hits(self) -> list[localisation.SlideHits]:
        return [slide.hits for slide in self.located if slide.hits is not None]

    @cached_property
    def has_folds_by_site(self) -> bool:
        return are_by_site([row.site for row in self.verdicts], [row.fold for row in self.verdicts])

    @cached_property
    def figures(self) -> Figures:
        return self._figures_of(self.leading)

    def _figures_of(self, verdicts: Verdicts) -> Figures:
        if not len(verdicts):
            unknown = dict.fromkeys(
                [self.task.primary_metric.key, *(_CLASS_METRICS if self.task.has_probabilities else ())]
            )
            return {"count": 0, **unknown, "intervals": dict(unknown)}
        figures = figures_of(verdicts, by_site=self.has_folds_by_site)
        if self.cohort and len({row.fold for row in verdicts.rows}) > 1:
            allow_for_cross_validation(figures, self.task.primary_metric)
        return figures

    @cached_property
    def beats_chance(self) -> bool | None:
        """Whether the model is better than chance.

        It is None if the slides cannot tell, as when all are of one class.
        """
        is_known = self.figures[self.task.primary_metric.key] is not None
        return caveats.beats_chance(self.leading, self.figures) if is_known else None

    @cached_property
    def site_alone(self) -> Figures | None:
        return caveats.site_alone(self.task, self.cohort or [row.member for row in self.verdicts])

    @property
    def is_confounded(self) -> bool:
        return caveats.is_confounded(self.task, self.site_alone, self.figures)

    def doubted(self) -> "Evaluation":
        """Return a copy in which every verdict is marked uncertain."""
        joined = {patient: conclusion._replace(uncertain=True) for patient, conclusion in self.joined.items()}
        return replace(self, verdicts=[verdict.doubted() for verdict in self.verdicts], joined=joined)

    def summary(self, kind: str = "held-out") -> str:
        """State the main metric, and on how many slides or patients of this `kind` it was measured."""
        key, title, _ = self.task.primary_metric
        return f"{worded(self.figures, key, title)} on {len(self.leading)} {kind} {self._unit}s"

    @property
    def _unit(self) -> str:
        return "patient" if self.is_by_patient else "slide"

    def metrics(self) -> Figures:
        """Return the content of metrics.json. A metric that is undefined on these slides is None."""
        task = self.task
        is_alike = len(self.patients) == len(self.slides) and not self.joined
        other = self.figures if is_alike else self._figures_of(self.slides if self.is_by_patient else self.patients)
        by_slide, by_patient = (other, self.figures) if self.is_by_patient else (self.figures, other)
        return {
            "format_version": FORMAT_VERSION,
            "task": task.kind,
            "unit": self._unit,
            **self.figures,
            **self._localisation(),
            "slides": len(self.slides),
            "patients": len(set(self.slides.patients)),
            "classes": list(task.probability_names),
            "positive": [task.verdicts[index] for index in task.positives],
            "beats_chance": self.beats_chance,
            "resampled": "sites and patients" if self.has_folds_by_site else "patients",
            "by_slide": by_slide,
            "by_patient": by_patient,
            **self._groups(),
            "site_alone": self.site_alone,
            "warnings": [*self._caveats(by_slide), *self.warnings],
            "left_out": self.left_out,
        }

    def _groups(self) -> Figures:
        rows = self.leading.rows

        def by(keys: Sequence[str]) -> Figures:
            groups = self.leading.split(keys)
            return {key or _NOT_GIVEN: figures_of_group(groups[key]) for key in sorted(groups, key=_naturally)}

        spelling = {row.site: row.member.row.site for row in reversed(rows)}
        subgroups = zip(*(row.member.row.subgroups for row in rows), strict=True)
        return {
            "by_fold": by([row.fold for row in rows]) if any(row.fold for row in rows) else {},
            "by_site": by([spelling[row.site] for row in rows]) if any(spelling) else {},
            "by_subgroup": {title: by(keys) for title, keys in zip(self.subgroup_titles, subgroups, strict=False)},
        }

    def _caveats(self, by_slide: Figures) -> list[str]:
        found = []
        if self.beats_chance is False:
            found.append(f"The model cannot be told from chance here: {self.summary()}.")
        advice = "Read the metrics for each site."
        if self.cohort:
            advice = "Folds by site (--by-site) show how much of the performance remains."
        if self.has_folds_by_site:
            advice = "The folds are by site, so these metrics do not profit from that."
        if self.site_alone is not None and self.is_confounded:
            found.append(
                f"The site alone predicts the label: {worded(self.site_alone, *self.task.primary_metric[:2])}. "
                f"A model can score by recognising the hospital instead of the disease. {advice}"
            )
        if self.verdicts:
            found += caveats.missed_guarantees(
                self.figures if self.joined else by_slide, self.verdicts[0].rule, self.task
            )
        if mixed := len(set(self.slides.patients)) - len(self.patients):
            found.append(f"{mixed} patients have slides with different labels, and are not in the metrics by patient.")
        return found

    def _localisation(self) -> dict[str, float | None]:
        if not self.located:
            return {}
        positive = np.concatenate([slide.positive for slide in self.located])
        scores = np.concatenate([slide.scores for slide in self.located])
        return {"tile_auc": binary_auc(positive, scores), "froc": localisation.froc(self.hits)}


def _naturally(name: str) -> tuple[int, str]:
    return len(name) * name.isdigit(), name.casefold()
