"""How many nodes there are of each category, as far as that can be known."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import or_

from napari_mvh.models.size_rules import Category

DEPOSIT_CATEGORIES = (Category.MACROMETASTASIS, Category.MICROMETASTASIS, Category.ISOLATED_TUMOUR_CELLS)


@dataclass(frozen=True)
class NodeTally:
    """The category of each node, gravest first, at best and at worst.

    The two differ when nobody knows whether two deposits lie in the same node.
    """

    least: tuple[Category, ...]
    most: tuple[Category, ...]
    seen: Counter[Category]
    """How many nodes could have each category, going by the deposits of that category that were seen."""

    @classmethod
    def of(cls, count: int, least: Sequence[Category], *worse: Sequence[Category]) -> "NodeTally":
        """Fit a number of nodes to the mildest reading of the evidence, and to any graver readings."""
        readings = [_fitted(count, each) for each in (least, *worse)]
        most = tuple(map(max, zip(*readings, strict=True)))
        return cls(readings[0], most, reduce(or_, map(Counter, (least, *worse))))

    @classmethod
    def of_levels(cls, count: int, levels: Iterable["NodeTally"]) -> "NodeTally":
        """Join levels of one block. At best their deposits lie in the same nodes, and at worst in different ones."""
        levels = list(levels)
        apart = cls.total(levels)
        in_the_same = map(max, zip(*(_fitted(count, level.least) for level in levels), strict=True))
        return cls(tuple(in_the_same), _fitted(count, apart.most), apart.seen)

    @classmethod
    def total(cls, parts: Iterable["NodeTally"]) -> "NodeTally":
        parts = list(parts)
        count = sum(part.examined for part in parts)
        least = _fitted(count, chain(*(part.least for part in parts)))
        most = _fitted(count, chain(*(part.most for part in parts)))
        return cls(least, most, sum((part.seen for part in parts), Counter()))

    @property
    def examined(self) -> int:
        return len(self.least)

    @property
    def is_settled(self) -> bool:
        return self.least == self.most

    @property
    def positive(self) -> tuple[int, int]:
        """The fewest and the most nodes with at least a micrometastasis."""
        return self._at_least(Category.MICROMETASTASIS)

    def with_only(self, category: Category) -> tuple[int, int]:
        """Return the fewest and the most nodes whose gravest deposit is of a category."""
        (fewest, most), (fewest_graver, most_graver) = self._at_least(category), self._at_least(category + 1)
        return max(0, fewest - most_graver), min(most - fewest_graver, self.seen[category])

    def _at_least(self, severity: int) -> tuple[int, int]:
        return sum(node >= severity for node in self.least), sum(node >= severity for node in self.most)


def _fitted(count: int, nodes: Iterable[Category]) -> tuple[Category, ...]:
    """Sort nodes, and fill them up with negative ones or drop the mildest, so that there are `count`."""
    return (*sorted(nodes, reverse=True), *[Category.NEGATIVE] * count)[:count]


def range_text(fewest: int, most: int) -> str:
    return str(fewest) if fewest == most else f"{fewest} to {most}"
