"""Joins the strokes of an outline that was drawn in several parts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from napari_mvh.arrays import Floats

_REACH = 0.1
"""Two ends meet if they are closer than this share of the shorter stroke's length."""
_NEAREST_ENDS = 6


class Chain(NamedTuple):
    strokes: list[int]
    points: Floats
    is_closed: bool


def join_strokes(strokes: Sequence[Floats]) -> list[Chain]:
    """Find the chains of strokes whose ends meet, in whichever order and direction they were drawn.

    A stroke whose own two ends meet is a closed chain by itself. A stroke that meets nothing is in no chain.
    """
    drawn = [number for number, points in enumerate(strokes) if len(points) > 1]
    lines = [strokes[number] for number in drawn]
    partner = _pair_ends(lines) if lines else {}
    loose = [end for end in range(2 * len(lines)) if end not in partner and end ^ 1 in partner]
    chains = []
    used: set[int] = set()
    for start in (*loose, *partner):
        entries = []
        end: int | None = start
        while end is not None and end // 2 not in used:
            used.add(end // 2)
            entries.append(end)
            end = partner.get(end ^ 1)
        parts = [lines[entry // 2][:: -1 if entry % 2 else 1] for entry in entries]
        if parts and (end is not None or all(map(_is_left_open, parts))):
            chains.append(Chain([drawn[entry // 2] for entry in entries], np.concatenate(parts), end is not None))
    return chains


def _pair_ends(lines: Sequence[Floats]) -> dict[int, int]:
    """Pair the ends that meet, starting with the nearest. Line n has the ends 2n and 2n + 1."""
    ends = np.array([points[at] for points in lines for at in (0, -1)])
    lengths = np.repeat([_steps(points).sum() for points in lines], 2)
    distances, nearest = scipy.spatial.KDTree(ends).query(ends, min(_NEAREST_ENDS, len(ends)))
    pairs = [(float(np.hypot(*(ends[end] - ends[end + 1]))), False, end, end + 1) for end in range(0, len(ends), 2)]
    # Two outlines that are each nearly closed stay separate, even if they start side by side.
    is_open = [_gap(points) > _REACH * _steps(points).sum() for points in lines]
    pairs += [
        (distance, True, end, other)
        for end in range(len(ends))
        for distance, other in zip(distances[end].tolist(), nearest[end].tolist(), strict=True)
        if end // 2 != other // 2 and is_open[end // 2] and is_open[other // 2]
    ]
    partner: dict[int, int] = {}
    for distance, _, end, other in sorted(pairs):
        if distance <= _REACH * min(lengths[end], lengths[other]) and end not in partner and other not in partner:
            partner |= {end: other, other: end}
    return partner


def _steps(points: Floats) -> Floats:
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


def _gap(points: Floats) -> float:
    return float(np.linalg.norm(points[-1] - points[0]))


def _is_left_open(points: Floats) -> bool:
    """Whether the gap between a stroke's ends is too long to be just the implied last edge of a polygon."""
    return len(points) == 2 or _gap(points) > 2 * _steps(points).max()
