"""Checking a file's colour space against its pixels, since converters often copy tiles and label them wrongly.

Glass is pale and nearly grey. It is red if YCbCr is taken for RGB, and magenta if RGB is taken for YCbCr.
"""

from enum import Enum, auto
from pathlib import Path

import cv2
import numpy as np

from napari_mvh.arrays import Pixels
from napari_mvh.errors import SlideError
from napari_mvh.slides.readers.samples import chunks_across
from napari_mvh.slides.readers.source import GLASS, Level, Patch, Source

_LATTICE = 3
_NEUTRAL = 128
"""The value of Cb and Cr in grey."""
_MAX_TINT = 25
_CHROMA_OF_STAINS = (80, 200)


class _Colours(Enum):
    TRUE = auto()
    YCBCR = auto()
    CONVERTED_NEEDLESSLY = auto()


def correct_colours(source: Source, path: Path) -> None:
    """Have each level of a source read in its true colours, or refuse the file. Usually one chunk of each is read."""
    if not source.may_be_mislabelled:
        return
    # A stored level's last entry is its most shrunken one, which is the quickest to decode.
    levels = {level.index: level for level in source.levels}
    found = {index: _colours_of(source, level) for index, level in levels.items()}
    usual = next(filter(None, found.values()), _Colours.TRUE)
    found = {index: colours or usual for index, colours in found.items()}
    source.ycbcr_levels = frozenset(index for index in found if found[index] is _Colours.YCBCR)
    source.rgb_levels = frozenset(index for index in found if found[index] is _Colours.CONVERTED_NEEDLESSLY)
    if any(_colours_of(source, levels[index]) is _Colours.CONVERTED_NEEDLESSLY for index in source.rgb_levels):
        cause = "has its colours stored wrongly: its tiles hold RGB but are labelled YCbCr, so the glass is magenta."
        raise SlideError(f"{cause} Use the scanner's own file, or convert it again.", path)
    if source.ycbcr_levels or source.rgb_levels:
        source.reader += ", colours corrected"  # Features that were cached in the wrong colours are not used again.


def from_ycbcr(samples: Pixels) -> Pixels:
    pixels = np.asarray(cv2.cvtColor(np.ascontiguousarray(samples[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB), np.uint8)
    pixels[(samples == GLASS).all(2)] = GLASS  # A reader has painted these where nothing was scanned.
    return pixels


def _colours_of(source: Source, level: Level) -> _Colours | None:
    """Tell how a level's pixels come out of the reader. Return None if the sampled ones do not show it."""

    def read(level: Level, column: int, row: int) -> Pixels | None:
        decoded = source.decode(level, column, row)
        return decoded.pixels if isinstance(decoded, Patch) else decoded

    samples = [np.empty((0, 3), np.uint8)]
    for chunk in chunks_across(read, level, _LATTICE):
        step = max(1, min(chunk.shape[:2]) // 32)
        pixels = chunk[::step, ::step].reshape(-1, 3)
        is_white = (pixels == GLASS).all(1)  # This may be padding, which says nothing unless it fills the chunk.
        if is_white.all() or (~is_white & (pixels.min(1) > 170) & (np.ptp(pixels, axis=1) < 30)).mean() > 0.25:
            return _Colours.TRUE
        samples.append(pixels[~is_white & pixels.any(1)])
    return _judged(np.concatenate(samples))


def _judged(pixels: Pixels) -> _Colours | None:
    if not len(pixels):
        return None
    first, second, third = pixels.T.astype(int)
    low, high = np.percentile(pixels, [2, 98], axis=0)
    spread = high - low
    has_magenta_glass = ((np.minimum(first, third) > 245) & (abs(second - _NEUTRAL) < _MAX_TINT)).mean() > 0.02
    # Where there is no glass, the sign of either fault is that green, in which stains differ most, has little contrast.
    if has_magenta_glass or spread[2] > 3 * max(30, spread[1]):
        return _Colours.CONVERTED_NEEDLESSLY
    if low[1:].min() < _CHROMA_OF_STAINS[0] or high[1:].max() > _CHROMA_OF_STAINS[1]:
        return _Colours.TRUE
    luma, *chroma = np.median(pixels[first >= high[0]], axis=0)
    has_red_glass = luma > 170 and all(abs(value - _NEUTRAL) < _MAX_TINT for value in chroma)
    return _Colours.YCBCR if has_red_glass or spread[0] > max(60, 2 * spread[1:].max()) else None
