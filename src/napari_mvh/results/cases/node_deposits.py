"""The category of one node on one slide, from its deposits' size, its cells and the reviewer's word."""

from dataclasses import dataclass
from functools import cached_property

from napari_mvh.models.size_rules import MOST_ISOLATED_CELLS, Category, SizeRules
from napari_mvh.regions.extent import Span
from napari_mvh.results.cases.cell_counts import Cells
from napari_mvh.results.remarks import SetCategory


@dataclass(frozen=True)
class NodeDeposits:
    """The largest deposit in one node, according to the review and according to the model alone."""

    number: int | None
    """It is None for what lies in no outlined node, which is the whole slide if the model has outlined none."""
    rules: SizeRules
    largest: Span | None
    by_the_model: Span | None
    cells: Cells
    said: SetCategory | None

    @property
    def by_size(self) -> Category:
        return self.rules.category(self.largest and self.largest.length_mm)

    @cached_property
    def measured(self) -> Category:
        return max(self.by_size, self.rules.category(None, self.cells.at_least))

    @property
    def is_set(self) -> bool:
        """A category that the reviewer set never hides a graver deposit that was outlined afterwards."""
        return self.said is not None and self.measured <= max(self.said.category, self.said.instead_of)

    @property
    def category(self) -> Category:
        return self.said.category if self.said and self.is_set else self.measured

    @property
    def contradiction(self) -> str:
        """Say how a set category disagrees with the outlines. Scattered cells may well be a micrometastasis."""
        if self.said is None or self.said.category == self.measured:
            return ""
        if (self.said.category, self.measured) == (Category.MICROMETASTASIS, Category.ISOLATED_TUMOUR_CELLS):
            return ""
        evidence = "its outlines give" if self.measured == self.by_size else "its count of cells gives"
        given = f"{evidence} {self.measured.text}" if self.measured else "it has no outline"
        return (
            f"{self._name} is set to {self.said.category.text}, but {given}{'' if self.is_set else ', which counts'}."
        )

    @property
    def question(self) -> str:
        if self.is_set or self.measured.is_positive or not self.cells.may_be_too_many:
            return ""
        doubt = f"may hold more than {MOST_ISOLATED_CELLS} tumour cells, which would be a micrometastasis"
        return f"{self._name} {doubt}. Count them, or set its category in the Case tab."

    @property
    def _name(self) -> str:
        return "The tissue" if self.number is None else f"Node {self.number}"
