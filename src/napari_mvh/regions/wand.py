"""The wand, which outlines the structure under a click by growing a region of like colour up to its sharpest edge."""

from collections.abc import Iterator

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_mvh.arrays import Floats, Integers, Mask, Pixels
from napari_mvh.regions.contours import find_regions, trace
from napari_mvh.regions.polygons import Area, clean

PICTURE_PX = 360
"""The most pixels a side that the wand's picture should have. All lengths below are in that picture's pixels."""
_BLURS_PX = (1.5, 3, 6)
"""A single cell shows under a slight blur. A wide one makes nuclei and cytoplasm look like one tissue."""
_LEAST_BLUR_UM = 3
"""At high power all blurs are widened, up to `_MOST_WIDENING` times, or a click would outline a few nuclei."""
_MOST_WIDENING = 2.5
_TOLERANCES = np.geomspace(2.5, 66, 12)
"""The colour differences that are tried for a click, in about CIELAB's units."""
_LIGHTNESS_WEIGHT = 0.6
_LEAST_GRAIN = 0.02
_BLUR_POWER, _AREA_POWER, _ROUNDNESS_POWER, _SPREAD_POWER, _CUT_WEIGHT = 0.8, 0.2, 0.2, 0.45, 0.8
"""The weights in a region's merit. They were chosen on the atlas and on half of the CAMELYON16 crops."""
_LOW_POWER_UM = (6, 10)
"""As a picture's pixel grows between these sizes, area ceases to be a merit, or a nest would lose to its whole node."""
_DRAG_PERCENTILE, _DRAG_SLACK = 90, 1.25
_LEAST_REACH_PX = 16
_REACH_SHARE = 0.5
"""A drag adds tissue up to this share of its own extent away from it."""
_WIDEST_BRIDGE_PX = 3
_SIMPLIFY_PX = 0.3

_Cells = NDArray[np.uint8]
"""A mask of 0 and 1, as OpenCV takes it."""


class Wand:
    """One use of the wand: a click, and perhaps a drag that starts there.

    `pixels` show the view. Each covers `step_px` of the slide's pixels, and the first lies at the slide's `corner`.
    """

    def __init__(
        self, pixels: Pixels, corner: tuple[float, float], step_px: float, mpp: float | None, click: Floats
    ) -> None:
        self._corner = np.array(corner)
        self._step_px = step_px
        self._last = np.array(pixels.shape[1::-1]) - 1
        colours = _lab(pixels)
        widening = 1 if mpp is None else min(max(1, _LEAST_BLUR_UM / (mpp * step_px * _BLURS_PX[0])), _MOST_WIDENING)
        self._area_power = float(np.interp((mpp or 0) * step_px, _LOW_POWER_UM, (_AREA_POWER, 0)))
        self._blurs = [blur * widening for blur in _BLURS_PX]
        self._colours = {blur: _without_grain(colours, blur) for blur in self._blurs}
        seed = self._in_picture(np.array([click]))
        candidates = (each for blur in self._blurs for each in self._candidates(seed, blur))
        self._clicked = max(candidates, key=lambda candidate: candidate[0])[1]

    def outline(self, stroke: Floats) -> Area:
        """Return the clicked structure, with the nearby tissue that looks like what the (x, y) stroke has crossed."""
        path = self._in_picture(stroke)
        cells = self._clicked | self._along(path) if np.ptp(path, axis=0).max() > 1 else self._clicked
        region = max(find_regions(cells > 0, min_cells=1), key=lambda region: region.cell_count)
        traced = trace(region, region.cells - 0.5, (1, 1), (cells.shape[1], cells.shape[0])).simplify(_SIMPLIFY_PX)
        return clean(shapely.transform(traced, lambda points: points * self._step_px + self._corner))

    def _in_picture(self, points: Floats) -> Integers:
        return ((points - self._corner) // self._step_px).clip(0, self._last).astype(np.int32)

    def _candidates(self, seed: Integers, blur: float) -> Iterator[tuple[float, _Cells]]:
        """Yield the seed's region at each tolerance, with its merit.

        A good region is compact, with a sharp edge and an even colour. The last keeps a deposit from growing into its
        whole node, whose edge against the fat is sharper. Where the view cuts a region, it has no edge.
        """
        colours = self._colours[blur]
        (left, top), (right, bottom) = (seed[0] - round(1.5 * blur)).clip(0), seed[0] + round(1.5 * blur) + 1
        unlike = _distance(colours, np.median(colours[top:bottom, left:right], axis=(0, 1)))
        slope = cv2.magnitude(cv2.Sobel(unlike, -1, 1, 0), cv2.Sobel(unlike, -1, 0, 1)) * blur**_BLUR_POWER
        for tolerance in _TOLERANCES:
            region, edge = _region(unlike < tolerance, seed, blur)
            is_cut = ((edge == 0) | (edge == self._last)).any(1)
            sharpness = np.mean(slope[edge[:, 1], edge[:, 0]] * ~is_cut) * np.exp(-_CUT_WEIGHT * is_cut.mean())
            spread = cv2.mean(unlike, region)[0] + 0.5
            area = cv2.countNonZero(region)
            shape = area**self._area_power * (area / len(edge) ** 2) ** _ROUNDNESS_POWER
            yield sharpness * shape / spread**_SPREAD_POWER, region

    def _along(self, path: Integers) -> _Cells:
        line = cv2.polylines(np.zeros_like(self._clicked), [path], False, 1)
        blur = self._blurs[1]
        colours = self._colours[blur]
        unlike = _distance(colours, np.median(colours[line > 0], axis=0))
        tolerance = max(_TOLERANCES[0], _DRAG_SLACK * np.percentile(unlike[line > 0], _DRAG_PERCENTILE))
        reach = max(_LEAST_REACH_PX, _REACH_SHARE * np.hypot(*np.ptp(path, axis=0)))
        near = cv2.distanceTransform(1 - line, cv2.DIST_L2, 3) < reach
        return _region((unlike < tolerance) & near, path, blur)[0]


def warm_up() -> None:
    """Use the wand on a tiny picture, so that no click waits for OpenCV's colour tables or for an import."""
    click = np.array([(8.0, 8.0)])
    Wand(np.zeros((16, 16, 3), np.uint8), (0, 0), 1, None, click[0]).outline(click)


def _lab(pixels: Pixels) -> Floats:
    colours = np.asarray(cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab), np.float32)
    colours[..., 0] *= _LIGHTNESS_WEIGHT
    return colours


def _without_grain(colours: Floats, blur: float) -> Floats:
    """Blur the colours, and whiten them by the grain that is left.

    Within a tissue, colour varies mostly from nucleus to gap. Whitening makes any other difference count for more.
    """
    blurred = cv2.GaussianBlur(colours, (0, 0), blur)
    grain = (blurred - cv2.GaussianBlur(blurred, (0, 0), 2 * blur))[::3, ::3].reshape(-1, 3)
    variances, axes = np.linalg.eigh(grain.T @ grain)
    weights = (variances / max(variances.max(), 1e-9) + _LEAST_GRAIN) ** -0.5
    return np.asarray(cv2.transform(blurred, (axes * weights).T), np.float32)


def _distance(colours: Floats, colour: Floats) -> Floats:
    difference = cv2.transform(colours, np.c_[np.eye(3), -colour])
    return np.sqrt(cv2.transform(difference * difference, np.ones((1, 3))))


def _region(alike: Mask, path: Integers, blur: float) -> tuple[_Cells, Integers]:
    """Return the cells that are joined to a path, without holes or thin bridges, and the (x, y) of their edge."""
    radius = min(_WIDEST_BRIDGE_PX, round(blur))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    cells = cv2.morphologyEx(alike.view(np.uint8), cv2.MORPH_OPEN, disc)
    cv2.polylines(cells, [np.r_[path[:1], path]], False, 1, 2 * radius)
    cv2.floodFill(cells, None, path[0].tolist(), 2)
    closed = cv2.morphologyEx((cells == 2).view(np.uint8), cv2.MORPH_CLOSE, disc)
    edge = max(cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    region = np.zeros(alike.shape, np.uint8)
    cv2.drawContours(region, [edge], -1, 1, cv2.FILLED)
    return region, edge[:, 0].astype(np.int32)
