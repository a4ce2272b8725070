"""Measure the tissue finder on a whole real section: CAMELYON16's tumor_001, at 7.776 µm a pixel.

    python -m benchmarks.tissue_overview

The lesions are the pathologists' outlines. The other regions are model-labelled from the picture, in its pixels.
"""

import json

import numpy as np
import shapely
from shapely.geometry import shape

from benchmarks.folders import data_folder
from napari_mvh import open_slide
from napari_mvh.progress import finish
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.tissue.finder import find_tissue

TILE_UM = 112

EDGES = shapely.union_all(
    [
        shapely.box(0, 0, 3072, 140),
        shapely.box(0, 380, 3072, 480),
        shapely.box(0, 6800, 3072, 6930),
        # The left edge, below the node that it crosses.
        shapely.box(0, 4400, 90, 6930),
    ]
)
BUBBLES = shapely.box(1120, 480, 2400, 1000)
"""The bubble's dark rim, and the rainbow rim of the dry patch beside it."""
BARE_GLASS = shapely.union_all(
    [shapely.box(0, 0, 3072, 1600), shapely.box(0, 5250, 3072, 7168), shapely.box(2830, 1600, 3072, 5250)]
).difference(EDGES | BUBBLES)
GAP = shapely.Polygon([(1180, 2650), (1300, 2700), (1390, 2950), (1420, 3330), (1290, 3300), (1200, 2950)])
"""Glass that the section surrounds."""
FAT = shapely.union_all(
    [
        shapely.box(1800, 2550, 2500, 3050),
        shapely.box(420, 3080, 1100, 3450),
        shapely.Polygon([(480, 3900), (1430, 3850), (1430, 4500), (400, 4500)]),
        shapely.box(1430, 4330, 2400, 4520),
        shapely.box(1950, 3150, 2350, 3600),
    ]
)
BLURRED_FAT = shapely.Polygon([(1200, 4680), (2250, 4680), (1750, 4950), (1050, 5080)])
"""So far out of focus that no cell wall shows."""


def overview_figures() -> dict[str, float]:
    """The shares of lesion and fat that the mask holds, and its area on what is not tissue."""
    path = data_folder() / "camelyon16/tumor_001-overview.tif"
    features = json.loads(path.with_suffix(".geojson").read_text(encoding="utf-8"))["features"]
    lesions = shapely.union_all([shapely.make_valid(shape(feature["geometry"])) for feature in features])
    with open_slide(path) as slide:
        found = finish(find_tissue(slide, TileGrid.covering(slide, TILE_UM)))
        cell_mm2 = float(np.prod(found.cell_size) * np.prod(slide.require_pixel_size()) / 1e6)

    def share(region: shapely.Geometry) -> float:
        return float(found.tissue[found.cells_in(region)].mean())

    def area_mm2(region: shapely.Geometry) -> float:
        return float(found.tissue[found.cells_in(region)].sum() * cell_mm2)

    return {
        "lesion_share": share(lesions),
        "fat_share": share(FAT),
        "blurred_fat_share": share(BLURRED_FAT),
        "coverslip_edge_mm2": area_mm2(EDGES),
        "bubble_rim_mm2": area_mm2(BUBBLES),
        "speckle_mm2": area_mm2(BARE_GLASS),
        "enclosed_glass_mm2": area_mm2(GAP),
        "tissue_mm2": float(found.tissue.sum() * cell_mm2),
    }


if __name__ == "__main__":
    for name, value in overview_figures().items():
        print(f"{name:20} {value:.3f}")
