"""Findings that a model outlines itself, because they are too small to be traced from a score map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from napari_mvh.regions.polygons import Area, clean

_JUDGED_SHARE = 0.8
"""With this share of it judged, a finding is not proposed again. Two analyses never draw quite the same border."""


@dataclass(frozen=True)
class Outlined:
    area: Area
    peak_score: float

    @property
    def rank(self) -> tuple[float, float]:
        """A key that sorts the best first. If the scores are equal to three decimals, the larger comes first."""
        return -round(self.peak_score, 3), -self.area.area

    def outline(self) -> Area:
        return self.area


def still_open(findings: Sequence[Outlined], threshold: float, decided: shapely.Geometry) -> list[Outlined]:
    """Return the findings that reach the threshold, without the area that a reviewer has already judged."""
    kept = [finding for finding in findings if finding.peak_score >= threshold]
    shapely.prepare(decided)
    touched = shapely.intersects(decided, np.array([finding.area for finding in kept], object))
    left = []
    for finding, is_touched in zip(kept, touched, strict=True):
        if not is_touched:
            left.append(finding)
        elif (rest := clean(finding.area - decided)).area > (1 - _JUDGED_SHARE) * finding.area.area:
            left.append(Outlined(rest, finding.peak_score))
    return left
