"""Stored samples to 8-bit RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mvh.arrays import Pixels
from napari_mvh.slides.source import GLASS


def over_glass(samples: NDArray[Any], *, premultiplied: bool = False) -> Pixels:
    """Flatten 8-bit RGBA; what is transparent was not scanned."""
    colour, alpha = samples[..., :3], samples[..., 3:4]
    if alpha.min() == 255:
        return np.ascontiguousarray(colour)
    opacity = alpha / np.float32(255)
    flat = (colour if premultiplied else colour * opacity) + GLASS * (1 - opacity)
    return flat.round().clip(0, 255).astype(np.uint8)
