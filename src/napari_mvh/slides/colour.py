"""Stored samples to 8-bit RGB."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from napari_mvh.arrays import Pixels
from napari_mvh.slides.readers.source import GLASS


def over_glass(samples: NDArray[Any], *, premultiplied: bool = False) -> Pixels:
    """Flatten 8-bit RGBA; what is transparent was not scanned."""
    colour = samples[..., :3]
    alpha = samples[..., 3:4]
    if alpha.min() == 255:
        return np.ascontiguousarray(colour)
    opacity = alpha / np.float32(255)
    flat = (colour if premultiplied else colour * opacity) + GLASS * (1 - opacity)
    return flat.round().clip(0, 255).astype(np.uint8)


def to_srgb(icc_profile: bytes | None) -> Callable[[Pixels], Pixels] | None:
    """A function from a scanner's colours to a screen's, or None if there is no usable profile."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile or b""))
        # The flag turns off a cache that threads would share.
        transform = ImageCms.buildTransform(
            profile, ImageCms.createProfile("sRGB"), "RGB", "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    return lambda pixels: np.asarray(transform.apply(Image.fromarray(pixels)))
