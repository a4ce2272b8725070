"""Stain normalisation. A mapping to standard colours is estimated once for a slide, and applied to every tile."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_mvh.arrays import Floats, Pixels

Recolouring = Callable[[Pixels], Pixels]

# Changing a constant here changes what stored features and models mean.
_GLASS = 240
_DENSITIES = -np.log((np.arange(256, dtype=np.float32) + 1) / _GLASS)
_MACENKO_MIN_DENSITY = 0.15
_REINHARD_MIN_DENSITY = 0.06
_MIN_PIXELS = 1000
_MIN_STAIN_ANGLE = np.radians(3)
_STANDARD_STAINS = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]])
_STANDARD_AMOUNTS = np.array([1.9705, 1.0308])
"""The reference densities and 99th percentiles of haematoxylin and eosin, as is usual for Macenko's method."""
_STANDARD_LAB = np.array([[53.3, 27.5, -18.0], [18.8, 7.4, 5.3]])
"""The CIELAB mean of stained pixels, and their usual spread within a tile, in PatchCamelyon's training tiles.

The spread over all tiles would include the differences between labs, and would exaggerate one slide's colours.
"""


@dataclass(frozen=True)
class Macenko:
    """Macenko et al. 2009: separate the slide's own two stains, and mix the standard ones in their place."""

    mixing: Floats
    """The matrix from the slide's optical densities to the standard ones."""

    @classmethod
    def estimate(cls, pixels: Pixels) -> "Macenko | None":
        """Fit the mapping to a sample of a slide's pixels. Return None unless they show two different stains."""
        densities = _DENSITIES[_stained(pixels, _MACENKO_MIN_DENSITY)].astype(np.float64)
        if len(densities) < _MIN_PIXELS:
            return None
        # Densities add, so mixtures of two stains lie in a plane: that of the two strongest eigenvectors.
        _, eigenvectors = np.linalg.eigh(densities.T @ densities)
        plane = eigenvectors[:, [2, 1]]
        plane[:, 0] *= np.sign(plane[:, 0].sum())
        along, across = (densities @ plane).T
        # The pure stains are the outermost directions in that plane, apart from stray pixels.
        extremes = np.percentile(np.arctan2(across, along), [1, 99])
        if np.ptp(extremes) < _MIN_STAIN_ANGLE:
            return None
        stains = np.c_[np.cos(extremes), np.sin(extremes)] @ plane.T
        unmixing = np.linalg.pinv(stains[np.argsort(-stains[:, 0])])  # Haematoxylin absorbs more red.
        amounts = np.percentile(densities @ unmixing, 99, axis=0)
        return cls((unmixing * (_STANDARD_AMOUNTS / amounts) @ _STANDARD_STAINS).astype(np.float32))

    def __call__(self, tile: Pixels) -> Pixels:
        return _rounded(_GLASS * np.exp(-(_DENSITIES[tile] @ self.mixing)) - 1)


@dataclass(frozen=True)
class Reinhard:
    """Reinhard et al. 2001: match the mean and the spread of each channel, here in CIELAB."""

    gain: Floats
    shift: Floats

    @classmethod
    def estimate(cls, pixels: Pixels) -> "Reinhard | None":
        """Fit the mapping to a sample of a slide's pixels. Return None if they show too little stain."""
        stained = _stained(pixels, _REINHARD_MIN_DENSITY)
        if len(stained) < _MIN_PIXELS:
            return None
        lab = _lab(stained[None])[0].astype(np.float64)
        gain = _STANDARD_LAB[1] / np.maximum(lab.std(0), 1)
        return cls(gain.astype(np.float32), (_STANDARD_LAB[0] - gain * lab.mean(0)).astype(np.float32))

    def __call__(self, tile: Pixels) -> Pixels:
        mapped = 255 * cv2.cvtColor(_lab(tile) * self.gain + self.shift, cv2.COLOR_Lab2RGB)
        # Glass is left as it is, because a mapping that was fitted to tissue would paint it in strong colours.
        stained_share = (_DENSITIES[tile].mean(2, keepdims=True) / _REINHARD_MIN_DENSITY - 0.5).clip(0, 1)
        return _rounded(tile + stained_share * (mapped - tile))


def estimate_recolouring(method: str, pixels: Pixels) -> Recolouring | None:
    return Macenko.estimate(pixels) if method == "macenko" else Reinhard.estimate(pixels)


def _stained(pixels: Pixels, min_density: float) -> Pixels:
    """Return the stained pixels as (count, 3), leaving out glass and black padding."""
    flat = pixels.reshape(-1, 3)
    return flat[(_DENSITIES[flat].mean(1) > min_density) & (flat.max(1) > 16)]


def _lab(tile: Pixels) -> Floats:
    return np.asarray(cv2.cvtColor(tile.astype(np.float32) / 255, cv2.COLOR_RGB2Lab), np.float32)


def _rounded(values: NDArray[Any]) -> Pixels:
    return values.round().clip(0, 255).astype(np.uint8)
