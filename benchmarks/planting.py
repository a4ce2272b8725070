"""Small deposits of real tumour, set into real sections. The atlas has only one that grew by itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from benchmarks import atlas, real_crops
from benchmarks.pcam_cohort import MPP

_FEATHER_PX = 4
_CORE_SHARE = 0.8
"""Of a deposit's radius lies wholly in outlined tumour. Outlines are drawn a little inside its border."""


@dataclass(frozen=True)
class Donor:
    """A picture at `MPP`, and where its tumour is."""

    case: str
    pixels: np.ndarray
    tumour: np.ndarray

    @cached_property
    def depths_px(self) -> np.ndarray:
        return cv2.distanceTransform(np.pad(self.tumour, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]


def at_model_scale(picture: np.ndarray, mpp: float) -> np.ndarray:
    if picture.dtype == bool:
        return at_model_scale(picture.view(np.uint8) * 255, mpp) > 127
    return cv2.resize(picture, None, fx=mpp / MPP, fy=mpp / MPP, interpolation=cv2.INTER_AREA)


def crop_donors(half: str) -> list[Donor]:
    return [
        Donor("CAMELYON16", cv2.imread(str(crop), cv2.IMREAD_COLOR_RGB), real_crops.mask_of(crop))
        for crop in real_crops.crops(half)
    ]


def atlas_donors(fold: str) -> list[Donor]:
    """The tumours that this fold's model has not seen."""
    donors = []
    for piece in atlas.pieces():
        if piece.fold == fold and piece.has_tumour:
            pixels = piece.pixels()
            scaled = (at_model_scale(each, piece.mpp) for each in (pixels, piece.mask("tumour", pixels.shape)))
            donors.append(Donor(piece.case, *scaled))
    return donors


def plant(
    host: np.ndarray, centre: Sequence[int], diameter_um: float, donors: Sequence[Donor], rng: np.random.Generator
) -> tuple[str, np.ndarray]:
    """Set a disc of one donor's tumour, in its own colours, into a picture at `MPP`.

    Returns the donor's case, and how much of each pixel of the square around (x, y) the disc covers.
    """
    radius = diameter_um / MPP / 2
    able = [donor for donor in donors if donor.depths_px.max() >= _CORE_SHARE * radius]
    donor = able[rng.integers(len(able))]
    y, x = rng.choice(
        np.argwhere(donor.depths_px[::2, ::2] >= min(_CORE_SHARE * radius, donor.depths_px[::2, ::2].max()))
    )
    reach = int(radius) + _FEATHER_PX
    side = 2 * reach + 1
    tumour = cv2.getRectSubPix(donor.pixels, (side, side), (2.0 * x, 2.0 * y))
    cover = ((radius - np.hypot(*np.indices((side, side)) - reach)) / _FEATHER_PX + 0.5).clip(0, 1)
    square = host[centre[1] - reach : centre[1] + reach + 1, centre[0] - reach : centre[0] + reach + 1]
    square[:] = square + cover[..., None] * (tumour.astype(float) - square)
    return donor.case, cover
