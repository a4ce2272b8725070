"""The rules that classify lymph-node deposits by size, and derive a case's pN stage from its nodes."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Self

from pydantic import Field, model_validator

from napari_mvh.settings import Settings

STAGES = ("pN0", "pN0(i+)", "pN1mi", "pN1", "pN2", "pN3")
MOST_ISOLATED_CELLS = 200
"""More tumour cells than this in one section of a node are a micrometastasis, however they are scattered."""


class Category(IntEnum):
    """The category of a lymph node by its largest deposit, in order of severity."""

    NEGATIVE = 0
    ISOLATED_TUMOUR_CELLS = 1
    MICROMETASTASIS = 2
    MACROMETASTASIS = 3

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")

    @property
    def short_text(self) -> str:
        return ("Negative", "ITC", "Micro", "Macro")[self]

    @property
    def is_positive(self) -> bool:
        return self >= Category.MICROMETASTASIS


class SizeRules(Settings):
    name: str
    isolated_cells_up_to_mm: float = Field(gt=0)
    micrometastasis_up_to_mm: float = Field(gt=0)
    pn2_from_nodes: int = Field(gt=1)
    pn3_from_nodes: int = Field(gt=1)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.isolated_cells_up_to_mm >= self.micrometastasis_up_to_mm or self.pn2_from_nodes >= self.pn3_from_nodes:
            raise ValueError("its size and node limits are not in increasing order")
        return self

    @property
    def limits_mm(self) -> tuple[float, float]:
        return self.isolated_cells_up_to_mm, self.micrometastasis_up_to_mm

    def category(self, largest_deposit_mm: float | None, cells: int = 0) -> Category:
        """`cells` are the tumour cells that are known to lie in one section of the node."""
        by_size = 0 if largest_deposit_mm is None else 1 + sum(largest_deposit_mm > limit for limit in self.limits_mm)
        return Category(max(by_size, (cells > 0) + (cells > MOST_ISOLATED_CELLS)))

    def stage(self, nodes: Sequence[Category]) -> str:
        gravest = max(nodes)
        if gravest < Category.MACROMETASTASIS:
            return STAGES[gravest]
        positive = sum(node.is_positive for node in nodes)
        return "pN3" if positive >= self.pn3_from_nodes else "pN2" if positive >= self.pn2_from_nodes else "pN1"


AXILLA = SizeRules(
    name="AJCC's rules for the axilla",
    isolated_cells_up_to_mm=0.2,
    micrometastasis_up_to_mm=2,
    pn2_from_nodes=4,
    pn3_from_nodes=10,
)
