"""What a reviewer enters about a case. An empty value means that nobody has specified it."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt

from napari_mvh.models.size_rules import Category

MAX_EXTENSION_MM = 99
IDENTIFIERS = {"accession": "Accession number", "patient": "Patient"}
"""The fields that enter the report and no other file that people share, with their titles."""


class Side(StrEnum):
    LEFT = "left"
    RIGHT = "right"


class Procedure(StrEnum):
    SENTINEL = "sentinel node biopsy"
    DISSECTION = "axillary dissection"
    BOTH = "sentinel node biopsy and axillary dissection"
    BEYOND_THE_AXILLA = "with nodes outside axillary levels I and II"


class Timing(StrEnum):
    UNTREATED = "first presentation, untreated"
    TREATED = "after neoadjuvant therapy (y)"
    RECURRENT = "recurrence (r)"
    TREATED_RECURRENCE = "recurrence, after neoadjuvant therapy (yr)"


class Extension(StrEnum):
    ABSENT = "not identified"
    PRESENT = "present"
    UNKNOWN = "cannot be determined"


class BlockCount(BaseModel, frozen=True):
    """A reviewer's count of a block's nodes, where its slides leave that open."""

    nodes: tuple[Category, ...] = Field(min_length=1)
    """The category of each node, gravest first."""
    evidence: tuple[tuple[Category, ...], ...]
    """What each slide showed when the count was entered. The count lapses when that changes."""


class Particulars(BaseModel, frozen=True):
    accession: str = Field("", title=IDENTIFIERS["accession"])
    patient: str = Field("", title=IDENTIFIERS["patient"])
    side: Side | None = Field(None, title="Side")
    procedure: Procedure | None = Field(None, title="Procedure")
    sentinel_nodes: NonNegativeInt | Literal["all"] | None = Field(None, title="Sentinel nodes")
    timing: Timing | None = Field(None, title="Timing")
    extension: Extension | None = Field(None, title="Extranodal extension")
    extension_mm: float | None = Field(None, gt=0, le=MAX_EXTENSION_MM, title="Size of extranodal extension")
    block_counts: dict[str, BlockCount] = Field({}, title="Counts of nodes")
    """By the block's key."""
    conclusion: str = Field("", title="Conclusion")
    comment: str = Field("", title="Comment")

    @property
    def identifiers(self) -> dict[str, str]:
        """The identifiers by their titles."""
        return {title: getattr(self, field) for field, title in IDENTIFIERS.items()}
