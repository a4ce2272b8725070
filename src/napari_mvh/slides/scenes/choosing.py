"""Choosing which of a file's images make up the slide. Photographs of the glass or of its label are left out."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from napari_mvh.errors import SlideError
from napari_mvh.slides.readers.colour_space import correct_colours
from napari_mvh.slides.readers.padding import factors_if_padded
from napari_mvh.slides.readers.source import CHANNELS, Box, Image, Source, not_brightfield
from napari_mvh.slides.scenes.comparing import look_alike, sharpest, spots_of_tissue
from napari_mvh.slides.scenes.mosaic import Mosaic
from napari_mvh.slides.slide import CACHE_BYTES, Scene, Slide

_PHOTOGRAPH = r"(?:slide ?)?(?:macro|label|overview|thumbnail|preview|navigator|barcode|mask)(?:[ _]?(?:image|\d+))*"
_ENDS_AS_A_PHOTOGRAPH = re.compile(rf"(?<![a-z]){_PHOTOGRAPH}\W*$")
_OVERVIEW_PIXEL_RATIO = 4.5
"""An image with pixels this many times wider than the finest is an overview. A 10x scan beside a 40x one is kept."""
_LEAST_SHARE_OF_A_SCAN = 1 / 16
_LEAST_CACHE_BYTES = 8 << 20
_MAX_SCENES = 500
_LISTED_SCENES = 6


class _Chosen(NamedTuple):
    name: str
    source: Source
    plane: int = 1
    planes: int = 1


def slide_from(images: list[Image], path: Path, mpp: float | None) -> Slide:
    notes: list[str] = []
    chosen = [scene for image in _scans_among(images, path, notes) for scene in _scenes_in(image, path)]
    if len(chosen) > _MAX_SCENES:
        raise SlideError(f"holds {len(chosen):,} scenes, and the limit is {_MAX_SCENES}. Export fewer.", path)
    for scene in chosen:
        correct_colours(scene.source, path)
    if len(chosen) == 1:
        slide = Slide(path, chosen[0].source, mpp)
        boxes = [Box(0, 0, slide.width, slide.height)]
    else:
        share = max(_LEAST_CACHE_BYTES, CACHE_BYTES // 2 // len(chosen))
        mosaic = Mosaic([Slide(path, scene.source, cache_bytes=share) for scene in chosen])
        slide = Slide(path, mosaic, mpp, CACHE_BYTES // 2)
        boxes = mosaic.boxes
    slide.scenes = [
        Scene(scene.name or f"Scene {number}", box, scene.plane, scene.planes)
        for number, (scene, box) in enumerate(zip(chosen, boxes, strict=True), 1)
    ]
    slide.notes = [*_describe(slide.scenes), *notes]
    return slide


def _scans_among(images: list[Image], path: Path, notes: list[str]) -> list[Image]:
    """Return the images that are scans, the finest first. Note those that are left out without a telling name."""
    named = [image for image in images if not re.fullmatch(_PHOTOGRAPH, image.name.strip().casefold())]
    if not named and not any("overview" in image.name.casefold() for image in images):
        raise SlideError("holds only photographs of the glass or its label, and no scan. Export the scan.", path)
    candidates = named or images
    likely = [image for image in candidates if not _ENDS_AS_A_PHOTOGRAPH.search(image.name.casefold())] or candidates
    pairs = [(image, Slide(path, image.planes[0])) for image in likely if image.planes]
    if not pairs:
        raise not_brightfield(CHANNELS, path)
    slides = [slide for _, slide in pairs]
    # An image without a pixel size is the main one only if it is by far the largest: a scan may lack one too.
    largest = max(map(_area, slides))
    finest = min((slide.mpp for slide in slides if slide.mpp and _area(slide) > largest / 100), default=None)

    def is_coarser(slide: Slide) -> bool:
        return finest is not None and (slide.mpp is None or slide.mpp >= 1.05 * finest)

    main = max((slide for slide in slides if not is_coarser(slide)), key=_area)
    scans = [(image, slide) for image, slide in pairs if slide is main or _is_a_scan_beside(slide, main)]
    kept = [image for image, _ in sorted(scans, key=lambda pair: is_coarser(pair[1]))]
    copies = [image for image, slide in pairs if image not in kept and _is_a_copy(slide, main)]
    if others := [image for image in candidates if image not in (*kept, *copies)]:
        names = [f"'{image.name}'" if image.name else f"number {images.index(image) + 1}" for image in others[:6]]
        notes.append(f"Images that do not seem to be brightfield scans are not read: {', '.join(names)}.")
    return kept


def _area(slide: Slide) -> int:
    return slide.width * slide.height


def _is_a_scan_beside(slide: Slide, main: Slide) -> bool:
    if _is_a_copy(slide, main):
        return False
    if slide.mpp and main.mpp:
        return slide.mpp < _OVERVIEW_PIXEL_RATIO * main.mpp
    return _area(slide) >= _area(main) * (1 if main.mpp else _LEAST_SHARE_OF_A_SCAN)


def _is_a_copy(slide: Slide, main: Slide) -> bool:
    """Tell whether an image is a reduced copy of the main one. Some converters write levels as separate images."""
    tile = (main.levels[0].chunk_width, main.levels[0].chunk_height)
    padded = factors_if_padded((main.width, main.height), (slide.width, slide.height), tile)
    if slide.mpp and main.mpp:
        padded = [factor for factor in padded if factor == round(slide.mpp / main.mpp)]
    if _area(slide) < _area(main) and any(look_alike(slide, main, scale=factor) for factor in padded):
        return True
    share = slide.width / main.width
    if share > 0.9 or abs(main.height * share - slide.height) > 2:
        return False
    return share < 1 / 32 or look_alike(slide, main)


def _scenes_in(image: Image, path: Path) -> Iterator[_Chosen]:
    """Yield a scene for each run of planes that show the same tissue, with the sharpest plane of the run."""
    if len(image.planes) == 1:
        yield _Chosen(image.name, image.planes[0])
        return
    planes = [Slide(path, source, cache_bytes=_LEAST_CACHE_BYTES) for source in image.planes]
    start = 0
    while start < len(planes):
        spots = spots_of_tissue(planes[start])
        end = start + 1
        while end < len(planes) and look_alike(planes[end - 1], planes[end], spots):
            end += 1
        best = sharpest(planes[start:end], spots)
        name = image.name if end - start == len(planes) else f"{image.name} page {start + 1}".strip()
        yield _Chosen(name, image.planes[start + best], best + 1, end - start)
        start = end


def _describe(scenes: list[Scene]) -> Iterator[str]:
    if len(scenes) > 1:
        places = [f"'{scene.name}' at x={scene.box.x}, y={scene.box.y}" for scene in scenes[:_LISTED_SCENES]]
        listed = "; ".join(places) + "; and more" * (len(scenes) > _LISTED_SCENES)
        yield f"The file's {len(scenes)} scenes are laid side by side, and coordinates count across all: {listed}."
    for scene in [scene for scene in scenes if scene.planes > 1][:_LISTED_SCENES]:
        of_which = f" of '{scene.name}'" if len(scenes) > 1 else ""
        yield f"Focal plane {scene.plane} of {scene.planes}{of_which} is read, since it is the sharpest."
