"""Reading an annotation file into ROIs on its slide, and converting it to another format."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from napari_mvh.errors import SettingsError, SlideError
from napari_mvh.regions.formats.any_format import Format, format_of, read_annotations, write_annotations
from napari_mvh.regions.formats.ndpa import ScanPosition
from napari_mvh.regions.roi import Roi
from napari_mvh.settings import Settings
from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.slide import MAX_MPP, MIN_MPP, Slide


class AnnotationFileSettings(Settings):
    format: Format | None = None
    """geojson, asap, imagescope or csv. By default it follows the suffix, and .xml is asap."""
    qupath_origin: Literal["scanned-area", "slide"] = "scanned-area"
    """Where QuPath counts from: scanned-area as it does by default, or slide if its cropping is turned off."""

    def format_for(self, output: Path, *inputs: Path) -> Format:
        """Return the format to write. The output must be none of the inputs."""
        if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
            raise SettingsError("is both the input and the output. Choose another name for the output.", output)
        return self.format or format_of(output)

    def origin_on(self, slide: Slide) -> tuple[int, int]:
        return slide.bounds_origin if self.qupath_origin == "scanned-area" else (0, 0)


class ConversionSettings(AnnotationFileSettings):
    slide: Path | None = None
    """The annotated slide, for its pixel size and the corner of its scanned area."""
    mpp: float | None = Field(None, ge=MIN_MPP, le=MAX_MPP)
    """Microns per pixel of the slide, in place of what its file states."""


class AlignmentSettings(AnnotationFileSettings):
    mpp: float | None = Field(None, ge=MIN_MPP, le=MAX_MPP)
    """Microns per pixel, for a slide that states none."""


def convert(source: Path, target: Path, settings: ConversionSettings) -> tuple[int, list[str]]:
    """Convert a file. Return the number of annotations read, and the warnings."""
    kind = settings.format_for(target, source)
    pixel_um, origin = None if settings.mpp is None else (settings.mpp, settings.mpp), (0, 0)
    if settings.slide is not None:
        with open_slide(settings.slide, settings.mpp) as slide:
            pixel_um = slide.pixel_size
            origin = settings.origin_on(slide)
    rois = read_for_slide(source, origin, settings.slide)
    return len(rois), write_annotations(target, rois, kind, pixel_um, origin)


def read_for_slide(path: Path, qupath_origin: tuple[int, int], slide: Path | None) -> list[Roi]:
    """Read a file's ROIs. A Hamamatsu .ndpa file needs its slide: either `slide`, or the one that it lies beside."""

    def glass() -> ScanPosition | None:
        for candidate in filter(None, (slide, path.with_suffix(""))):
            with suppress(SlideError), open_slide(candidate) as opened:
                if opened.glass_centre is not None and opened.pixel_size is not None:
                    return ScanPosition(opened.glass_centre, opened.pixel_size)
        return None

    return read_annotations(path, qupath_origin, glass)
