"""What a reviewer says about a slide and its case, besides the ROIs."""

from datetime import datetime
from typing import Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, FiniteFloat

from napari_mvh.cohorts.stains import Stain
from napari_mvh.models.size_rules import Category

MAX_NODES = 99


def now() -> datetime:
    return datetime.now().astimezone()


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **values: object) -> Self:
        return self.model_validate(self.model_dump() | values)


class CaseNote(_Record):
    """A case's note as release 0.2 stored it, in the review of each slide. It is read into the case's record."""

    case: str = ""
    members: str = ""
    """A digest of the case's slides, by which the note is known again if the case gets another name."""
    written_at: AwareDatetime | None = None
    conclusion: str = ""
    comment: str = ""
    signed_by: str = ""
    signed_at: AwareDatetime | None = None
    signed_on: str = ""
    """A digest of all that the signature stands for."""


class NodeCorrection(_Record):
    """Says that an outline is not a node of its own. It names outlines by points, which outlast a new analysis."""

    at: tuple[FiniteFloat, FiniteFloat]
    same_as: tuple[FiniteFloat, FiniteFloat] | None = None
    """A point in the node of which the outline is another level or half, or None if it is no node at all."""


class SetCategory(_Record):
    """The category that a reviewer gave to one node on one slide."""

    at: tuple[FiniteFloat, FiniteFloat] | None
    """A point in the node, or None on a slide where the model has outlined no nodes."""
    category: Category
    instead_of: Category
    """What the outlines gave then. If they come to give more than both, they count again."""


class Remarks(_Record):
    conclusion: str = Field("", title="Conclusion")
    """The reviewer's own diagnosis: one of the model's classes, or any text."""
    comment: str = Field("", title="Comment")
    reviewer: str = Field("", title="Reviewer")
    finished_at: AwareDatetime | None = None
    case: str = Field("", title="Case")
    """The case to which the reviewer moved the slide. It overrides the grouping rule."""
    node: str = Field("", title="Block")
    """The block that the reviewer entered. Slides of one block show the same nodes."""
    level: str = Field("", title="Level")
    """The level that the reviewer entered. It overrides the one that was proposed."""
    stain: Stain | None = Field(None, title="Stain")
    """The stain that the reviewer chose. It overrides the one that was proposed."""
    nodes: int | None = Field(None, ge=0, le=MAX_NODES, title="Nodes")
    """The reviewer's count of nodes, which overrides the model's. With 0, the slide is left out of the stage."""
    positive_nodes: int | None = Field(None, ge=1, le=MAX_NODES, title="Positive nodes")
    """The reviewer's count of positive nodes. It counts only if the largest deposit is at least a micrometastasis."""
    node_corrections: tuple[NodeCorrection, ...] = Field((), title="Outlines that are no nodes of their own")
    set_categories: tuple[SetCategory, ...] = Field((), title="Categories of nodes")
    case_note: CaseNote = CaseNote()
