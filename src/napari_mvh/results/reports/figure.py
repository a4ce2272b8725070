"""Drawing outlines, labelled rulers, arrows and a scale bar on a view of a slide, so that they are legible in print."""

import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from napari_mvh.arrays import Floats, Pixels
from napari_mvh.regions.extent import Span
from napari_mvh.regions.roi import Colour, Roi
from napari_mvh.results import wording
from napari_mvh.slides.chunks import resize
from napari_mvh.slides.readers.source import Box
from napari_mvh.slides.reduced import read_reduced
from napari_mvh.slides.slide import Slide

_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)
_SUBPIXEL_BITS = 4
_LONGEST_BAR = 0.3
"""The share of a picture's width that its scale bar may take."""


class Figure:
    """A view of a slide to draw on. Shapes are given in the slide's full-resolution pixels.

    `to_picture` is the 2 x 3 affine matrix from the slide's (x, y) to the picture's, so the view may be turned and
    mirrored. `text_px` is the height of lettering, and also sets the width of lines. Every picture that is finished
    has a scale bar, or says that the pixel size is unknown.
    """

    def __init__(
        self,
        slide: Slide,
        to_picture: Floats,
        size: tuple[int, int],
        pixel_um: tuple[float, float] | None,
        text_px: int,
    ) -> None:
        self._to_picture = np.asarray(to_picture, float)[:2]
        self._pixel_um = pixel_um
        self._text_px = text_px
        self._line_px = max(2, round(text_px / 10))
        self._frame = shapely.box(0, 0, *size)
        self._marks: list[shapely.Geometry] = []
        self._labels: list[tuple[str, shapely.Geometry]] = []
        self.pixels = _view(slide, self._to_picture, size)
        """The view with the lines that are drawn so far, and without lettering."""

    @classmethod
    def of_region(
        cls, slide: Slide, bounds: tuple[float, ...], side_px: int, pixel_um: tuple[float, float] | None, text_px: int
    ) -> Self:
        """Show the region (left, top, right, bottom) upright, with `side_px` along its longer side."""
        left, top, right, bottom = bounds
        scale = side_px / max(right - left, bottom - top, 1)
        size = max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale))
        return cls(slide, np.array([[scale, 0, -left * scale], [0, scale, -top * scale]]), size, pixel_um, text_px)

    def draw(self, roi: Roi, label: str = "") -> None:
        """Draw an ROI of any kind. A ruler shows its length, a point is a ring, and an unchecked outline is dashed."""
        placed = self._placed(roi.drawn)
        if not placed.intersects(self._frame):
            return
        if roi.is_ruler:
            self._ruler(placed, " ".join(filter(None, [label, wording.roi_size(roi, self._pixel_um)[1]])))
            return
        self._marks.append(placed.boundary if placed.area > self._frame.area / 4 else placed)
        for shaft in roi.shafts:
            self._arrow(self._placed(shapely.LineString(shaft)))
        for part in () if roi.is_arrow else shapely.get_parts(placed):
            self._outline(part, roi.shown_as[1], is_dashed=roi.state == "open")
        self._labels += [(label, placed)] if label else []

    def measure(self, span: Span, label: str) -> None:
        """Draw a diameter as a ruler."""
        self._ruler(self._placed(shapely.LineString([span.start, span.end])), label)

    def finished(self, title: str = "") -> Pixels:
        """Return the picture with its labels, its scale bar, and `title` in the top left corner."""
        picture = Image.fromarray(self.pixels)
        lettering = _Lettering(picture, self._text_px)
        if self._pixel_um is None:
            lettering.in_bottom_corner("Pixel size unknown")
        else:
            across = np.linalg.inv(self._to_picture[:, :2])[:, 0]
            um_per_px = float(np.hypot(*(across * self._pixel_um)))
            bar_um, text = scale_bar(picture.width * um_per_px)
            lettering.in_bottom_corner(text, bar_px=round(bar_um / um_per_px))
        if title:
            lettering.in_top_corner(title)
        marks = shapely.STRtree(self._marks)
        for text, shape in self._labels:
            lettering.beside(text, shapely.clip_by_rect(shape, *self._frame.bounds), marks)
        return np.asarray(picture)

    def _placed(self, shape: shapely.Geometry) -> shapely.Geometry:
        return shapely.transform(shape, lambda points: points @ self._to_picture[:, :2].T + self._to_picture[:, 2])

    def _outline(self, part: shapely.Geometry, colour: Colour, *, is_dashed: bool) -> None:
        least_radius = self._text_px / 4
        if shapely.minimum_bounding_radius(part) < least_radius:
            # An outline this small would be a blot that hides what it marks.
            part, is_dashed = part.centroid.buffer(least_radius + self._line_px / 2), False
        lines = self._visible(part.boundary if part.area else part)
        self._stroke([dash for line in lines for dash in _dashes(line, self._text_px)] if is_dashed else lines, colour)

    def _ruler(self, placed: shapely.Geometry, label: str) -> None:
        self._marks.append(placed)
        lines = self._visible(placed)
        corners = shapely.get_coordinates(placed)
        for end, inner in (corners[:2], corners[:-3:-1]) if placed.length else ():
            tick = _unit(end - inner)[::-1] * (1, -1) * self._text_px / 3
            lines += self._visible(shapely.LineString([end - tick, end + tick]))
        self._stroke(lines, _BLACK, halo=_WHITE)
        self._labels += [(label, placed)] if label and lines else []

    def _arrow(self, placed: shapely.Geometry) -> None:
        tail, head = shapely.get_coordinates(placed)
        back = _unit(tail - head) * self._text_px * 0.8
        side = back[::-1] * (0.45, -0.45)
        barbs = shapely.LineString([head + back + side, head, head + back - side])
        self._stroke(self._visible(placed) + self._visible(barbs), _BLACK, halo=_WHITE, weight=1.5)

    def _visible(self, line: shapely.Geometry) -> list[Floats]:
        """Clip a line to the picture, because OpenCV's coordinates overflow far outside it."""
        clipped = shapely.clip_by_rect(line, *self._frame.buffer(self._text_px).bounds)
        return [shapely.get_coordinates(part) for part in shapely.get_parts(clipped) if part.length]

    def _stroke(self, lines: list[Floats], colour: Colour, halo: Colour | None = None, weight: float = 1) -> None:
        # OpenCV puts whole numbers at the centres of pixels, and the slide's coordinates put them at the corners.
        points = [np.rint((line - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32) for line in lines]
        width = round(weight * self._line_px)
        if halo is not None:
            cv2.polylines(self.pixels, points, False, halo, width + 2 * self._line_px, cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.polylines(self.pixels, points, False, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)


class _Lettering:
    """Writes black text on white plates, which stay inside the picture and do not cover each other."""

    def __init__(self, picture: Image.Image, text_px: int) -> None:
        self._canvas = ImageDraw.Draw(picture)
        self._size = np.array(picture.size)
        self._font = _font(text_px)
        self._pad = max(2, text_px // 5)
        self._taken: list[shapely.Geometry] = []

    def in_top_corner(self, text: str) -> None:
        while len(text) > 1 and self._plate_size(text)[0] > self._size[0] - 2 * self._pad:
            text = text[:-2] + "…"
        self._write(text, np.full(2, self._pad), self._plate_size(text))

    def in_bottom_corner(self, text: str, bar_px: int = 0) -> None:
        pad = self._pad
        width, height = self._plate_size(text)
        plate = np.array([max(width, bar_px + 2 * pad), height + 2 * pad * bool(bar_px)])
        corner = np.array([pad, self._size[1] - pad - plate[1]])
        self._write(text, corner, plate)
        if bar_px:
            left, top = corner[0] + (plate[0] - bar_px) // 2, corner[1] + height
            self._canvas.rectangle((left, top, left + bar_px - 1, top + pad - 1), _BLACK)

    def beside(self, text: str, shape: shapely.Geometry, marks: shapely.STRtree) -> None:
        """Write as near to a shape's middle as is possible without covering a label, the shape or another mark."""
        if shape.is_empty:
            return
        plate = self._plate_size(text)
        middle = shapely.get_coordinates(shape.centroid)[0]
        reach = np.hypot(*plate) + shapely.minimum_bounding_radius(shape) + 4 * self._pad
        turns = np.exp(2j * np.pi * (np.arange(16) - 4) / 16)
        offsets = np.outer(np.linspace(0, reach, 24), turns).ravel()
        corners = middle + np.c_[offsets.real, offsets.imag] - plate / 2
        corners = np.rint(corners.clip(0, np.maximum(0, self._size - plate)))
        plates = shapely.box(*corners.T, *(corners + plate).T)
        covers_label = shapely.intersects(plates, shapely.union_all(self._taken))
        covers_shape = shapely.dwithin(plates, shape, 2 * self._pad)
        covers_mark = np.isin(np.arange(len(plates)), marks.query(plates, "intersects")[0])
        self._write(text, corners[np.argmin(4 * covers_label + 2 * covers_shape + covers_mark)], plate)

    def _plate_size(self, text: str) -> Floats:
        return np.array([math.ceil(self._font.getlength(text)), self._font.size]) + 2 * self._pad

    def _write(self, text: str, corner: Floats, plate: Floats) -> None:
        self._canvas.rectangle((*corner, *(corner + plate - 1)), _WHITE)
        middle = corner[0] + plate[0] / 2, corner[1] + self._pad + self._font.size / 2
        self._canvas.text(middle, text, _BLACK, self._font, anchor="mm")
        self._taken.append(shapely.box(*corner, *(corner + plate)))


def _view(slide: Slide, to_picture: Floats, size: tuple[int, int]) -> Pixels:
    """Read what the picture shows. It is shrunk by area averaging before it is turned, so that nothing aliases."""
    linear, shift = to_picture[:, :2], to_picture[:, 2]
    corners = (np.array([(0, 0), (size[0], 0), size, (0, size[1])]) - shift) @ np.linalg.inv(linear).T
    scale = float(np.linalg.norm(linear, 2))
    downsample = max(1, int(1 / scale))
    first = np.floor(corners.min(0).clip(0, (slide.width, slide.height)) / downsample).astype(int)
    last = np.ceil(corners.max(0).clip(0, (slide.width, slide.height)) / downsample).astype(int)
    region = Box(*first.tolist(), *np.maximum(1, last - first).tolist())
    pixels = read_reduced(slide, downsample, region)
    if (shrink := scale * downsample) < 1:
        pixels = resize(pixels, math.ceil(region.width * shrink), math.ceil(region.height * shrink))
    step = downsample * np.array([region.width / pixels.shape[1], region.height / pixels.shape[0]])
    warp = np.c_[linear * step, linear @ (first * downsample + step / 2) + shift - 0.5]
    return np.asarray(cv2.warpAffine(pixels, warp, size, flags=cv2.INTER_CUBIC, borderValue=_WHITE), np.uint8)


def _dashes(line: Floats, period: float) -> list[Floats]:
    along = np.r_[0, np.hypot(*np.diff(line, axis=0).T).cumsum()]
    steps = np.arange(0, along[-1], period)[:, None] + np.linspace(0, 0.6 * period, 6)
    return list(np.stack([np.interp(steps, along, axis) for axis in line.T], -1))


def _unit(vector: Floats) -> Floats:
    return vector / (np.hypot(*vector) or 1)


def scale_bar(width_um: float) -> tuple[float, str]:
    """Return the length in microns and the label of a round scale bar for a picture of this width."""
    longest_um = _LONGEST_BAR * width_um
    decade = 10.0 ** math.floor(math.log10(longest_um))
    bar_um = max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= longest_um)
    return bar_um, f"{bar_um:g} µm" if bar_um < 1000 else f"{bar_um / 1000:g} mm"


@cache
def _font(text_px: int) -> ImageFont.FreeTypeFont:
    """Load matplotlib's DejaVu Sans, which has µ and many alphabets, without the time that importing it takes."""
    package = find_spec("matplotlib")
    assert package is not None and package.origin is not None
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", text_px)
