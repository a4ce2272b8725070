"""Decoding JPEG tiles strictly, and at a reduced scale if that is enough, which saves most of the work."""

import math
from typing import cast

import numpy as np
import simplejpeg
from numpy.lib.stride_tricks import sliding_window_view

from napari_mvh.arrays import Pixels

SHRINKS = (2, 4, 8)

_START, _END = b"\xff\xd8", b"\xff\xd9"
_JPEG2000_START = b"\xff\x4f\xff\x51"
# This is an Adobe segment with transform 0. Without it, the decoder takes Aperio's RGB tiles for YCbCr.
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_PADDING_BYTES = 64
_BLOCK_PX = 16
_REPEATS = 5
_PATTERN_FROM = 8
_MID_GREY = 128


def decode(data: bytes, tables: bytes | None, shrink: int, *, rgb: bool) -> Pixels | None:
    """Decode a tile at 1/`shrink` of its size. Return None if this decoder does not know its kind of JPEG.

    `tables` is the TIFF page's shared stream of quantisation and Huffman tables. A damaged tile raises an error here,
    whereas other decoders invent the missing pixels.
    """
    colour_note = _STORED_AS_RGB if rgb else b""
    bare_tables = tables[2:-2] if tables else b""  # This drops the markers at their start and end.
    stream = b"".join([_START, colour_note, bare_tables, data[2:]])
    try:
        height, width, *_ = simplejpeg.decode_jpeg_header(stream)
    except (ValueError, KeyError):
        return None
    least = {"min_height": math.ceil(height / shrink), "min_width": math.ceil(width / shrink), "min_factor": shrink}
    return cast(Pixels, simplejpeg.decode_jpeg(stream, strict=True, **least))


def require_whole_stream(data: bytes) -> None:
    """Raise if a JPEG, JPEG-LS or JPEG 2000 stream lacks its end, as after a copy that was interrupted."""
    if data.startswith((_START, _JPEG2000_START)) and _END not in data.rstrip(b"\0")[-_PADDING_BYTES:]:
        raise ValueError("the tile has no end")


def require_nothing_made_up(pixels: Pixels) -> Pixels:
    """Return the pixels, or raise an error if they look as if a lenient decoder had filled in a damaged tile.

    Such a decoder turns zeros into one repeated block, and missing data into mid-grey. No camera produces either.
    """
    rows = np.ascontiguousarray(pixels[:: _BLOCK_PX // 2, : pixels.shape[1] // _BLOCK_PX * _BLOCK_PX])
    if rows.shape[1] < _REPEATS * _BLOCK_PX or not len(rows):
        return pixels
    blocks = rows.reshape(len(rows), -1, 3 * _BLOCK_PX)
    is_repeated = sliding_window_view((blocks[:, 1:] == blocks[:, :-1]).all(2), _REPEATS - 1, axis=1).all(2)
    repeated = blocks[:, : is_repeated.shape[1]][is_repeated].reshape(-1, _BLOCK_PX, 3)
    if (np.ptp(repeated, axis=1) >= _PATTERN_FROM).any() or (repeated == _MID_GREY).all((1, 2)).any():
        raise ValueError("the decoder has made up a part of the tile")
    return pixels
