"""Neighbourhoods and connected regions of masks, through OpenCV, which is quick to run and to import."""

from typing import cast

import cv2
import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask, Pixels

_BATCH_RUNS = 1024


def _disc(width: int) -> Pixels:
    offsets = np.arange(width) - width // 2
    return cast(Pixels, (np.hypot(offsets, offsets[:, None]) <= width / 2).astype(np.uint8))


def grown(mask: Mask, reach: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)


def shrunk(mask: Mask, reach: int) -> Mask:
    """Erode the mask, but not from the picture's border."""
    return cv2.erode(mask.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)


def opened(mask: Mask, reach: int) -> Mask:
    return grown(shrunk(mask, reach), reach)


def closed(mask: Mask, width: int) -> Mask:
    """Bridge the gaps that a disc of this width does not fit into."""
    # Padding keeps closing from joining tissue to a nearby edge of the slide.
    result = cv2.morphologyEx(np.pad(mask.view(np.uint8), width), cv2.MORPH_CLOSE, _disc(width))
    return result[width:-width, width:-width] > 0


def fills(mask: Mask, share: float, width: int) -> Mask:
    """Mark where the mask covers at least `share` of the surrounding square, whose `width` is at most 15 cells."""
    counts = cv2.boxFilter(mask.view(np.uint8), -1, (width, width), normalize=False)
    return counts >= int(np.ceil(share * width**2))


def border_of(mask: Mask) -> Mask:
    """Mark the outermost cells of the picture."""
    border = np.ones_like(mask)
    border[1:-1, 1:-1] = False
    return border


def channel_range(colours: Pixels) -> tuple[Pixels, Pixels]:
    """Return each cell's lowest and highest channel."""
    red, green, blue = cv2.split(colours)
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


class Regions:
    """The connected components of a mask. In arrays by region, entry 0 stands for the outside, and is zero.

    Regions are stored as runs of cells in raster order, since there are far fewer runs than cells.
    """

    def __init__(self, mask: Mask, *, diagonal: bool = True) -> None:
        self._count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=8 if diagonal else 4)
        starts_run = np.ones_like(mask)
        np.not_equal(mask[:, 1:], mask[:, :-1], out=starts_run[:, 1:])
        self._shape = mask.shape
        self._starts = np.flatnonzero(starts_run)
        self._lengths = np.diff(self._starts, append=mask.size)
        self._labels = cast(Integers, labels.ravel()[self._starts])
        self.areas = self._by_region(self._lengths)

    def count(self, cells: Mask) -> Integers:
        """Count how many of `cells` each region holds."""
        return self._sum(cells.view(np.uint8))

    def mean_colours(self, colours: Pixels) -> Floats:
        sums = [self._sum(cast(Pixels, cv2.extractChannel(colours, channel))) for channel in range(3)]
        return cast(Floats, np.stack(sums, 1) / self.areas.clip(1)[:, None])

    def _sum(self, values: Pixels) -> Integers:
        by_run = np.empty(len(self._starts), np.int32)
        flat = values.ravel()
        # Work in batches, since NumPy converts all the values to int32 before it adds any.
        for first in range(0, len(by_run), _BATCH_RUNS):
            batch = slice(first, first + _BATCH_RUNS)
            starts = self._starts[batch]
            part = flat[starts[0] : starts[-1] + self._lengths[batch][-1]]
            by_run[batch] = np.add.reduceat(part, starts - starts[0], dtype=np.int32)
        return self._by_region(by_run)

    def where(self, chosen: Mask) -> Mask:
        """Mark the cells of the chosen regions."""
        return np.repeat(chosen[self._labels] & (self._labels > 0), self._lengths).reshape(self._shape)

    def _by_region(self, by_run: Integers) -> Integers:
        return np.bincount(self._labels, by_run * (self._labels > 0), self._count).astype(np.int64)
