"""TIFF-family slides. tiffslide understands the metadata; chunks are decoded straight from the file."""

import os
import struct
import threading
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import tiffslide
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, RESUNIT

from napari_mvh.arrays import Pixels
from napari_mvh.errors import SlideError
from napari_mvh.slides.colour import over_glass
from napari_mvh.slides.readers import jpeg
from napari_mvh.slides.readers.source import NOT_BRIGHTFIELD, Level, parse_mpp

_TRUNCATED = "is truncated: part of the image is missing. Copy or download it again."
_MICRONS_PER_OME_UNIT = {"µm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3}
_LARGE_STRIP_BYTES = 16 << 20
_ROWS_PER_BAND = 64


class TiffSource:
    reader = "tiffslide"
    bounds_origin = (0, 0)

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        # tiffslide takes a string for a URL, so it gets the open file: a name may hold "::" or "*".
        self._file = path.open("rb")
        try:
            self._slide = tiffslide.TiffSlide(self._file)
            tiff = self._slide.ts_tifffile
            _require_whole(tiff, path)
            _require_colour(tiff.series[0], path)
            series = tiff.series[0]
            self._pages: list[Any] = [level.keyframe for level in series.levels]
            self._sample_type = np.dtype(series.dtype).newbyteorder(tiff.byteorder)
            self.levels = [level for index in range(len(self._pages)) for level in self._levels_of(index)]
            self.icc_profile: bytes | None = self._pages[0].iccprofile
            self.stated_mpp = _ome_mpp(tiff)
            self.mpp_source = "OME metadata"
            if self.stated_mpp is None:
                by_scanner = tiff.is_svs and "MPP" in self._pages[0].description
                self.stated_mpp = self._tagged_mpp()
                self.mpp_source = "scanner's description" if by_scanner else "TIFF resolution tags"
            for page in self._pages:
                _ = page.decode  # built on first use, which is not thread-safe
        except BaseException:
            self._file.close()
            raise

    @property
    def holds_ycbcr_jpeg2000(self) -> bool:
        """Whether it uses Aperio's codec 33003, whose colours come out of tifffile unconverted for some files."""
        return bool(self._pages[0].compression == COMPRESSION.APERIO_JP2000_YCBC)

    def decode(self, level: Level, column: int, row: int) -> Pixels | None:
        page = self._pages[level.index]
        if _is_one_large_strip(page):
            return _to_rgb(self._read_band(page, row), page)
        columns = -(-level.width // level.chunk_width)
        planes = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        decoded = []
        for index in range(row * columns + column, len(page.dataoffsets), len(page.dataoffsets) // planes):
            if not page.dataoffsets[index] or not page.databytecounts[index]:
                return None
            data = self._read(page.dataoffsets[index], page.databytecounts[index])
            if level.shrink > 1:
                return jpeg.decode_shrunk(data, page.jpegtables, level.shrink, rgb=page.photometric == PHOTOMETRIC.RGB)
            decoded.append(page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0][0])
        return _to_rgb(decoded[0] if planes == 1 else np.concatenate(decoded, axis=-1), page)

    def close(self) -> None:
        with self._lock:
            self._slide.close()
            self._file.close()

    def _tagged_mpp(self) -> tuple[float, float] | None:
        try:
            return parse_mpp(*(self._slide.properties[f"tiffslide.mpp-{axis}"] for axis in "xy"))
        except NotImplementedError:  # tiffslide does not know planar files
            page = self._pages[0]
            if page.resolutionunit == RESUNIT.NONE or not all(page.resolution):
                return None
            return parse_mpp(*(1 / dots for dots in page.get_resolution(RESUNIT.MICROMETER)))

    def _read(self, offset: int, count: int) -> bytes:
        with self._lock:
            if hasattr(os, "pread"):  # forked processes share the file's position
                return os.pread(self._file.fileno(), count, offset)
            self._file.seek(offset)
            return self._file.read(count)

    def _read_band(self, page: Any, band: int) -> Any:
        row_bytes = page.nbytes // page.imagelength
        rows = min(_ROWS_PER_BAND, page.imagelength - band * _ROWS_PER_BAND)
        data = self._read(page.dataoffsets[0] + band * _ROWS_PER_BAND * row_bytes, rows * row_bytes)
        return np.frombuffer(data, self._sample_type).reshape(rows, page.imagewidth, -1)

    def _levels_of(self, index: int) -> list[Level]:
        """A stored level, and the smaller ones that the JPEG decoder can make of it."""
        base = self._pages[0]
        page = self._pages[index]
        if page.is_tiled:
            chunk = (page.tilewidth, page.tilelength)
        else:
            chunk = (page.imagewidth, _ROWS_PER_BAND if _is_one_large_strip(page) else page.rowsperstrip)
        level = Level(index, page.imagewidth, page.imagelength, *_downsamples(base, page), *chunk)
        shrinks = [factor for factor in jpeg.SHRINKS if chunk[0] % factor == 0 and chunk[1] % factor == 0]
        return [level, *map(level.shrunk, shrinks if _is_plain_jpeg(page) else [])]


def _downsamples(base: Any, page: Any) -> tuple[float, float]:
    """A level's reduction along x and y. One of 4099 // 4 pixels was reduced by 4, not by 4.003."""
    x = base.imagewidth / page.imagewidth
    y = base.imagelength / page.imagelength
    whole = max(1, round(x))
    if abs(base.imagewidth / whole - page.imagewidth) < 1 and abs(base.imagelength / whole - page.imagelength) < 1:
        return whole, whole
    return x, y


def _is_plain_jpeg(page: Any) -> bool:
    return bool(
        page.compression == COMPRESSION.JPEG
        and page.is_tiled
        and page.jpegheader is None
        and (page.samplesperpixel, page.bitspersample, page.planarconfig) == (3, 8, PLANARCONFIG.CONTIG)
    )


def _is_one_large_strip(page: Any) -> bool:
    """Whether the page is to be read in bands, since its one chunk could be as large as the slide."""
    return bool(len(page.dataoffsets) == 1 and page.nbytes > _LARGE_STRIP_BYTES and page.is_contiguous)


def _to_rgb(samples: Any, page: Any) -> Pixels:
    if page.photometric == PHOTOMETRIC.PALETTE:
        return (page.colormap.T >> 8).astype(np.uint8)[samples[..., 0]]
    if samples.dtype != np.uint8:
        samples = (samples >> (page.bitspersample - 8)).astype(np.uint8)
    if samples.shape[-1] > 3 and page.extrasamples and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED:
        return over_glass(samples, premultiplied=page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA)
    return samples[..., :3]


def _require_whole(tiff: tifffile.TiffFile, path: Path) -> None:
    size = tiff.filehandle.size
    pages = list(tiff.pages)
    if not pages:
        raise SlideError(_TRUNCATED, path)
    # tifffile only logs a chain of pages that runs past the end of the file.
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    link = tiff.filehandle.read(tiff.tiff.offsetsize)
    if len(link) < tiff.tiff.offsetsize or struct.unpack(tiff.tiff.offsetformat, link)[0] >= size:
        raise SlideError(_TRUNCATED, path)
    for page in [*pages, *(level.keyframe for level in tiff.series[0].levels)]:
        offsets = np.array(page.dataoffsets, np.int64)
        counts = np.array(page.databytecounts, np.int64)
        if not len(offsets) or len(offsets) != len(counts) or (offsets + counts).max() > size:
            raise SlideError(_TRUNCATED, path)


def _require_colour(series: tifffile.TiffPageSeries, path: Path) -> None:
    page = series.keyframe
    if page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE):
        kind = "separate channels, as in fluorescence" if series.ndim > 2 else "one grey channel"
        raise SlideError(f"is not a brightfield slide: it holds {kind}. {NOT_BRIGHTFIELD}", path)
    if series.ndim > 3:
        raise SlideError("holds a stack of images. Export the one plane that is to be analysed.", path)
    if series.dtype not in (np.uint8, np.uint16):
        raise SlideError(f"holds {series.dtype} pixels. Export it as 8-bit or 16-bit RGB.", path)


def _ome_mpp(tiff: tifffile.TiffFile) -> tuple[float, float] | None:
    if not tiff.is_ome or not tiff.ome_metadata:
        return None
    images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
    pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
    size = parse_mpp(pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeY"))
    unit_x = pixels.get("PhysicalSizeXUnit", "µm")
    unit_y = pixels.get("PhysicalSizeYUnit", "µm" if "PhysicalSizeY" in pixels else unit_x)
    microns_x = _MICRONS_PER_OME_UNIT.get(unit_x)
    microns_y = _MICRONS_PER_OME_UNIT.get(unit_y)
    return (size[0] * microns_x, size[1] * microns_y) if size and microns_x and microns_y else None
