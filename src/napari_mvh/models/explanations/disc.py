"""A two-dimensional view of a hyperbolic head's Poincaré ball, with the training slides on it. Loads no torch."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from napari_mvh.arrays import Floats
from napari_mvh.settings import Settings

MOST_SLIDES = 200


class Disc(Settings):
    """The Poincaré disc. The ball is scaled to radius 1, and shifted to put the training slides' mean at its centre."""

    about: str
    """A description of the training slides."""
    centre: tuple[float, ...]
    """The training slides' mean point, before the shift."""
    axes: tuple[tuple[float, ...], tuple[float, ...]]
    """The two directions in which the training slides differ most."""
    places: tuple[tuple[float, float], ...] = Field((), max_length=MOST_SLIDES)
    labels: tuple[int, ...] = ()

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if len(self.places) != len(self.labels) or {len(axis) for axis in self.axes} != {len(self.centre)}:
            raise ValueError("the parts of its Poincaré disc differ in size")
        return self

    def place(self, moved_points: Floats) -> Floats:
        """Project points of the shifted ball onto the disc. Each keeps its radius, so an unusual slide lies far out."""
        flat = moved_points @ np.transpose(self.axes)
        lengths = [np.linalg.norm(points, axis=-1, keepdims=True) for points in (moved_points, flat)]
        return flat * lengths[0] / lengths[1].clip(1e-12)
