"""Reading PNG and JPEG pictures, which can only be decoded whole."""

from pathlib import Path

import numpy as np
from PIL import Image

from napari_mvh.arrays import Pixels
from napari_mvh.errors import SlideError
from napari_mvh.slides.readers.samples import over_glass
from napari_mvh.slides.readers.source import GREY, Level, Source, damaged, not_brightfield

_CHUNK_PX = 512
_MICRONS_PER_INCH = 25400


class PictureSource(Source):
    reader = "pillow"
    mpp_source = "picture's dots per inch"

    def __init__(self, path: Path) -> None:
        try:
            with Image.open(path, formats=["PNG", "JPEG"]) as picture:
                if Image.getmodebase(picture.mode) == "L":
                    raise not_brightfield(GREY, path)
                self._samples = np.asarray(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
                self.icc_profile = picture.info.get("icc_profile")
                dpi_x, dpi_y = picture.info.get("dpi", (0, 0))
        except Image.DecompressionBombError as error:
            raise SlideError("is too large for a PNG or JPEG picture. Convert it to a tiled TIFF.", path) from error
        except (OSError, SyntaxError) as error:
            if getattr(error, "errno", None):  # The drive has failed, and the file may be sound.
                raise
            raise damaged(error, path) from error
        known = dpi_x > 0 and dpi_y > 0
        self.stated_mpp = (_MICRONS_PER_INCH / float(dpi_x), _MICRONS_PER_INCH / float(dpi_y)) if known else None
        height, width = self._samples.shape[:2]
        self.levels = [Level(0, width, height, 1, 1, _CHUNK_PX, _CHUNK_PX)]

    def decode(self, level: Level, column: int, row: int) -> Pixels:
        chunk = self._samples[row * _CHUNK_PX : (row + 1) * _CHUNK_PX, column * _CHUNK_PX : (column + 1) * _CHUNK_PX]
        return over_glass(chunk) if chunk.shape[-1] == 4 else chunk
