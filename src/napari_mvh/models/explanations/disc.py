"""A hyperbolic head's Poincaré ball as a disc, with the training slides on it. Loads no torch."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from napari_mvh.arrays import Floats
from napari_mvh.settings import Settings

MOST_SLIDES = 200


class Disc(Settings):
    """The ball has radius 1 here, and is moved so that the training slides' mean is its centre."""

    about: str
    """What the training slides were."""
    centre: tuple[float, ...]
    """That mean, before the move."""
    axes: tuple[tuple[float, ...], tuple[float, ...]]
    """The two directions in which the training slides differ most."""
    places: tuple[tuple[float, float], ...] = Field((), max_length=MOST_SLIDES)
    labels: tuple[int, ...] = ()

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if len(self.places) != len(self.labels) or {len(axis) for axis in self.axes} != {len(self.centre)}:
            raise ValueError("its disc is not whole")
        return self

    def place(self, moved_points: Floats) -> Floats:
        """Flatten points of the moved ball. Each keeps its distance from the centre, so an odd slide lies far out."""
        flat = moved_points @ np.transpose(self.axes)
        lengths = [np.linalg.norm(points, axis=-1, keepdims=True) for points in (moved_points, flat)]
        return flat * lengths[0] / lengths[1].clip(1e-12)
