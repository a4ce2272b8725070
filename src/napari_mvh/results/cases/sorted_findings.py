"""Sorting a slide's findings and counted cells into its nodes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from napari_mvh.arrays import Floats
from napari_mvh.regions.polygons import Area
from napari_mvh.regions.roi import Roi
from napari_mvh.results.cases.cell_counts import Cells, cells_among
from napari_mvh.results.cases.node_counting import counted_as
from napari_mvh.results.nodes import node_of
from napari_mvh.results.remarks import Remarks


class SortedFindings:
    """A place is the index of a node that counts, or None for all that lies in no such node."""

    def __init__(self, rois: Sequence[Roi], nodes: Sequence[Area], remarks: Remarks) -> None:
        self._nodes = nodes
        self._owners: dict[int | None, int | None] = {**dict(enumerate(counted_as(nodes, remarks))), None: None}
        self.places = [place for place, owner in self._owners.items() if owner == place]
        """None comes last."""
        self._in_outline: dict[int | None, list[Roi]] = defaultdict(list)
        for roi in rois:
            is_points = isinstance(roi.outline, shapely.MultiPoint) and len(nodes) > 1
            for part in [replace(roi, outline=point) for point in roi.outline.geoms] if is_points else [roi]:
                self._in_outline[node_of(part.outline, nodes)].append(part)

    def at(self, place: int | None) -> list[Roi]:
        return [roi for outline in self._outlines_of(place) for roi in self._in_outline[outline]]

    def cells(self, marks: Floats, pixel_um: tuple[float, float]) -> dict[int | None, Cells]:
        """Return the cells in each place's fullest section, since AJCC does not add up halves or levels."""
        nearest = np.full(len(marks), None)
        if self._nodes:  # An outline may miss the sinus under the capsule, which is where single cells lie.
            nearest = shapely.STRtree(self._nodes).nearest(shapely.points(marks))
        found = {}
        for place in self.places:
            outlines = self._outlines_of(place)
            sections = [cells_among(self._in_outline[each], marks[nearest == each], pixel_um) for each in outlines]
            found[place] = Cells(*map(max, zip(*sections, strict=True)))
        return found

    def _outlines_of(self, place: int | None) -> list[int | None]:
        return [outline for outline, owner in self._owners.items() if owner == place]
