"""Decoding a stored JPEG tile at reduced scale, which skips most of the decoder's work."""

from typing import cast

import cv2
import numpy as np

from napari_mvh.arrays import Pixels

_FLAGS = {2: cv2.IMREAD_REDUCED_GRAYSCALE_2, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4, 8: cv2.IMREAD_REDUCED_GRAYSCALE_8}
"""OpenCV's flag for each factor of shrinking. These hold only the scale; another flag asks for colour."""
SHRINKS = tuple(_FLAGS)

_START = b"\xff\xd8"
# An Adobe segment with transform 0. Without it the decoder takes Aperio's RGB tiles for YCbCr.
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def decode_shrunk(data: bytes, tables: bytes | None, shrink: int, *, rgb: bool) -> Pixels:
    """Decode a tile at 1/`shrink` of its size.

    `tables` is the TIFF page's shared stream of quantisation and Huffman tables.
    """
    colour_note = _STORED_AS_RGB if rgb else b""
    bare_tables = tables[2:-2] if tables else b""  # without their own marks of start and end
    stream = b"".join([_START, colour_note, bare_tables, data[2:]])
    flags = _FLAGS[shrink] | cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    decoded = cv2.imdecode(np.frombuffer(stream, np.uint8), flags)
    if decoded is None:
        raise ValueError("not a valid JPEG tile")
    return cast(Pixels, decoded)
