"""Converting a scanner's colours to a screen's."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageCms

from napari_mvh.arrays import Pixels


def to_srgb(icc_profile: bytes | None) -> Callable[[Pixels], Pixels] | None:
    """Return a function that converts pixels to sRGB, or None if there is no usable ICC profile."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile or b""))
        # The flag turns off a cache that threads would share.
        transform = ImageCms.buildTransform(
            profile, ImageCms.createProfile("sRGB"), "RGB", "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    return lambda pixels: np.asarray(transform.apply(Image.fromarray(pixels)))
