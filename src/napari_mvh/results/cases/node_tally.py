"""How many nodes there are of each category, as far as that can be known."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest

from napari_mvh.models.size_rules import Category

DEPOSIT_CATEGORIES = (Category.MACROMETASTASIS, Category.MICROMETASTASIS, Category.ISOLATED_TUMOUR_CELLS)


@dataclass(frozen=True)
class NodeTally:
    """The category of each node, gravest first, at best and at worst.

    The two differ when nobody knows whether two deposits lie in the same node.
    """

    least: tuple[Category, ...]
    most: tuple[Category, ...]

    @classmethod
    def of(cls, count: int, least: Iterable[Category], most: Iterable[Category] = ()) -> "NodeTally":
        """Fit two lists to a number of nodes. They are filled up with negative nodes, or lose their mildest."""
        best, worst = ((*sorted(each, reverse=True), *[Category.NEGATIVE] * count)[:count] for each in (least, most))
        return cls(best, tuple(map(max, best, worst)))

    @classmethod
    def of_levels(cls, count: int, levels: Iterable["NodeTally"]) -> "NodeTally":
        """Join levels of one block. At best their deposits lie in the same nodes, and at worst in different ones."""
        levels = list(levels)
        in_the_same = map(max, zip_longest(*(level.least for level in levels), fillvalue=Category.NEGATIVE))
        return cls.of(count, in_the_same, chain(*(level.most for level in levels)))

    @classmethod
    def total(cls, parts: Iterable["NodeTally"]) -> "NodeTally":
        parts = list(parts)
        least, most = list(chain(*(part.least for part in parts))), chain(*(part.most for part in parts))
        return cls.of(len(least), least, most)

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
        return max(0, fewest - most_graver), most - fewest_graver

    def _at_least(self, severity: int) -> tuple[int, int]:
        return sum(node >= severity for node in self.least), sum(node >= severity for node in self.most)


def range_text(fewest: int, most: int) -> str:
    return str(fewest) if fewest == most else f"{fewest} to {most}"
