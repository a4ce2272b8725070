"""Held-out predictions set against the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.features.bag import Layout
from napari_mvh.metrics import localisation, significance
from napari_mvh.metrics.peaks import local_peaks
from napari_mvh.metrics.resampling import Resamples
from napari_mvh.models.tasks.interface import Task

FORMAT_VERSION = 1
_RESAMPLES = 2000
_SLIDE_METRICS = ("auc", "accuracy", "balanced_accuracy", "ece")
"""These are null in metrics.json when no slide is held out."""


@dataclass(frozen=True)
class Verdict:
    name: str
    patient: str
    label: int
    probabilities: Floats
    class_index: int
    uncertain: bool


@dataclass(frozen=True)
class Located:
    """One slide's tile scores against its annotations."""

    positive: Mask
    scores: Floats
    dropped_positives: int
    hits: localisation.SlideHits | None
    """None without a pixel size, since FROC's lesions are defined in microns."""


def locate(truth: shapely.Geometry, layout: Layout, findings: Floats) -> Located:
    """Set a slide's tile scores against its lesions.

    `findings` is (tiles, classes of finding), taken as one. Each local peak is a detection, however low.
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
    return Located(positive, scores, dropped, hits)


@dataclass
class Evaluation:
    """The verdicts on held-out slides, from which metrics.json and the report are made."""

    task: Task
    verdicts: list[Verdict] = field(default_factory=list)
    located: list[Located] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)

    @property
    def classes(self) -> Sequence[str]:
        return self.task.classes

    @property
    def labels(self) -> Integers:
        return np.array([verdict.label for verdict in self.verdicts], int)

    @property
    def probabilities(self) -> Floats:
        return np.array([verdict.probabilities for verdict in self.verdicts]).reshape(-1, len(self.classes))

    @property
    def calls(self) -> Integers:
        return np.array([verdict.class_index for verdict in self.verdicts], int)

    @property
    def hits(self) -> list[localisation.SlideHits]:
        return [slide.hits for slide in self.located if slide.hits is not None]

    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json. A figure that the slides cannot give is None."""
        labels = self.labels
        patients = [verdict.patient for verdict in self.verdicts]
        resampled = dict.fromkeys(_SLIDE_METRICS, np.array([np.nan]))
        if patients:
            resampled = self.task.measure(Resamples(patients, _RESAMPLES), labels, self.probabilities, self.calls)
        sure = np.flatnonzero([not verdict.uncertain for verdict in self.verdicts])
        return {
            "format_version": FORMAT_VERSION,
            **{name: float(values[0]) if np.isfinite(values[0]) else None for name, values in resampled.items()},
            **self._localisation(),
            "intervals": {name: significance.interval(values[1:]) for name, values in resampled.items()},
            "uncertain_share": 1 - len(sure) / len(labels) if patients else None,
            "accuracy_when_sure": float((labels == self.calls)[sure].mean()) if len(sure) else None,
            "slides": len(labels),
            "patients": len(set(patients)),
            "classes": list(self.classes),
            "confusion": self.confusion().tolist(),
            "warnings": self.warnings,
            "left_out": self.left_out,
        }

    def confusion(self) -> Integers:
        """The confusion matrix, with true classes in rows and verdicts in columns."""
        count = len(self.classes)
        return np.bincount(self.labels * count + self.calls, minlength=count * count).reshape(count, count)

    def _localisation(self) -> dict[str, float | None]:
        if not self.located:
            return {}
        tile_auc = localisation.tile_auc(
            np.concatenate([slide.positive for slide in self.located]),
            np.concatenate([slide.scores for slide in self.located]),
            sum(slide.dropped_positives for slide in self.located),
        )
        return {"tile_auc": tile_auc, "froc": localisation.froc(self.hits)}
