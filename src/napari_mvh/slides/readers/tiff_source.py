"""Reading one plane of a TIFF-based slide. Chunks are decoded straight from the file."""

import os
import threading
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

import cv2
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from napari_mvh.arrays import Pixels
from napari_mvh.slides.readers import jpeg
from napari_mvh.slides.readers.samples import Samples, bits_used, over_glass, to_8_bits
from napari_mvh.slides.readers.source import Level, Source, downsamples

_LARGE_STRIP_BYTES = 16 << 20
_ROWS_PER_BAND = 64


class SharedFile:
    """A file that several threads read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()

    def read(self, offset: int, count: int) -> bytes:
        with self._lock:
            if hasattr(os, "pread"):  # Seeking is unsafe, as forked processes share the file's position.
                return os.pread(self._file.fileno(), count, offset)
            self._file.seek(offset)
            return self._file.read(count)

    def close(self) -> None:
        with self._lock:
            self._file.close()


class StatedSize(NamedTuple):
    mpp: tuple[float, float] | None
    source: str


class TiffSource(Source):
    reader = "tiffslide"

    def __init__(
        self, file: SharedFile, pages: Sequence[Sequence[Any]], size: StatedSize, stated_bits: int | None = None
    ) -> None:
        """`pages` holds, for each level, one page in colour, or those of red, green and blue."""
        self._file = file
        self._pages = pages
        self.stated_mpp, self.mpp_source = size
        self.levels = [level for index in range(len(pages)) for level in self._levels_of(index)]
        first = pages[0][0].keyframe
        self.icc_profile = first.iccprofile
        for level_pages in pages:
            _ = level_pages[0].keyframe.decode  # tifffile builds the decoder on first use, which is not thread-safe.
        self._bits = 8 if first.dtype == np.uint8 else bits_used(self._samples, self.levels, stated_bits)

    def decode(self, level: Level, column: int, row: int) -> Pixels | None:
        if (samples := self._samples(level, column, row)) is None:
            return None
        page = self._pages[level.index][0].keyframe
        if page.photometric == PHOTOMETRIC.PALETTE:
            return (page.colormap.T >> 8).astype(np.uint8)[samples[..., 0]]
        pixels = to_8_bits(samples, self._bits)
        if pixels.shape[-1] > 3 and page.extrasamples and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED:
            return over_glass(pixels, premultiplied=page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA)
        return pixels[..., :3]

    def first_stored_corner(self) -> tuple[int, int]:
        """Return the top-left corner of the area whose tiles are stored."""
        level = self.levels[0]
        columns, rows = -(-level.width // level.chunk_width), -(-level.height // level.chunk_height)
        stored = np.flatnonzero(self._pages[0][0].databytecounts[: columns * rows])
        if not len(stored):
            return 0, 0
        return int((stored % columns).min()) * level.chunk_width, int(stored[0] // columns) * level.chunk_height

    def _samples(self, level: Level, column: int, row: int) -> Samples | None:
        parts: list[Samples | None] = []
        for page in self._pages[level.index]:
            if _is_one_large_strip(page.keyframe):
                parts.append(self._read_band(page, row))
                continue
            planes = page.keyframe.samplesperpixel if page.keyframe.planarconfig == PLANARCONFIG.SEPARATE else 1
            first = row * -(-level.width // level.chunk_width) + column
            for plane in range(planes):
                parts.append(self._segment(page, first + plane * (len(page.dataoffsets) // planes), level.shrink))
        present = [part for part in parts if part is not None]
        if present and len(present) < len(parts):
            raise ValueError("a colour is missing")
        return None if not present else present[0] if len(present) == 1 else np.concatenate(present, axis=-1)

    def _segment(self, page: Any, index: int, shrink: int) -> Samples | None:
        if not page.dataoffsets[index] or not page.databytecounts[index]:
            return None
        data = self._file.read(page.dataoffsets[index], page.databytecounts[index])
        key = page.keyframe
        if _is_plain_jpeg(key):
            pixels = jpeg.decode(data, page.jpegtables, shrink, rgb=key.photometric == PHOTOMETRIC.RGB)
            if pixels is not None:
                return pixels if _samples_in_a_chunk(key) == 3 else pixels[..., :1]
        if key.compression != COMPRESSION.NONE:
            jpeg.require_whole_stream(data)
        samples = key.decode(data, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader)[0][0]
        size = (samples.shape[1] // shrink, samples.shape[0] // shrink)
        return samples if shrink == 1 else cv2.resize(samples, size, interpolation=cv2.INTER_AREA)

    def _read_band(self, page: Any, band: int) -> Samples:
        key = page.keyframe
        row_bytes = key.nbytes // key.imagelength
        rows = min(_ROWS_PER_BAND, key.imagelength - band * _ROWS_PER_BAND)
        data = self._file.read(page.dataoffsets[0] + band * _ROWS_PER_BAND * row_bytes, rows * row_bytes)
        return np.frombuffer(data, key.dtype.newbyteorder(key.parent.byteorder)).reshape(rows, key.imagewidth, -1)

    def _levels_of(self, index: int) -> list[Level]:
        """Return a stored level, and the smaller levels that the JPEG decoder can make from it."""
        page = self._pages[index][0].keyframe
        if page.is_tiled:
            chunk = (page.tilewidth, page.tilelength)
        else:
            chunk = (page.imagewidth, _ROWS_PER_BAND if _is_one_large_strip(page) else page.rowsperstrip)
        size = page_size(page)
        level = Level(index, *size, *downsamples(page_size(self._pages[0][0].keyframe), size), *chunk)
        shrinks = [factor for factor in jpeg.SHRINKS if chunk[0] % factor == 0 and chunk[1] % factor == 0]
        return [level, *map(level.shrunk, shrinks if _is_plain_jpeg(page) and page.is_tiled else [])]


def page_size(page: Any) -> tuple[int, int]:
    return page.imagewidth, page.imagelength


def _samples_in_a_chunk(page: Any) -> int:
    return int(page.samplesperpixel) if page.planarconfig == PLANARCONFIG.CONTIG else 1


def _is_plain_jpeg(page: Any) -> bool:
    is_jpeg = page.compression == COMPRESSION.JPEG and page.jpegheader is None
    return bool(is_jpeg and page.bitspersample == 8 and _samples_in_a_chunk(page) in (1, 3))


def _is_one_large_strip(page: Any) -> bool:
    """Tell whether a page must be read in bands, because its only chunk could be as large as the slide."""
    return bool(len(page.dataoffsets) == 1 and page.nbytes > _LARGE_STRIP_BYTES and page.is_contiguous)
