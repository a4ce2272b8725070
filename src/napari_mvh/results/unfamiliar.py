"""Decides whether so much of a slide is out of distribution that its result is unreliable, and words the warning."""

import numpy as np

from napari_mvh.arrays import Mask
from napari_mvh.models.prediction import Prediction

_MUCH = 0.5
_MUCH_OF_ALL_TILES = 0.3
"""The threshold for results that were stored by an earlier release, which judged every tile and not only solid ones."""
_LEAST_JUDGED_SHARE = 0.25
"""At least this share of the tiles counts as solid, so that a few vessels cannot decide for a slide of fat."""


def unfamiliar_share(output: Prediction) -> float:
    """Return the share of the solid tissue that is out of distribution."""
    return 0.0 if output.unfamiliar is None else share_of_solid(output.unfamiliar, output)


def share_of_solid(marked: Mask, output: Prediction) -> float:
    """Return the marked tiles as a share of the solid ones, so that large areas of fat do not dilute it."""
    solid = len(marked) if output.judged is None else output.judged.sum()
    return float(marked.sum() / max(solid, _LEAST_JUDGED_SHARE * len(marked)))


def much_is_unfamiliar(output: Prediction) -> bool:
    return unfamiliar_share(output) > (_MUCH_OF_ALL_TILES if output.judged is None else _MUCH)


def unfamiliar_warning(output: Prediction, blurred: Mask | None) -> str:
    """Word the warning, and name the cause if most of the unfamiliar tiles share one."""

    def explains(cause: Mask | None) -> bool:
        return cause is not None and bool(np.mean(cause[output.unfamiliar]) > 0.5)

    if explains(output.odd_colour):
        doubt = "has an unfamiliar colour: another stain than the model learned from?"
    elif explains(blurred):
        doubt = "is unfamiliar and blurred: is the scan out of focus?"
    elif output.odd_colour is None:
        doubt = "is unfamiliar tissue, unlike what the model learned from: another organ, stain or scanner?"
    else:
        doubt = "is unfamiliar tissue, unlike what the model learned from: another organ, or a wrong pixel size?"
    return f"{unfamiliar_share(output):.0%} {doubt} Do not rely on this result."
