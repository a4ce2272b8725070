"""Reading small pictures of large regions, in bounded memory and time even if the file has no pyramid."""

import math

import numpy as np

from napari_mvh.arrays import Pixels
from napari_mvh.slides.chunks import resize
from napari_mvh.slides.readers.source import Box, Level
from napari_mvh.slides.slide import Slide

_BLOCK_PX = 2048
_MAX_EXACT_PIXELS = 400e6
"""A region with more stored pixels than this is sampled, and not read in full."""
_SAMPLED_CHUNKS = 4096


def picture_of(slide: Slide, bounds: tuple[float, ...], max_px: int) -> tuple[Pixels, Box]:
    """Read the region (left, top, right, bottom) at about `max_px` a side or less. Also return the exact box shown."""
    left, top, right, bottom = bounds
    downsample = max(1, math.ceil(max(right - left, bottom - top) / max_px))
    x, y = math.floor(left / downsample), math.floor(top / downsample)
    region = Box(x, y, max(1, math.ceil(right / downsample) - x), max(1, math.ceil(bottom / downsample) - y))
    return read_reduced(slide, downsample, region), region.scaled(downsample)


def square_around(bounds: tuple[float, ...], least_side: float) -> tuple[float, ...]:
    """Return the bounds of a square with the same centre, a fifth wider than the region and at least `least_side`."""
    left, top, right, bottom = bounds
    reach = max(1.2 * (right - left), 1.2 * (bottom - top), least_side) / 2
    x, y = (left + right) / 2, (top + bottom) / 2
    return x - reach, y - reach, x + reach, y + reach


def read_reduced(slide: Slide, downsample: int, region: Box) -> Pixels:
    """Read a `region` of the slide reduced by `downsample`. The region is given in those reduced pixels."""
    level = slide.level_for(downsample)
    stored_per_pixel = downsample / level.downsample_x * level.shrink
    if region.width * region.height * stored_per_pixel**2 > _MAX_EXACT_PIXELS:
        return _sample(slide, level, downsample, region)
    pixels = np.empty((region.height, region.width, 3), np.uint8)
    step = max(1, int(_BLOCK_PX / stored_per_pixel))
    for top in range(0, region.height, step):
        for left in range(0, region.width, step):
            part = pixels[top : top + step, left : left + step]
            height, width = part.shape[:2]
            box = Box(region.x + left, region.y + top, width, height).scaled(downsample)
            part[:] = slide.read(box, width, height)
    return pixels


def _sample(slide: Slide, level: Level, downsample: int, region: Box) -> Pixels:
    """Make a rough picture from a lattice of stored chunks, so that a huge file with no pyramid opens at once."""
    spacing = math.sqrt(region.width * region.height / _SAMPLED_CHUNKS)
    scale = downsample / level.downsample_x

    def centres(start: int, length: int) -> list[int]:
        count = math.ceil(length / spacing)
        return ((start + (np.arange(count) + 0.5) * length / count) * scale).astype(int).tolist()

    xs = centres(region.x, region.width)
    ys = centres(region.y, region.height)
    colours = [[slide.read_level(level, Box(x - x % 8, y - y % 8, 8, 8)).mean((0, 1)) for x in xs] for y in ys]
    return resize(np.array(colours, np.uint8), region.width, region.height)
