"""What a reviewer says about a slide and its case, besides the ROIs."""

from datetime import datetime
from typing import Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, FiniteFloat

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
    """A node's outline that does not count by itself. Points stand for outlines, and so outlast another analysis."""

    at: tuple[FiniteFloat, FiniteFloat]
    same_as: tuple[FiniteFloat, FiniteFloat] | None = None
    """The node of which it is another level or half. None if it is no node at all."""


class Remarks(_Record):
    conclusion: str = ""
    """The reviewer's own diagnosis: one of the model's classes, or any text."""
    comment: str = ""
    reviewer: str = ""
    finished_at: AwareDatetime | None = None
    case: str = ""
    """The case that the slide was moved to, whatever the rule of grouping says."""
    node: str = ""
    """Slides of a case with the same one are levels of one node, or of one block of nodes."""
    nodes: int | None = Field(None, ge=0, le=MAX_NODES)
    """How many nodes the slide holds, in place of the model's count. With none, it takes no part in the stage."""
    positive_nodes: int | None = Field(None, ge=1, le=MAX_NODES)
    """How many of them are positive, likewise. It holds only if the slide's largest deposit makes any so."""
    node_corrections: tuple[NodeCorrection, ...] = ()
    case_note: CaseNote = CaseNote()
