"""What the alignment sees of a section: the outline of its solid tissue, and the pattern of its nuclei.

Both look much the same in any stain. Fat is left out, because an immunostain hardly shows it. Positions are (x, y) in
microns from the slide's top-left corner.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_mvh.arrays import Floats, Integers, Mask, Pixels
from napari_mvh.progress import Steps
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.reduced import picture_of
from napari_mvh.slides.slide import Slide
from napari_mvh.slides.tissue.finder import find_tissue
from napari_mvh.slides.tissue.morphology import channel_range, closed, grown, opened

_CELL_UM = 10.0
_MIN_SIDE_CELLS, _MAX_SIDE_CELLS = 200, 2500
_FINDER_TILE_UM = 224
_MARGIN_UM = 800
_USUAL_GLASS = 244
_FAINTEST_TISSUE = 0.03
"""The least optical density of solid tissue."""
_HAEMATOXYLIN = np.array([1, 0, -0.35], np.float32)
"""This mix of the red, green and blue densities is near zero for eosin, and for brown and red markers."""
_LEAST_PIECE_CELLS = 1000
"""In the usual cells, this is a disc 0.36 mm across."""
_POINTS_PER_PIECE = 800
_DETAIL_CELLS, _SURROUND_CELLS = 0.8, 3.5
"""The widths of the two Gaussian blurs whose difference is compared."""
_RIM_CELLS = 12
_NEAR_UM = 100
"""A point that lands this near to tissue has missed it by no more than the usual error."""


@dataclass(frozen=True)
class Raster:
    """A picture of a section in square cells. `corner` is the position of its top-left corner."""

    values: Floats
    cell_um: float
    corner: Floats

    def at(self, points: Floats) -> Floats:
        """Interpolate at points shaped (rows, columns, 2). The values are zero outside the picture."""
        cells = ((points - self.corner) / self.cell_um - 0.5).astype(np.float32)
        return np.asarray(cv2.remap(self.values, cells[..., 0], cells[..., 1], cv2.INTER_LINEAR), np.float32)

    def around(self, piece: "Piece") -> "Raster":
        """Cut out a piece, with enough of its surroundings to show its outline."""
        reach = math.ceil(piece.step_um / self.cell_um + _SURROUND_CELLS)
        cells = ((piece.points - self.corner) / self.cell_um).astype(int)
        first = np.maximum(cells.min(0) - reach, 0)
        values = self.values[tuple(map(slice, first[::-1], cells.max(0)[::-1] + reach + 1))]
        is_point = np.zeros(values.shape[:2], bool)
        is_point[tuple(np.minimum((cells - first)[:, ::-1], np.array(is_point.shape) - 1).T)] = True
        return Raster(values * grown(is_point, reach)[..., None], self.cell_um, self.corner + first * self.cell_um)


@dataclass(frozen=True)
class Piece:
    """Some tissue, as points that are spread over it about `step_um` apart."""

    points: Floats
    step_um: float

    @property
    def side_um(self) -> float:
        """The side of a square of the same area."""
        return math.sqrt(len(self.points)) * self.step_um

    def part(self, chosen: Mask) -> "Piece":
        return Piece(self.points[chosen], self.step_um)

    def nearest(self, points: Floats) -> tuple[Floats, Integers]:
        """Return how far each point lies outside the piece, and which of the piece's points is nearest to it."""
        distances, indices = self._tree.query(points)
        return distances - 0.7 * self.step_um, indices

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)


class Section:
    def __init__(self, pixels: Pixels, tissue: Mask, cell_um: float, corner: Floats) -> None:
        """Take an overview in square cells that starts at `corner`, with the mask of its tissue, fat included."""
        self._corner = corner
        self.cell_um = cell_um
        self.size_um = np.array(tissue.shape[::-1]) * cell_um
        self._near_tissue = grown(tissue, math.ceil(_NEAR_UM / cell_um))
        glass = _glass_colour(pixels, tissue).astype(np.float32)
        density = np.log((glass + 5) / (pixels + np.float32(5)))
        solid = _solid(density, tissue)
        nuclei = _ranks(density @ _HAEMATOXYLIN, solid)
        self._finest_layers = np.dstack([np.ones_like(nuclei), solid, solid * nuclei])
        self._features: dict[float, Raster] = {}
        _, self._labels, stats, _ = cv2.connectedComponentsWithStats(solid.view(np.uint8))
        self._areas_um2 = np.r_[0, stats[1:, cv2.CC_STAT_AREA]] * cell_um**2
        least_um2 = _LEAST_PIECE_CELLS * min(cell_um, _CELL_UM) ** 2
        labels = np.argsort(-self._areas_um2)[: np.count_nonzero(self._areas_um2 >= least_um2)]
        self.pieces = [self._piece(np.array([label]), stats[label, :4].tolist()) for label in labels]
        """The pieces of solid tissue, largest first."""
        self.whole = self._piece(labels, (0, 0, *tissue.shape[::-1]))
        """All the pieces as one."""

    def is_tissue(self, points: Floats) -> Mask:
        """Mark the points that lie on or beside any tissue, fat included."""
        return self._look_up(self._near_tissue, points)

    def solid_share(self, cell_um: float) -> Raster:
        return Raster(_blurred(self._layers(cell_um)[..., 1], _DETAIL_CELLS), cell_um, self._corner)

    def area_touched(self, points: Floats) -> float:
        """Return the area in µm² of the pieces on which more than a few of the points lie."""
        counts = np.bincount(self._look_up(self._labels, points))
        return float(self._areas_um2[np.flatnonzero(counts > 0.02 * len(points))].sum())

    def features(self, cell_um: float) -> Raster:
        """Return two band-passed channels: the outline and the nuclei."""
        if cell_um not in self._features:
            self._features[cell_um] = self._band_passed(cell_um)
        return self._features[cell_um]

    def _look_up(self, values: NDArray[Any], points: Floats) -> NDArray[Any]:
        cells = np.floor((points - self._corner) / self.cell_um).astype(int)
        inside = cells.clip(0, np.array(values.shape[::-1]) - 1)
        return values[inside[:, 1], inside[:, 0]] * (cells == inside).all(1)

    def _piece(self, labels: Integers, box: Sequence[int]) -> Piece:
        left, top, width, height = box
        step = max(2, round(math.sqrt(self._areas_um2[labels].sum() / _POINTS_PER_PIECE) / self.cell_um))
        sampled = self._labels[top : top + height : step, left : left + width : step]
        cells = np.argwhere(np.isin(sampled, labels))[:, ::-1] * step + (left, top)
        return Piece(self._corner + (cells + 0.5) * self.cell_um, step * self.cell_um)

    def _layers(self, cell_um: float) -> Floats:
        """Return for each cell the share that was scanned, the share that is solid, and the nuclei in that share."""
        scale = self.cell_um / cell_um
        margin = math.ceil(1 / scale)
        layers = cv2.copyMakeBorder(self._finest_layers, 0, margin, 0, margin, cv2.BORDER_CONSTANT)
        return np.asarray(cv2.resize(layers, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.float32)

    def _band_passed(self, cell_um: float) -> Raster:
        small = self._layers(cell_um)
        scanned, solid = small[..., 0], small[..., 1]
        detail, surround = (_blurred(small, width) + 1e-4 for width in (_DETAIL_CELLS, _SURROUND_CELLS))
        # Each blur is divided by that of its mask. So the scan's edge is no outline, and the outline is no pattern.
        outline, nuclei = np.moveaxis(detail[..., 1:] / detail[..., :2] - surround[..., 1:] / surround[..., :2], 2, 0)
        # All lymph nodes have a pale capsule and a dark cortex. What depends only on the depth says nothing of a match.
        depth = cv2.distanceTransform((solid > 0.5).view(np.uint8), cv2.DIST_L2, 3).clip(0, _RIM_CELLS).astype(int)
        weights = solid**2
        by_depth = np.bincount(depth.ravel(), (nuclei * weights).ravel())
        nuclei = (nuclei - (by_depth / (np.bincount(depth.ravel(), weights.ravel()) + 1e-6))[depth]) * weights
        # Evening out the contrast keeps a fold or a strongly stained patch from outweighing everything else.
        nuclei /= np.sqrt(_blurred(nuclei**2, _SURROUND_CELLS) / surround[..., 1] + 0.02**2)
        values = np.dstack([2 * np.tanh(outline * scanned / 0.3), nuclei]).astype(np.float32)
        return Raster(values, cell_um, self._corner)


def read_section(slide: Slide) -> Steps[Section]:
    """Read the part of a slide that holds tissue."""
    pixel_um = np.array(slide.require_pixel_size())
    found = yield from find_tissue(slide, TileGrid.covering(slide, _FINDER_TILE_UM))
    tissue = found.tissue.view(np.uint8)
    left, top, width, height = cv2.boundingRect(tissue)
    margin = np.outer((-1, 1), _MARGIN_UM / pixel_um)
    bounds = np.array([(left, top), (left + width, top + height)]) * found.cell_size + margin
    bounds = bounds.clip(0, (slide.width, slide.height))
    size_um = np.ptp(bounds, axis=0) * pixel_um
    cell_um = float(max(*pixel_um, np.clip(_CELL_UM, size_um.max() / _MAX_SIDE_CELLS, size_um.max() / _MIN_SIDE_CELLS)))
    pixels, box = picture_of(slide, tuple(bounds.ravel()), math.ceil(1.5 * size_um.max() / cell_um))
    scale = np.maximum(box.width / pixels.shape[1] * pixel_um / cell_um, 1 / np.array(pixels.shape[1::-1]))
    pixels = np.asarray(cv2.resize(pixels, None, fx=scale[0], fy=scale[1], interpolation=cv2.INTER_AREA), np.uint8)
    corner = pixel_um * (box.x, box.y)
    columns, rows = (
        ((start + (np.arange(count) + 0.5) * cell_um) / step).astype(int).clip(max=limit - 1)
        for start, count, step, limit in zip(
            corner, pixels.shape[1::-1], pixel_um * found.cell_size, tissue.shape[::-1], strict=True
        )
    )
    return Section(pixels, found.tissue[np.ix_(rows, columns)], cell_um, corner)


def _blurred(values: NDArray[Any], width: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values.astype(np.float32), (0, 0), width, borderType=cv2.BORDER_CONSTANT))


def _glass_colour(pixels: Pixels, tissue: Mask) -> Floats:
    """Return the usual colour of what is pale and no tissue. Pure white is what a scanner skipped, and is no glass."""
    darkest, _ = channel_range(pixels)
    bare = pixels[::2, ::2][((darkest >= 160) & (darkest < 254) & ~tissue)[::2, ::2]]
    # If there is hardly any, it is more likely dirt or the edge of the tissue.
    return np.median(bare, axis=0) if len(bare) > 0.02 * tissue[::2, ::2].size else np.full(3, _USUAL_GLASS)


def _solid(density: Floats, tissue: Mask) -> Mask:
    # The median removes the thin walls of fat cells.
    darkest = np.maximum(np.maximum(density[..., 0], density[..., 1]), density[..., 2])
    darkening = cv2.medianBlur(1 - np.exp(-darkest.clip(0)), 5) * tissue
    usual = float((darkening**2).sum() / (darkening.sum() + 1e-6))
    return opened(closed(darkening > max(_FAINTEST_TISSUE, 0.15 * usual), 5), 2)


def _ranks(values: Floats, mask: Mask) -> Floats:
    """Replace each value by its rank in the mask, from 0 to 1, which does not depend on the strength of the stain."""
    levels = (values.clip(0, 2) * 500).astype(np.int16)
    counts = np.bincount(levels[mask], minlength=1001)
    return ((counts.cumsum() - counts / 2) / max(1, counts.sum())).astype(np.float32)[levels]
