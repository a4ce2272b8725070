"""Pictures of a slide for exports. They come from the pyramid alone, so they hold no label, macro image or metadata."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.files import file_name, replacing, write_csv
from napari_mvh.progress import Progress, Steps
from napari_mvh.regions.roi import Roi
from napari_mvh.results.reports.figure import Figure
from napari_mvh.slides.reduced import picture_of
from napari_mvh.slides.slide import Slide

Ramp = Sequence[tuple[float, float, float, float]]
"""A colour ramp: evenly spaced RGBA colours with channels from 0 to 1."""
HEAT_COLOURS = (
    (0.13, 0.57, 0.55, 0.0),
    (0.13, 0.57, 0.55, 0.0),
    (0.13, 0.66, 0.52, 0.3),
    (0.48, 0.82, 0.32, 0.45),
    (0.99, 0.91, 0.14, 0.55),
)
"""The upper half of viridis. It is transparent up to 0.25 and never opaque, so that the tissue stays visible."""
PENDING_COLOUR = (0.45, 0.45, 0.45, 0.75)
_GALLERY_TEXT_PX = 12
_MAX_CROP_PX = 4096
_CROP_MARGIN_PX = 32


def ramp_colours(ramp: Ramp, values: Floats) -> Floats:
    stops = np.linspace(0, 1, len(ramp))
    return np.stack([np.interp(values, stops, channel) for channel in zip(*ramp, strict=True)], axis=-1)


def outlined_picture(slide: Slide, bounds: tuple[float, ...], side_px: int, rois: Sequence[Roi]) -> Pixels:
    """Draw outlines on a small picture of a region, `side_px` along its longer side, without any lettering."""
    figure = Figure.of_region(slide, bounds, side_px, None, _GALLERY_TEXT_PX)
    for roi in rois:
        figure.draw(roi)
    return figure.pixels


def write_crops(folder: Path, slide: Slide, rois: Sequence[Roi]) -> Steps[int]:
    """Write a PNG of each ROI that is not rejected, numbered by rank, and their positions in crops.csv."""
    rows = []
    for rank, roi in enumerate(rois, 1):
        yield Progress("Saving pictures of the ROIs", rank, len(rois))
        if roi.state == "rejected":
            continue
        bounds = np.add(roi.outline.bounds, np.array([-1, -1, 1, 1]) * _CROP_MARGIN_PX)
        pixels, box = picture_of(slide, tuple(bounds), _MAX_CROP_PX)
        name = f"{rank:03}-{file_name(roi.class_name, 'roi')}.png"
        with replacing(folder / name) as temporary:
            Image.fromarray(pixels).save(temporary, "PNG", compress_level=3)
        rows.append([name, roi.class_name, *box, box.width // pixels.shape[1]])
    write_csv(folder / "crops.csv", ["file", "class", "x", "y", "width", "height", "downsample"], rows)
    return len(rows)
