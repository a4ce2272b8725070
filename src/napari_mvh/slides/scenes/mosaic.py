"""Several scenes as one source, side by side with glass between them."""

import math
from collections.abc import Sequence

import numpy as np

from napari_mvh.slides.readers.source import GLASS, Box, Level, Patch, Source
from napari_mvh.slides.slide import Slide

_CHUNK_PX = 256
_GAP_UM = 400
"""The gap between scenes is so wide that no tile or neighbourhood of tiles spans two of them."""
_GAP_PX_OF_UNKNOWN_SIZE = 1024
_MAX_REDUCTION = 4
"""A level may be this much smaller than the scenes' own coarsest, which bounds the pixels read for one chunk."""
_SAME_SIZE = 0.005


class Mosaic(Source):
    """Scenes side by side. The mosaic has the first scene's pixel size, and that scene keeps its coordinates."""

    def __init__(self, scenes: Sequence[Slide]) -> None:
        first = scenes[0]
        self.reader = max((scene.reader for scene in scenes), key=len)  # The name tells of any correction.
        self.stated_mpp = first.pixel_size
        self.mpp_source = first.mpp_source
        self.icc_profile = first.icc_profile
        self._scenes = scenes
        self._scales = [_scale(scene, first) for scene in scenes]
        sizes = [
            (round(s.width * scale), round(s.height * scale)) for s, scale in zip(scenes, self._scales, strict=True)
        ]
        self.boxes = _in_rows(sizes, _GAP_PX_OF_UNKNOWN_SIZE if first.mpp is None else _GAP_UM / first.mpp)
        width, height = (max(box[axis] + box[axis + 2] for box in self.boxes) for axis in (0, 1))
        coarsest = _MAX_REDUCTION * min(scene.level_for(math.inf).downsample_x for scene in scenes)
        factors = [
            2**n for n in range(int(math.log2(coarsest)) + 1) if not n or min(width, height) >> n >= _CHUNK_PX / 4
        ]
        self.levels = [
            Level(index, math.ceil(width / factor), math.ceil(height / factor), factor, factor, _CHUNK_PX, _CHUNK_PX)
            for index, factor in enumerate(factors)
        ]

    def decode(self, level: Level, column: int, row: int) -> Patch:
        side = round(_CHUNK_PX * level.downsample_x)
        chunk = Box(column * side, row * side, side, side)
        pixels = np.full((_CHUNK_PX, _CHUNK_PX, 3), GLASS, np.uint8)
        gaps = []
        for scene, scale, place in zip(self._scenes, self._scales, self.boxes, strict=True):
            if place.overlaps(chunk):
                in_scene = Box(chunk.x - place.x, chunk.y - place.y, side, side).scaled(1 / scale)
                patch = scene.read_patch(in_scene, _CHUNK_PX, _CHUNK_PX)
                np.minimum(pixels, patch.pixels, out=pixels)  # A scene reads as white outside its own area.
                scaled = (gap.scaled(scale) for gap in patch.gaps)
                gaps += [gap._replace(x=gap.x + place.x, y=gap.y + place.y) for gap in scaled]
        return Patch(pixels, tuple(gaps))


def _scale(scene: Slide, first: Slide) -> float:
    ratio = scene.mpp / first.mpp if scene.mpp and first.mpp else 1
    return 1 if abs(ratio - 1) < _SAME_SIZE else ratio


def _in_rows(sizes: Sequence[tuple[int, int]], gap: float) -> list[Box]:
    """Place boxes from left to right, in rows whose width gives the whole roughly the shape of a screen."""

    def after(end: int) -> int:
        return math.ceil((end + gap) / _CHUNK_PX) * _CHUNK_PX

    row_width = 1.5 * math.sqrt(sum(after(width) * after(height) for width, height in sizes))
    boxes: list[Box] = []
    x = y = 0
    for width, height in sizes:
        if x and x + width > row_width:
            x, y = 0, after(max(box.y + box.height for box in boxes))
        boxes.append(Box(x, y, width, height))
        x = after(x + width)
    return boxes
