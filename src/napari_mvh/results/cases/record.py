"""What is recorded of a case: its slides and their nodes, the reviewer's conclusion, and every sign-off."""

from pydantic import AwareDatetime, BaseModel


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


class SignOff(BaseModel, frozen=True):
    """A sign-off and all that was signed. No later analysis, edit or release changes it."""

    by: str
    at: AwareDatetime
    case: str = ""
    conclusion: str = ""
    comment: str = ""
    stage: str | None = None
    positive_nodes: int | None = None
    examined_nodes: int | None = None
    largest_deposit_mm: float | None = None
    slides: tuple[SlideState, ...] = ()


class CaseRecord(BaseModel, frozen=True):
    name: str = ""
    slides: tuple[SlideState, ...] = ()
    conclusion: str = ""
    comment: str = ""
    sign_offs: tuple[SignOff, ...] = ()
    """The oldest comes first."""

    @property
    def slide_keys(self) -> list[str]:
        return sorted(slide.slide_key for slide in self.slides if slide.slide_key)
