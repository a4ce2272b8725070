"""Infers the order of grades from their names."""

import re
from collections.abc import Sequence

from napari_mvh.cohorts.numbers import read_numbers
from napari_mvh.cohorts.spelling import label_key

_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}
_NUMBERED = re.compile(r"(?P<stem>\D*?) ?(?P<number>\d+|(?<![^\W\d_])(?:iv|v|i{1,3}))(?P<rest> ?[a-e]?\d?\+?)")
_NOT_ASSESSED = re.compile(r"([cp]?[gtnm]|grade |stage )x")
_LOWEST = re.compile(r"\D*0\+?|-.*|negative|absent")
_SCALES = (
    (
        *("none negative absent normal benign", "minimal", "low mild weak"),
        *("intermediate moderate medium equivocal", "high severe strong marked positive"),
    ),
    ("well", "moderately moderate", "poorly poor", "undifferentiated"),
)
"""Each scale lists its steps from the lowest, and each step lists the words that can name it."""


def is_not_assessed(label: str) -> bool:
    """Whether the label means "cannot be assessed", as GX and pTX do."""
    return _NOT_ASSESSED.fullmatch(label_key(label)) is not None


def natural_order(labels: Sequence[str]) -> list[str] | None:
    """Sort the labels from the lowest grade up. Return None unless their names make the order clear."""
    nothing = [label for label in labels if label_key(label) == "none"]
    if nothing and (others := natural_order([label for label in labels if label not in nothing])):
        # Beside a grade of 0 or "negative", it may instead be the None that Python writes for a missing value.
        return None if _LOWEST.fullmatch(label_key(others[0])) else nothing + others
    for ranks in (_as_numbers(labels), _as_numbered(labels), *(_on_scale(labels, scale) for scale in _SCALES)):
        if ranks is not None and len(set(ranks)) == len(labels):
            return [label for _, label in sorted(zip(ranks, labels, strict=True))]
    return None


def _as_numbers(labels: Sequence[str]) -> list[tuple[float, str]] | None:
    values, _ = read_numbers(labels)
    return [(values[label], "") for label in labels] if len(values) == len(labels) else None


def _as_numbered(labels: Sequence[str]) -> list[tuple[float, str]] | None:
    """Rank labels that differ by a number, such as G1 and G2, T1a and T2, Stage IIA and Stage IV, or 0, 1+ and 2+."""
    found = [match for label in labels if (match := _NUMBERED.fullmatch(label_key(label)))]
    if len(found) < len(labels) or len({match["stem"] for match in found}) > 1:
        return None
    return [(_ROMAN.get(match["number"]) or int(match["number"]), match["rest"].strip()) for match in found]


def _on_scale(labels: Sequence[str], scale: Sequence[str]) -> list[tuple[float, str]] | None:
    ranks: list[tuple[float, str]] = []
    for label in labels:
        words = set(re.findall(r"\w+", label_key(label))) - {"grade", "risk", "differentiated", "dysplasia"}
        steps = [rank for rank, names in enumerate(scale) if len(words) == 1 and words <= set(names.split())]
        if not steps:
            return None
        ranks.append((steps[0], ""))
    return ranks
