"""Records why a model cannot judge a slide: its stain, its scale, its organ, or tissue that was not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field

ANOTHER_STAIN = "stain"
NOT_AN_IMMUNOSTAIN = "not_immunostain"
FADED = "faded"
SWAPPED = "swapped_colours"
SCALE = "scale"
NO_NODE = "no_node"
UNFAMILIAR = "unfamiliar"
TOO_SMALL = "too_small"
PYRAMID = "pyramid"
INK = "ink"
LEFT_OUT = "left_out"
BLURRED = "blurred"

_IN_BRIEF = {
    ANOTHER_STAIN: "not H&E",
    NOT_AN_IMMUNOSTAIN: "H&E, not an immunostain",
    FADED: "faded stain",
    SWAPPED: "red and blue swapped",
    SCALE: "wrong scale",
    NO_NODE: "no lymph node found",
    UNFAMILIAR: "unfamiliar tissue",
    TOO_SMALL: "too little tissue",
}
_UNSEEN_IN_BRIEF = {
    PYRAMID: "misplaced pyramid levels",
    INK: "tissue under ink",
    LEFT_OUT: "tissue left out",
    BLURRED: "out of focus",
}


@dataclass(frozen=True)
class Scope:
    """A slide's detected stain and cell size, and the ways in which it differs from the model's training slides."""

    stain: str | None = None
    """"H&E", "faded H&E" or "other"."""
    cell_size: float | None = None
    """How large the cells look, as a multiple of the usual."""
    problems: Mapping[str, str] = field(default_factory=dict)
    """A warning for each cause. If there is any, the verdict is uncertain and the slide counts as no negative node."""

    @property
    def in_brief(self) -> str:
        return ", ".join((_IN_BRIEF | _UNSEEN_IN_BRIEF)[cause] for cause in self.problems)

    @property
    def is_unlike_training(self) -> bool:
        """Whether the slide itself is unsuitable for the model, and not only partly unseen."""
        return any(cause in _IN_BRIEF for cause in self.problems)
