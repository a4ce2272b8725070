"""Drawing and caching thumbnails of whole slides."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from napari_mvh.arrays import Pixels
from napari_mvh.cache import keep_within_limit
from napari_mvh.errors import MvhError
from napari_mvh.files import cache_folder, digest_of, replacing
from napari_mvh.progress import Progress, Steps
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.reduced import picture_of

_SIDE_PX = 96


def cached_thumbnail(slide_key: str) -> Pixels | None:
    with suppress(OSError, ValueError), Image.open(_file_of(slide_key)) as picture:
        return np.asarray(picture.convert("RGB"))
    return None


class Thumbnailer:
    """Runs in a worker, so that merely listing a damaged slide cannot crash the window."""

    def draw(self, path: Path, slide_key: str) -> Steps[Pixels]:
        yield Progress("Drawing a thumbnail")
        with open_slide(path) as slide:
            pixels, _ = picture_of(slide, (0, 0, slide.width, slide.height), _SIDE_PX)
        with suppress(MvhError), replacing(_file_of(slide_key)) as temporary:
            Image.fromarray(pixels).save(temporary, "JPEG", quality=90)
            keep_within_limit(temporary.stat().st_size)
        return pixels


def _file_of(slide_key: str) -> Path:
    return cache_folder() / "worklists" / f"{digest_of(slide_key)}.jpg"
