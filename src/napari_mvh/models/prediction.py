"""A model's prediction for one bag. Loads no torch."""

from dataclasses import dataclass

from napari_mvh.arrays import Floats, Integers, Mask


@dataclass(frozen=True)
class Prediction:
    probabilities: Floats
    class_index: int
    uncertain: bool
    tile_scores: Floats
    """Each tile's class probabilities, as (tiles, classes)."""
    experts: Integers | None
    """Each tile's first-choice expert as (blocks, tiles), if there are any. An ensemble gives its first network's."""
    attention: Floats | None
    """The aggregator's own score for each tile, from 0 to 1. The method's `own_tile_score` says what it is."""
    unfamiliar: Mask | None = None
    """The tiles that are out of distribution."""
    judged: Mask | None = None
    """The tiles that were checked for that, which excludes fat, glass and the tissue's edge."""
    odd_colour: Mask | None = None
    """The tiles whose hue is unlike the training tiles', if both are known."""
    disc_place: Floats | None = None
    """The slide's (x, y) on the card's Poincaré disc."""
