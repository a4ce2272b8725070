"""Searching a whole slide for stained cells: a coarse look everywhere, and a close one wherever that shows colour."""

from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from napari_mvh.arrays import Floats, Mask, Pixels
from napari_mvh.progress import MainProgress, Steps
from napari_mvh.slides.chromogen.cells import FAINTEST, Patch, find_patches
from napari_mvh.slides.chromogen.colours import chromogen_in, optical_densities
from napari_mvh.slides.chunks import resize
from napari_mvh.slides.readers.source import GLASS, Box
from napari_mvh.slides.slide import Slide
from napari_mvh.slides.tissue.morphology import grown
from napari_mvh.slides.tissue.tissue_map import TissueMap

_BLOCK_TILES = 10
_COARSE_PX_PER_CELL = 4
"""This gives pixels of 3.5 µm, at least one of which lies wholly inside the smallest cell that is reported."""
_CONTEXT_UM = 50


class Piece(NamedTuple):
    """The part of a patch of chromogen that lies in one block of the slide."""

    outline: shapely.Geometry
    score: float
    is_ink: bool


@dataclass
class Search:
    """Reads a slide block by block, and holds what was seen."""

    slide: Slide
    tissue: TissueMap
    glass: Floats
    pieces: list[Piece] = field(default_factory=list)

    def __post_init__(self) -> None:
        grid = self.tissue.grid
        self.overview: Pixels = np.full((*self.tissue.tissue.shape, 3), GLASS, np.uint8)
        """The mean colour of each cell of the tissue map."""
        self.unreadable: Mask = np.zeros((grid.rows, grid.columns), bool)

    def run(self, *, closely: bool) -> Steps[None]:
        """Look at all that is not bare glass, since the tissue finder may take dense chromogen for ink or dirt."""
        tissue = self.tissue
        wanted = self._by_tile(tissue.tissue | tissue.stained, tissue.cells_per_tile)
        if tissue.unseen is not None:
            wanted |= tissue.unseen
        blocks = np.unique(np.argwhere(wanted) // _BLOCK_TILES, axis=0) * _BLOCK_TILES
        for done, (row, column) in enumerate(blocks.tolist()):
            yield MainProgress("Looking for stained cells", done, len(blocks))
            left, top, columns, rows = _bounds(wanted[row : row + _BLOCK_TILES, column : column + _BLOCK_TILES])
            column, row = column + left, row + top
            coloured = self._look_coarsely(column, row, columns, rows)
            if closely and coloured.any():
                left, top, columns, rows = _bounds(coloured)
                self._look_closely(tissue.grid.box(column + left, row + top, columns, rows))

    @staticmethod
    def _by_tile(marked: Mask, side: int) -> Mask:
        return np.asarray(marked.reshape(len(marked) // side, side, -1, side).any((1, 3)))

    def _look_coarsely(self, column: int, row: int, columns: int, rows: int) -> Mask:
        """Add some tiles to the overview, and mark those of them that may hold chromogen."""
        cells = self.tissue.cells_per_tile
        side = cells * _COARSE_PX_PER_CELL
        pixels = self._read(self.tissue.grid.box(column, row, columns, rows), columns * side, rows * side)
        place = np.s_[row * cells : (row + rows) * cells, column * cells : (column + columns) * cells]
        self.overview[place] = resize(pixels, columns * cells, rows * cells)
        coloured = chromogen_in(optical_densities(pixels, self.glass)) > FAINTEST
        return self._by_tile(grown(coloured, 1), side)

    def _look_closely(self, box: Box) -> None:
        pixel_um = np.array(self.slide.require_pixel_size())
        x, y = np.ceil(_CONTEXT_UM / pixel_um).astype(int).tolist()
        around = Box(box.x - x, box.y - y, box.width + 2 * x, box.height + 2 * y)
        width, height = np.rint((around.width, around.height) * pixel_um).astype(int).tolist()
        scale = (around.width / width, around.height / height)
        own = shapely.box(box.x, box.y, box.x + box.width, box.y + box.height)
        for patch in find_patches(optical_densities(self._read(around, width, height), self.glass)):
            outline = shapely.transform(_outline_of(patch), lambda points: points * scale + (around.x, around.y)) & own
            if outline.area > 0:
                self.pieces.append(Piece(outline, patch.score, patch.is_ink))

    def _read(self, box: Box, width_px: int, height_px: int) -> Pixels:
        pixels, gaps = self.slide.read_patch(box, width_px, height_px)
        for gap in gaps:
            self.unreadable[self.tissue.grid.under(gap)] = True
        return pixels


def _bounds(marked: Mask) -> tuple[int, int, int, int]:
    left, top, width, height = cv2.boundingRect(marked.astype(np.uint8))
    return left, top, width, height


def _outline_of(patch: Patch) -> shapely.Geometry:
    """Trace a patch along the outer edges of its pixels."""
    from skimage.measure import find_contours  # imported late because it is slow to load

    rings = [ring[:, ::-1] + patch.corner - 0.5 for ring in find_contours(np.pad(patch.pixels, 1), 0.5, "high")]
    # The first ring starts in the topmost row, so it is the outer one.
    return shapely.Polygon(rings[0], rings[1:])
