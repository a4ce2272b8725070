"""What a model says about a bag. Loads no torch."""

from dataclasses import dataclass

from napari_mvh.arrays import Floats, Integers, Mask


@dataclass(frozen=True)
class Prediction:
    probabilities: Floats
    class_index: int
    uncertain: bool
    tile_scores: Floats
    """(tiles, classes), each row summing to 1."""
    experts: Integers | None
    """(blocks, tiles) first choices, where the model routes. In an ensemble, those of the first network."""
    attention: Floats | None
    """The aggregator's own score for each tile, from 0 to 1. The method's `own_tile_score` says what it is."""
    unfamiliar: Mask | None = None
    """The tiles that are unlike those of training."""
    judged: Mask | None = None
    """The tiles that could be found unfamiliar: not fat, glass or the tissue's edge."""
    odd_colour: Mask | None = None
    """The tiles whose hue is unlike those of training, where both are known."""
    disc_place: Floats | None = None
    """The slide's (x, y) on the card's disc."""
