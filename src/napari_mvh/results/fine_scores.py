"""Score maps that are finer than tiles: one for each finding, blended from tiles and offset tiles within the tissue."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import scipy
import shapely
from numpy.typing import NDArray

from napari_mvh.arrays import Floats, Integers, Mask
from napari_mvh.progress import raise_if_cancelled
from napari_mvh.slides.tissue.tissue_map import TissueMap, cells_in

LEVELS = 1 << 16
_WANTED_CELLS_PER_TILE = 6
_MAX_SUBDIVIDED_CELLS = 50_000_000
_LEAST_LOG_PROBABILITY = -9.0
"""Log-probabilities are clipped here. Greater certainty on one side of a border would only shift the border."""
_CHUNK_CELLS = 512
_MARGIN_TILES = 2
_MAP_SMOOTHING_TILES = 0.13
_PADDING_PENALTY_POWER = 4


@dataclass(frozen=True)
class FineScores:
    levels: NDArray[np.uint16]
    """The scores times `LEVELS`, as (findings, rows, columns) from the slide's corner. 0 means that there is none."""
    cell_size: tuple[float, float]
    """The width and height of a cell, in full-resolution pixels."""

    def scores(self, finding: int | None) -> Floats:
        """Return a finding's map from 0 to 1. For None, return the negative class's, which is 1 minus all findings."""
        if finding is not None:
            return self.levels[finding] / np.float32(LEVELS)
        rest = 1 - self.levels.sum(0, dtype=np.float32) / LEVELS
        return rest.clip(0) * (self.levels[0] > 0)

    def likeliest(self) -> NDArray[np.uint16]:
        """Map each cell to its likeliest finding, counted from 1, or to 0 if it has no score."""
        scored = self.levels[0] > 0
        labels = np.zeros(scored.shape, np.uint16)
        labels[scored] = self.levels[:, scored].argmax(0) + 1
        return labels

    def peak_in(self, finding: int, outline: shapely.Geometry) -> float | None:
        """Return the highest score inside the outline. If it is too thin to hold a cell's centre, use its vertices."""
        levels = self.levels[finding]
        corners = np.reshape(outline.bounds, (2, 2)) // self.cell_size
        (left, top), (right, bottom) = corners.clip(0, levels.shape[::-1]).astype(int)
        nearby = levels[top : bottom + 1, left : right + 1]
        moved = shapely.transform(outline, lambda points: points / self.cell_size - (left, top))
        found = nearby[cells_in(moved, nearby.shape, (1, 1))]
        if not len(found):
            vertices = np.floor(shapely.get_coordinates(moved)).astype(int)
            columns, rows = vertices[((vertices >= 0) & (vertices < nearby.shape[::-1])).all(1)].T
            found = nearby[rows, columns]
        return found.max().item() / LEVELS if found.any() else None


@dataclass(frozen=True)
class Readings:
    """A model's scores for a set of tiles and offset tiles."""

    places: Integers
    """Each tile's (column, row), counted in half tiles."""
    log_probabilities: Floats
    """The scores as (tiles, classes, side, side). With a side of 1, the score applies to the tile's centre."""
    slide_tiles: tuple[float, float] = (math.inf, math.inf)
    """The slide's width and height, in tiles."""


def cells_per_tile(tissue: TissueMap) -> int:
    """Return the number of fine-map cells along a tile's side, which is a whole multiple of the tissue map's."""
    wanted = math.ceil(_WANTED_CELLS_PER_TILE / tissue.cells_per_tile)
    affordable = math.isqrt(_MAX_SUBDIVIDED_CELLS // tissue.tissue.size)
    return tissue.cells_per_tile * max(1, min(wanted, affordable))


def blend(readings: Readings, findings: Sequence[int], tissue: TissueMap, where: Mask) -> FineScores:
    """Blend readings into a fine map. `where` marks the cells of the tissue map that are to get a score."""
    side = cells_per_tile(tissue)
    grid = tissue.grid
    factor = side // tissue.cells_per_tile
    levels = np.zeros((len(findings), grid.rows * side, grid.columns * side), np.uint16)
    step = max(1, _CHUNK_CELLS // side)
    span = step + 2 * _MARGIN_TILES
    inner = slice(_MARGIN_TILES * side, None)
    for top in range(0, grid.rows, step):
        for left in range(0, grid.columns, step):
            wanted = where[_cells(left, top, step, tissue.cells_per_tile)]
            if not wanted.any():
                continue
            raise_if_cancelled()
            corner = np.array([left, top]) - _MARGIN_TILES
            places = readings.places - 2 * corner
            near = ((places >= 0) & (places <= 2 * span - 2)).all(1)
            own = Readings(places[near], readings.log_probabilities[near], tuple(readings.slide_tiles - corner))
            logs = _interpolated(own, span, side)
            wanted = wanted.repeat(factor, 0).repeat(factor, 1)
            logs = logs[:, inner, inner][:, : wanted.shape[0], : wanted.shape[1]]
            scores = scipy.special.softmax(logs, axis=0)[list(findings)]
            levels[:, *_cells(left, top, step, side)] = (scores * LEVELS).clip(1, LEVELS - 1) * wanted
    return FineScores(levels, (grid.tile_width / side, grid.tile_height / side))


def _cells(left: int, top: int, tiles: int, side: int) -> tuple[slice, slice]:
    return slice(top * side, (top + tiles) * side), slice(left * side, (left + tiles) * side)


def _interpolated(readings: Readings, tiles: int, side: int) -> Floats:
    """Interpolate log-probabilities as (classes, cells, cells), over `tiles` × `tiles` tiles of `side` cells a side."""
    logs = readings.log_probabilities.clip(_LEAST_LOG_PROBABILITY).astype(np.float32)
    if logs.shape[-1] == 1:
        nodes = _through_centres(readings.places, logs[:, :, 0, 0], tiles)
        first_node = 0.0
    else:
        nodes = _overlaid_maps(readings, logs, tiles)
        first_node = 0.5
    nodes_per_cell = (nodes.shape[-1] // tiles) / side
    offset = nodes_per_cell / 2 - first_node
    to_nodes = np.array([[nodes_per_cell, 0, offset], [0, nodes_per_cell, offset]])
    flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (tiles * side, tiles * side)
    return np.stack(
        [cv2.warpAffine(one, to_nodes, size, flags=flags, borderMode=cv2.BORDER_REPLICATE) for one in nodes]
    )


def _through_centres(places: Integers, logs: Floats, tiles: int) -> Floats:
    """Fill a grid of points half a tile apart. A tile's centre keeps its score, so the map agrees with the tiles."""
    values = np.zeros((logs.shape[1], 2 * tiles, 2 * tiles), np.float32)
    known = np.zeros(values.shape[1:], np.float32)
    columns, rows = (places + 1).T
    values[:, rows, columns] = logs.T
    known[rows, columns] = 1
    return np.where(known > 0, values, _weighted_blur(values, known, sigma=0.6, reach=5))


def _overlaid_maps(readings: Readings, logs: Floats, tiles: int) -> Floats:
    """Average the tiles' own maps where they overlap. A tile counts most at its centre, where it has most context."""
    side = logs.shape[-1]
    tent = 1 - np.abs(2 * np.arange(side) + 1 - side) / side
    sums = np.zeros((logs.shape[1], side * tiles, side * tiles), np.float32)
    weights = np.zeros(sums.shape[1:], np.float32)
    columns, rows = (readings.places * side // 2).T
    # A tile that crosses the slide's edge counts less, because the encoder mistakes its white padding for fat.
    across, down = (readings.slide_tiles - readings.places / 2).clip(0, 1).T
    trust = (across * down) ** _PADDING_PENALTY_POWER
    for y, x in np.ndindex(side, side):
        weight = tent[y] * tent[x] * trust * (x + 0.5 < side * across) * (y + 0.5 < side * down)
        sums[:, rows + y, columns + x] += weight * logs[:, :, y, x].T
        weights[rows + y, columns + x] += weight
    known = (weights > 0).astype(np.float32)
    values = sums / weights.clip(1e-20)
    smoothed = _weighted_blur(values, known, sigma=_MAP_SMOOTHING_TILES * side, reach=side // 2)
    return np.where(known > 0, smoothed, _weighted_blur(values, known, sigma=side / 4, reach=2 * side))


def _weighted_blur(values: Floats, known: Floats, *, sigma: float, reach: int) -> Floats:
    """Return the Gaussian-weighted mean of the known values around each point. `values` must be 0 where unknown."""

    def blurred(plane: Floats) -> Floats:
        kernel = (2 * reach + 1,) * 2
        return np.asarray(cv2.GaussianBlur(plane, kernel, sigma, borderType=cv2.BORDER_CONSTANT), np.float32)

    return np.stack([blurred(plane) for plane in values]) / blurred(known).clip(1e-35)
