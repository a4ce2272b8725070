"""Names and colours a model's experts by the tissue that they receive on a slide."""

from dataclasses import dataclass

import numpy as np

from napari_mvh.arrays import Mask
from napari_mvh.regions.roi import Colour
from napari_mvh.results.analysis import Analysis

_COLOURS = (
    *((0, 200, 255), (255, 225, 0), (0, 150, 60), (255, 70, 0)),
    *((0, 40, 220), (0, 0, 0), (150, 255, 60), (255, 255, 255)),
)
"""These colours are saturated, and far from the pinks and purples of H&E."""
_MOSTLY = 0.6


@dataclass(frozen=True)
class Expert:
    number: int
    """The expert's number, as in tiles.csv."""
    tissue: str
    """The tissue that the expert mostly receives. It is empty if that cannot be measured."""
    share: float
    """The share of the slide's tiles that the expert receives."""

    @property
    def name(self) -> str:
        return f"Mostly {self.tissue}" if self.tissue else f"Expert {self.number}"

    @property
    def colour(self) -> Colour:
        return expert_colour(self.number)


def expert_colour(number: int) -> Colour:
    return _COLOURS[number % len(_COLOURS)]


def experts_of(analysis: Analysis) -> dict[int, Expert]:
    """Return the experts that receive at least one tile in the last block with experts, keyed by number."""
    assert analysis.output is not None and analysis.output.experts is not None
    choices = analysis.output.experts[-1]
    # The card's tissue names were measured on slides within the model's scope, so they do not apply outside it.
    known = {} if analysis.scope.problems else dict(enumerate(analysis.card.expert_tissues))
    return {
        number: Expert(number, known.get(number) or _tissue_of(analysis, own), float(own.mean()))
        for number in np.unique(choices).tolist()
        for own in [choices == number]
    }


def _tissue_of(analysis: Analysis, tiles: Mask) -> str:
    """Name the tissue of these tiles, if most are not solid or most score as one class. Otherwise return ""."""
    output = analysis.output
    assert output is not None
    if output.judged is not None and (~output.judged[tiles]).mean() >= _MOSTLY:
        return "fat and edges"
    task = analysis.card.task
    counts = np.bincount(output.tile_scores[tiles].argmax(1))
    commonest = int(counts.argmax())
    is_a_tissue = (task.is_focal or task.is_composition) and commonest != task.negative and not analysis.scope.problems
    return task.classes[commonest] if is_a_tissue and counts.max() >= _MOSTLY * counts.sum() else ""
