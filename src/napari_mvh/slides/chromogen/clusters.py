"""Joining the pieces of chromogen into whole clusters, across the borders of blocks and across narrow gaps."""

from collections.abc import Sequence

import numpy as np
import scipy
import shapely
from numpy.typing import NDArray

from napari_mvh.slides.chromogen.cells import DOUBTFUL, PASSED
from napari_mvh.slides.chromogen.search import Piece

_WIDEST_GAP_UM = 10
"""Cells count as touching across a gap that is narrower than a tumour cell, since tissue shrinks in processing."""
_BRIDGE_UM = 4
_MOST_NEAR_MISSES = 2000
_TOLERANCE_SHARE = 0.001
"""An outline is exact to this share of its size, so that a large one has few enough vertices to be edited."""
_LEAST_HOLE_SHARE, _LEAST_HOLE_UM2 = 0.002, 2000


def join_pieces(pieces: Sequence[Piece], mpp: float) -> list[Piece]:
    """Return the findings, the ink, the doubtful patches, and the best of the near misses."""
    broad = [piece for piece in pieces if piece.score >= DOUBTFUL or piece.is_ink]
    judged = [piece for group in _groups(broad, 0)[0] for piece in _as_most_of_it(group)]
    groups, gaps = _groups([piece for piece in judged if piece.score >= PASSED], _WIDEST_GAP_UM / mpp)
    bridges = [list(shapely.buffer(lines, _BRIDGE_UM / 2 / mpp, quad_segs=2)) for lines in gaps]
    findings = [_joined(group, own, mpp) for group, own in zip(groups, bridges, strict=True)]
    doubtful = [piece for piece in judged if piece.score < PASSED]
    weak = [piece for piece in pieces if piece.score < DOUBTFUL and not piece.is_ink]
    others = [_joined(group, [], mpp) for kind in (doubtful, weak) for group in _groups(kind, 0)[0]]
    others = sorted(others, key=lambda piece: (not piece.is_ink, -piece.score))[:_MOST_NEAR_MISSES]
    inside = set(_tree_of(others).query(_outlines_of(findings), "intersects")[1].tolist())
    return [*findings, *(piece for index, piece in enumerate(others) if piece.is_ink or index not in inside)]


def _as_most_of_it(patch: list[Piece]) -> list[Piece]:
    """Give all pieces of a patch the judgement of most of its area. A block may see too little of it to judge."""
    by_score = sorted(patch, key=lambda piece: piece.score)
    areas = np.cumsum([piece.outline.area for piece in by_score])
    middle = by_score[int(areas.searchsorted(areas[-1] / 2))]
    return [middle._replace(outline=piece.outline) for piece in patch]


def _groups(pieces: list[Piece], reach_px: float) -> tuple[list[list[Piece]], list[list[shapely.Geometry]]]:
    """Group the pieces that lie within reach of each other. Also return the lines across each group's gaps."""
    if not pieces:
        return [], []
    outlines = _outlines_of(pieces)
    first, second = _tree_of(pieces).query(outlines, "dwithin", distance=reach_px)
    first, second = first[first < second], second[first < second]
    links = scipy.sparse.coo_array((np.ones(len(first)), (first, second)), (len(pieces),) * 2)
    count, labels = scipy.sparse.csgraph.connected_components(links, directed=False)
    groups: list[list[Piece]] = [[] for _ in range(count)]
    gaps: list[list[shapely.Geometry]] = [[] for _ in range(count)]
    for label, piece in zip(labels, pieces, strict=True):
        groups[label].append(piece)
    for label, line in zip(labels[first], shapely.shortest_line(outlines[first], outlines[second]), strict=True):
        gaps[label] += [line] * (line.length > 0)
    return groups, gaps


def _joined(group: list[Piece], bridges: list[shapely.Geometry], mpp: float) -> Piece:
    whole = shapely.union_all([*_outlines_of(group), *bridges])
    least_hole = max(_LEAST_HOLE_UM2 / mpp**2, _LEAST_HOLE_SHARE * whole.area)
    parts = [
        shapely.Polygon(part.exterior, [ring for ring in part.interiors if shapely.Polygon(ring).area > least_hole])
        for part in shapely.get_parts(whole)
        if isinstance(part, shapely.Polygon)
    ]
    outline = shapely.union_all(parts).simplify(_TOLERANCE_SHARE * whole.area**0.5)
    return max(group, key=lambda piece: (piece.is_ink, piece.score))._replace(outline=outline)


def _outlines_of(pieces: Sequence[Piece]) -> NDArray[np.object_]:
    return np.array([piece.outline for piece in pieces], object)


def _tree_of(pieces: Sequence[Piece]) -> shapely.STRtree:
    return shapely.STRtree(_outlines_of(pieces))
