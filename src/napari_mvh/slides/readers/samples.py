"""Converting stored samples to 8-bit RGB, whatever their bit depth, transparency and order of channels."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mvh.arrays import Pixels
from napari_mvh.slides.readers.jpeg import require_nothing_made_up
from napari_mvh.slides.readers.source import GLASS, Level, Source

Samples = NDArray[Any]
ReadChunk = Callable[[Level, int, int], Samples | None]

_LATTICE = 5
_USUAL_BITS = (8, 10, 12, 14, 16)
_GENERIC_CHANNEL_NAMES = re.compile(
    r"(channel|ch|c|image|rgba?|bf|tl|bright|field|trans(mitted|mission)?|light|none|h ?&? ?e|[\d\W_])*"
)
_BRIGHTFIELD_GREY = 110


class LibrarySource(Source):
    """A source whose library decodes chunks into 8-bit or 16-bit samples, and may hide damage as it does so."""

    _bits: int | None = None

    @abstractmethod
    def _samples(self, level: Level, column: int, row: int) -> Samples | None: ...

    def decode(self, level: Level, column: int, row: int) -> Pixels | None:
        samples = self._samples(level, column, row)
        if samples is None or samples.dtype == np.uint8:
            return None if samples is None else require_nothing_made_up(samples)
        self._bits = self._bits or bits_used(self._samples, self.levels)
        return to_8_bits(samples, self._bits)


def bits_used(read: ReadChunk, levels: Sequence[Level], stated: int | None = None) -> int:
    """Estimate how many bits of 16-bit samples are used. Files seldom state it, but glass is nearly white."""
    brightest = max((int(np.percentile(each[::4, ::4, :3], 99.9)) for each in _some_chunks(read, levels)), default=0)
    if stated is not None and brightest.bit_length() <= stated < 16:
        return max(8, stated)
    return next(bits for bits in _USUAL_BITS if brightest < 1 << bits) if brightest else 16


def to_8_bits(samples: Samples, bits: int) -> Pixels:
    return samples if samples.dtype == np.uint8 else np.minimum(samples >> (bits - 8), 255).astype(np.uint8)


def over_glass(samples: Samples, *, premultiplied: bool = False) -> Pixels:
    """Flatten 8-bit RGBA onto white, since transparent areas were not scanned."""
    colour = samples[..., :3]
    alpha = samples[..., 3:4]
    if alpha.min() == 255:
        return np.ascontiguousarray(colour)
    opacity = alpha / np.float32(255)
    flat = (colour if premultiplied else colour * opacity) + GLASS * (1 - opacity)
    return flat.round().clip(0, 255).astype(np.uint8)


def names_no_dye(name: str) -> bool:
    return _GENERIC_CHANNEL_NAMES.fullmatch(name.casefold()[:24]) is not None or "brightfield" in name.casefold()


def rgb_order(names: Sequence[str], colours: Sequence[tuple[int, ...] | None]) -> list[int] | None:
    """Return the indices of red, green, blue and any alpha channel, or None if the channels are named after dyes."""
    if len(names) == 4 and (names[3].casefold() in ("a", "alpha") or names_no_dye(names[3])):
        order = rgb_order(names[:3], colours[:3])
        return order and [*order, 3]
    if len(names) != 3:
        return None
    words = [re.findall(r"[a-z]+", name.casefold()) for name in names]
    named = [[n for n in range(3) if {colour, colour[0]} & set(words[n])] for colour in ("red", "green", "blue")]
    if sorted(named) == [[0], [1], [2]]:
        return [channel for (channel,) in named]
    if not all(map(names_no_dye, names)):
        return None
    primaries = [tuple(255 * row) for row in np.eye(3, dtype=int)]
    return [colours.index(primary) for primary in primaries] if set(colours) == set(primaries) else [0, 1, 2]


def is_bright(read: ReadChunk, levels: Sequence[Level]) -> bool:
    """Tell whether the background is bright, as in brightfield. Fluorescence can be stored as RGB too."""
    pixels = [chunk[::4, ::4].reshape(-1, chunk.shape[-1]) for chunk in _some_chunks(read, levels)]
    return not pixels or bool(np.percentile(np.concatenate(pixels).min(1), 90) > _BRIGHTFIELD_GREY)


def _some_chunks(read: ReadChunk, levels: Sequence[Level]) -> Iterator[Samples]:
    return chunks_across(read, [level for level in levels if level.shrink == 1][-1], _LATTICE)


def chunks_across(read: ReadChunk, level: Level, per_side: int) -> Iterator[Samples]:
    """Yield a lattice of chunks from all over a level, starting in its corner."""
    columns, rows = math.ceil(level.width / level.chunk_width), math.ceil(level.height / level.chunk_height)
    for column in np.unique(np.linspace(0, columns - 1, per_side).astype(int)).tolist():
        for row in np.unique(np.linspace(0, rows - 1, per_side).astype(int)).tolist():
            with suppress(Exception):  # A damaged chunk is reported later, when it is read.
                if (chunk := read(level, column, row)) is not None:
                    _, _, width, height = level.chunk_box(column, row)
                    yield chunk[:height, :width]
