"""Joining the cells of a slide's overview into a section of tissue, with its fat and without the dirt around it."""

import numpy as np

from napari_mvh.arrays import Floats, Integers, Mask, Pixels
from napari_mvh.slides.tissue.cues import Cues, saturation
from napari_mvh.slides.tissue.morphology import Regions, border_of, closed, fills, grown, opened, shrunk

_FAT_CELL_WIDTH = 9
_MAX_HOLE_CELLS = 160
"""This is a space 200 µm across, the size of the largest fat cells."""
_MAX_SPECK_CELLS = 24
_MIN_FRAGMENT_CELLS = 32
"""This is a disc 90 µm across."""
_MIN_FAINT_CORE_CELLS = 20
"""This is the inside of a disc 130 µm across."""
_MIN_FAT_CELLS = 500
_WIDE_CELLS = 5000
"""This is about 1 mm²."""
_LINE_CELLS = 200
_MAX_UNSTAINED_REACH = 20
_BARELY_SEEN, _FAINT = 9, 35


def find_section(absorbed: Pixels, cues: Cues, excluded: Mask) -> Mask:
    """Mark the cells that are tissue. None of them is in `excluded`."""
    grey = _grey_tissue(cues)
    stain = (cues.coloured | grey) & ~excluded
    # The walls of fat are often too thin to show a colour. Scratches and dry glass have such lines too, far from stain.
    faint_walls = cues.wall & cues.clear & grown(stain, _MAX_UNSTAINED_REACH) & ~cues.marked
    walls = (faint_walls | stain) & ~excluded
    walls &= ~_specks(walls, cues)
    # Fat and lung are meshes of thin walls.
    mesh = closed(walls & grown(fills(walls, 0.25, 13), 2), _FAT_CELL_WIDTH)
    tissue = opened((closed(stain & walls, 3) | mesh) & ~excluded, 1)
    tissue = _with_holes_filled(_without_dirt(tissue, stain, grey, absorbed), cues) & ~excluded
    return tissue & ~(cues.fringe & ~shrunk(tissue, 1))


def _specks(walls: Mask, cues: Cues) -> Mask:
    """Mark isolated dark spots. Many of them would pass for a mesh of fat, whose walls are faint or joined."""
    spots = Regions(walls)
    return spots.where((spots.areas < _MAX_SPECK_CELLS) & (spots.count(cues.marked) > 0.2 * spots.areas))


def _without_dirt(tissue: Mask, stain: Mask, grey: Mask, absorbed: Pixels) -> Mask:
    """Keep the pieces that pass for tissue as a whole, by their size, their width and their mean colour."""
    pieces = Regions(tissue)
    areas = pieces.areas
    colours = pieces.mean_colours(absorbed)
    faint = colours.max(1) < _FAINT
    stained = pieces.count(stain)
    inner = pieces.count(shrunk(tissue, 2))
    is_fragment = (stained >= _MIN_FRAGMENT_CELLS) & (inner >= np.where(faint, _MIN_FAINT_CORE_CELLS, 1))
    is_fat = (areas >= _MIN_FAT_CELLS) & (stained > 0.02 * areas)
    # A rim, an edge or a hair runs on for a millimetre or more without ever widening.
    is_line = (areas >= _LINE_CELLS) & (inner < 0.1 * areas)
    is_wisp = (colours.max(1) < _BARELY_SEEN) & (inner < 0.5 * areas)
    is_stained = _is_stained(colours, areas) | (pieces.count(grey) > 0)
    return pieces.where((is_fragment | is_fat) & is_stained & ~is_line & ~is_wisp)


def _is_stained(colours: Floats, areas: Integers) -> Mask:
    """Decide which pieces have the colour of a stain.

    Rainbow fringes and the casts on an edge are coloured cell by cell, but nearly grey as a whole. So the smaller and
    fainter a piece, the purer its colour must be. H&E, which absorbs green most, is allowed to be greyer than other
    stains, since it mixes two.
    """
    darkening = colours.max(1)
    small = areas < _WIDE_CELLS
    faint = small & (darkening < _FAINT)
    doubts = [small & (darkening < _BARELY_SEEN), faint & (colours.argmax(1) != 1), faint]
    return saturation(colours) > np.select(doubts, [0.5, 0.42, 0.22], 0.16)


def _grey_tissue(cues: Cues) -> Mask:
    """Mark silver stain and pigment. They are as grey as dirt, but grainy over a wider area than any edge or rim."""
    grey = cues.marked & cues.grainy
    return grown(shrunk(fills(grey, 0.8, 15), 6), 15) & cues.marked


def _with_holes_filled(tissue: Mask, cues: Cues) -> Mask:
    gaps = Regions(~tissue, diagonal=False)
    border = border_of(tissue)
    # A crop from within a section cuts through fat cells. On any other slide, a gap at the border is glass.
    is_crop = tissue[border].mean() > 0.5
    is_fat_cell = gaps.areas <= _MAX_HOLE_CELLS
    is_faint_fat = (gaps.areas <= _WIDE_CELLS) & (gaps.count(cues.wall & ~cues.marked) > 0.06 * gaps.areas)
    return tissue | gaps.where((is_fat_cell | is_faint_fat) & (is_crop | (gaps.count(border) == 0)))
