"""What is recorded of a case: its slides and their nodes, what the reviewer entered, and every sign-off."""

from itertools import pairwise
from typing import NamedTuple

from pydantic import AwareDatetime, BaseModel

from napari_mvh.results.cases.particulars import Particulars
from napari_mvh.results.cases.synopsis import Synopsis


class SlideState(BaseModel, frozen=True):
    """One slide of a case, as it was when the record was written or the case was signed off."""

    name: str
    slide_key: str = ""
    result_version: str = ""
    review_version: str = ""
    block: str = ""
    """Slides with the same block are levels of the same nodes."""
    level: str = ""
    stain: str = ""
    has_proposals: bool = False
    """Whether names and a table could propose its block and stain. They do not in a case signed before they could."""
    nodes: int = 1
    positive_nodes: int = 0
    largest_deposit_mm: float | None = None


class SignOff(Particulars, frozen=True):
    """A sign-off and all that was signed. No later analysis, edit or release changes it."""

    by: str
    at: AwareDatetime
    case: str = ""
    stage: str | None = None
    positive_nodes: int | None = None
    most_positive_nodes: int | None = None
    """The upper end, if `positive_nodes` is the lower end of a range."""
    examined_nodes: int | None = None
    largest_deposit_mm: float | None = None
    slides: tuple[SlideState, ...] = ()
    synopsis: Synopsis | None = None
    """It is None if the case's model gives no stage, and in a sign-off of release 0.2."""
    changes: tuple[str, ...] = ()
    """What had changed since the sign-off before it. With any, this one is an amendment."""
    reason: str = ""

    @property
    def categories(self) -> tuple[str | None, ...]:
        """What the outlines gave, in its short and its full form."""
        return self.stage, None if self.synopsis is None else self.synopsis.category

    def __hash__(self) -> int:
        """The default would fail on the counts of blocks, which are a dictionary."""
        return hash((self.by, self.at))


class Amendment(NamedTuple):
    """Two sign-offs in a row. The later one says who amended the case, when, why, and what had changed."""

    before: SignOff
    after: SignOff


class CaseRecord(Particulars, frozen=True):
    name: str = ""
    slides: tuple[SlideState, ...] = ()
    sign_offs: tuple[SignOff, ...] = ()
    """The oldest comes first."""

    @property
    def slide_keys(self) -> list[str]:
        return sorted(slide.slide_key for slide in self.slides if slide.slide_key)

    @property
    def signed_amendments(self) -> list[Amendment]:
        """The oldest comes first. A second signature under an unchanged case is no amendment."""
        return [Amendment(before, after) for before, after in pairwise(self.sign_offs) if after.changes]
