"""Finding a slide's tissue, on an overview in cells of about 14 µm.

Each cell is judged against the slide's own glass, by fixed thresholds. A threshold fitted to the tissue, such as
Otsu's, falls between faint and dark tissue when both are present, and drops the faint one.
"""

import math

import cv2
import numpy as np
from pydantic import Field

from napari_mvh.arrays import Mask, Pixels
from napari_mvh.errors import SlideError
from napari_mvh.progress import Progress, Steps
from napari_mvh.settings import Settings
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.readers.source import GLASS, NOT_BRIGHTFIELD
from napari_mvh.slides.slide import Slide
from napari_mvh.slides.tissue.covered import find_covered, find_tissue_under, find_white_gaps
from napari_mvh.slides.tissue.cues import Cues, read_cues
from napari_mvh.slides.tissue.glass import estimate_background
from napari_mvh.slides.tissue.morphology import Regions, border_of, opened
from napari_mvh.slides.tissue.pen import find_ink
from napari_mvh.slides.tissue.section import find_section
from napari_mvh.slides.tissue.tissue_map import TissueMap

_STAGE = "Finding tissue"
_CELL_UM = 14
_MAX_CELLS = 200_000_000
"""The limit is nearly 200 x 200 mm, or ten whole-mount slides."""
_BLOCK_PX = 2048
_SAMPLED_CELLS = 1 << 15
BLACK = 12
"""The brightest level of what a scanner has painted black, after compression."""
_WHITE = 254


class TissueSettings(Settings):
    min_tissue_share: float = Field(0.2, ge=0, le=1)
    """Tiles with a smaller share of tissue are left out. Fat counts as tissue."""
    min_std: float = Field(0.01, ge=0, le=0.5)
    """Tiles whose pixels have a smaller standard deviation, on a scale of 0 to 1, are left out as featureless."""
    remove_ink: bool = True
    """Leave out pen ink of any colour. Turn this off if smooth tissue, such as a pool of colloid, is taken for ink."""


def find_tissue(slide: Slide, grid: TileGrid, *, remove_ink: bool = True) -> Steps[TissueMap]:
    # Cells divide tiles evenly, so that tissue moved by whole tiles keeps the same tiles.
    cells_per_tile = max(2, round(grid.tile_width * slide.require_pixel_size().x_um / _CELL_UM))
    if grid.rows * grid.columns * cells_per_tile**2 > _MAX_CELLS:
        width_mm, height_mm = np.multiply((slide.width, slide.height), slide.require_pixel_size()) / 1000
        cause = f"would be {width_mm:,.0f} x {height_mm:,.0f} mm in {grid.rows * grid.columns:,} tiles"
        raise SlideError(f"{cause}, which is past the limit. Check the pixel size and the tile size.", slide.path)
    unseen = np.zeros((grid.rows, grid.columns), bool)
    cues, absorbed, black, white, coloured_glass = yield from _survey(slide, grid, cells_per_tile, unseen)
    ink = find_ink(absorbed, cues) if remove_ink else np.zeros_like(black)
    yield Progress(_STAGE, 1, 1)
    tissue = find_section(absorbed, cues, excluded=ink | black)
    covered, dark = find_covered(absorbed, cues, tissue, ink, black)
    masks = (tissue, ink, cues.marked | cues.coloured, covered | find_white_gaps(white, tissue), dark)
    tissue, ink, stained, covered, dark = (_on_grid(mask, slide, grid, cells_per_tile) for mask in masks)
    covered |= yield from find_tissue_under(dark & ~covered, slide, grid, _STAGE)
    return TissueMap(
        grid, cells_per_tile, tissue, ink, stained, unseen if unseen.any() else None, covered, coloured_glass
    )


def _survey(
    slide: Slide, grid: TileGrid, cells_per_tile: int, unseen: Mask
) -> Steps[tuple[Cues, Pixels, Mask, Mask, tuple[int, ...] | None]]:
    """Return the cues of the cells that lie wholly on the slide, the light that they absorb, and the black margins.

    Also return the pure white areas that were readable, and the colour of the glass if no real glass has it.
    """
    cells = yield from _read_overview(slide, grid, cells_per_tile, unseen)
    rows, columns = (max(1, math.floor(side)) for side in _size_in_cells(slide, grid, cells_per_tile))
    cells = np.ascontiguousarray(cells[:rows, :columns])
    _require_bright_field(slide, cells)
    # Scanners paint what they skip in pure white or black.
    black = _black_margins(cells)
    white = opened(_between(cells, _WHITE, 255), 1)
    glass = estimate_background(cells, black | white, cells_per_tile)
    cv2.copyTo(glass.colours, black.view(np.uint8), cells)
    yield Progress(_STAGE, 1, 1)
    cues, absorbed = read_cues(cells, glass)
    white &= ~unseen.repeat(cells_per_tile, 0).repeat(cells_per_tile, 1)[:rows, :columns]
    return cues, absorbed, black, white, glass.false_colour


def _size_in_cells(slide: Slide, grid: TileGrid, cells_per_tile: int) -> tuple[float, float]:
    return slide.height * cells_per_tile / grid.tile_height, slide.width * cells_per_tile / grid.tile_width


def _on_grid(mask: Mask, slide: Slide, grid: TileGrid, cells_per_tile: int) -> Mask:
    """Pad the mask to whole tiles. A cell that the slide's edge cuts takes the value of its neighbour."""
    rows, columns = (math.ceil(side) for side in _size_in_cells(slide, grid, cells_per_tile))
    whole = np.zeros((grid.rows * cells_per_tile, grid.columns * cells_per_tile), bool)
    whole[:rows, :columns] = np.pad(mask, ((0, rows - mask.shape[0]), (0, columns - mask.shape[1])), "edge")
    return whole


def _black_margins(cells: Pixels) -> Mask:
    """Mark the pure black areas that reach the slide's border. Other black areas are ink or pigment."""
    black = opened(_between(cells, 0, BLACK), 1)
    if not black.any():
        return black
    parts = Regions(black)
    return parts.where(parts.count(border_of(black)) > 0)


def _between(cells: Pixels, lowest: int, highest: int) -> Mask:
    return cv2.inRange(cells, np.full(3, lowest), np.full(3, highest)) > 0


def _read_overview(slide: Slide, grid: TileGrid, cells_per_tile: int, unseen: Mask) -> Steps[Pixels]:
    """Read the slide with one pixel for each cell. Unreadable tiles are painted white, and marked in `unseen`."""
    overview = np.empty((grid.rows * cells_per_tile, grid.columns * cells_per_tile, 3), np.uint8)
    level = slide.level_for(grid.tile_width / cells_per_tile)
    step = max(1, int(_BLOCK_PX * level.downsample_x / level.shrink / grid.tile_width))
    blocks = [(column, row) for row in range(0, grid.rows, step) for column in range(0, grid.columns, step)]
    for done, (column, row) in enumerate(blocks):
        yield Progress(_STAGE, done, len(blocks))
        columns = min(step, grid.columns - column)
        rows = min(step, grid.rows - row)
        box = grid.box(column, row, columns, rows)
        block, gaps = slide.read_patch(box, columns * cells_per_tile, rows * cells_per_tile)
        for gap in gaps:
            unseen[grid.under(gap)] = True
        top, left = row * cells_per_tile, column * cells_per_tile
        overview[top : top + block.shape[0], left : left + block.shape[1]] = block
    for row, column in np.argwhere(unseen) * cells_per_tile:
        overview[row : row + cells_per_tile, column : column + cells_per_tile] = GLASS
    return overview


def _require_bright_field(slide: Slide, cells: Pixels) -> None:
    """Refuse fluorescence exported as RGB. It shows colours on black, and nothing as pale as glass or eosin."""
    step = max(1, round(math.sqrt(cells.shape[0] * cells.shape[1] / _SAMPLED_CELLS)))
    sample = cells[::step, ::step].reshape(-1, 3)
    lit = sample[sample.max(1) > 40]
    if 0 < len(lit) < 0.7 * len(sample) and (lit.min(1) > 90).mean() < 0.05:
        raise SlideError(f"is not a brightfield slide: its background is dark. {NOT_BRIGHTFIELD}", slide.path)
