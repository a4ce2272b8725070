"""Records why a slide is outside a model's scope, because of its stain, its scale or its organ."""

from collections.abc import Mapping
from dataclasses import dataclass, field

ANOTHER_STAIN = "stain"
FADED = "faded"
SCALE = "scale"
NO_NODE = "no_node"
UNFAMILIAR = "unfamiliar"

_IN_BRIEF = {
    ANOTHER_STAIN: "not H&E",
    FADED: "faded stain",
    SCALE: "wrong scale",
    NO_NODE: "no lymph node found",
    UNFAMILIAR: "unfamiliar tissue",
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
        return ", ".join(_IN_BRIEF[cause] for cause in self.problems)
