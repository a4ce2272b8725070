"""Finding the holes and cracks that the tissue map bridges, so that they are not measured as tissue."""

from napari_mvh.arrays import Mask
from napari_mvh.slides.tissue.morphology import Regions, closed, opened
from napari_mvh.slides.tissue.tissue_map import TissueMap

_SOLID_REACH = 4
"""Solid tissue has no empty cell in a square of about 125 µm, which is rare in fat."""
_WIDEST_GAP_CELLS = 17
"""The tissue map bridges nothing that is wider, unless it holds the walls of fat."""
_MIN_GAP_CELLS = 12
"""This is a disc 55 µm across. Smaller spaces are mostly the middles of fat cells."""


def without_gaps(tissue: TissueMap) -> Mask:
    """Mark the tissue, less the unstained spaces that lie between solid tissue. Fat stays tissue."""
    solid = opened(tissue.tissue & tissue.stained, _SOLID_REACH)
    spaces = Regions(closed(solid, _WIDEST_GAP_CELLS) & ~tissue.stained)
    return tissue.tissue & ~spaces.where(spaces.areas >= _MIN_GAP_CELLS)
