"""Reading through wsidicom the DICOM series that OpenSlide cannot, such as those in JPEG-LS or with focal planes."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from wsidicom import WsiDicom

from napari_mvh.slides.readers import jpeg
from napari_mvh.slides.readers.dicom_levels import stated_levels
from napari_mvh.slides.readers.padding import place_levels
from napari_mvh.slides.readers.samples import LibrarySource, Samples
from napari_mvh.slides.readers.source import Image, Level, Source, parse_mpp


def open_with_wsidicom(files: Sequence[Path], open_files: ExitStack) -> list[Image]:
    slide = open_files.enter_context(WsiDicom.open(list(files)))
    # Of two images with one origin and one spacing, wsidicom silently keeps the smaller.
    kept = {level.size.to_tuple() for pyramid in slide.pyramids for level in pyramid}
    if len(files) > 1 and any(level.size not in kept for level in stated_levels(files).values()):
        raise ValueError("images of different sizes state the same place and pixel size")
    return [Image("", _planes_of(slide, number)) for number in range(len(slide.pyramids))]


def _planes_of(slide: WsiDicom, pyramid: int) -> list[Source]:
    base = slide.pyramids[pyramid].base_level
    if base.default_instance.dataset.samples_per_pixel != 3:
        return []
    return [_Plane(slide, pyramid, z, path) for path in sorted(base.optical_paths) for z in sorted(base.focal_planes)]


class _Plane(LibrarySource):
    reader = "wsidicom"
    may_be_mislabelled = True

    def __init__(self, slide: WsiDicom, pyramid: int, z: float, optical_path: str) -> None:
        self._slide = slide
        self._place: dict[str, Any] = {"z": z, "path": optical_path, "pyramid": pyramid}
        # Reduced levels often have one plane only.
        self._stored = [level for level in slide.pyramids[pyramid] if z in level.focal_planes]
        base = self._stored[0]
        self.stated_mpp = parse_mpp(base.mpp.width, base.mpp.height)
        described = base.default_instance.dataset.as_dataset().get("OpticalPathSequence") or [{}]
        self.icc_profile = described[0].get("ICCProfile")
        self.levels = []
        for index, level in enumerate(self._stored):
            factor = 2 ** (level.level - base.level)
            size, tile = level.size, level.tile_size
            self.levels.append(Level(index, size.width, size.height, factor, factor, tile.width, tile.height))
        place_levels(self, [level.downsample_x for level in self.levels])

    def _samples(self, level: Level, column: int, row: int) -> Samples:
        tile = (self._stored[level.index].level, (column, row))
        jpeg.require_whole_stream(self._slide.read_encoded_tile(*tile, crop_to_image_boundary=False, **self._place))
        return self._slide.read_tile(*tile, as_array=True, **self._place)
