"""The checks that a slide must pass before it gets a sure verdict. Each compares the evidence with itself.

A failed check is a cause from `results.scope` with its warning. It is stored with the result, makes the verdict
uncertain, and keeps the slide from counting as a negative node.
"""

import cv2
import numpy as np

from napari_mvh.arrays import Integers, Mask, Pixels
from napari_mvh.errors import SlideError
from napari_mvh.features.bag import Bag
from napari_mvh.features.staining import FADED_BELOW, Staining
from napari_mvh.models.familiarity import Familiarity
from napari_mvh.results import scope
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.unfamiliar import unfamiliar_warning
from napari_mvh.slides.channel_order import has_red_and_blue_swapped
from napari_mvh.slides.focus import BLURRED_SHARE, PARTS
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.slide import Slide
from napari_mvh.slides.tissue.finder import BLACK
from napari_mvh.slides.tissue.morphology import Regions, grown, shrunk
from napari_mvh.slides.tissue.tissue_map import TissueMap
from napari_mvh.workflows.extraction.scale import coarseness

_PLACES_OF_A_KIND = 24
_MAX_LEVEL_DIFFERENCE = 45
"""The most grey levels by which a tile's mean colour may differ between two levels of a pyramid."""
_MAX_LEFT_OUT_SHARE = 0.25
_MAX_UNSEEN_MM2 = 0.03
"""This is the area of a deposit of 0.2 mm, beyond which it is a micrometastasis."""
_BLURRED_PATCH_UM = 140
"""A square of that width fits into a deposit of 0.2 mm."""
_FEWEST_TILES = 16
_POSSIBLE_CELL_SIZES = (0.55, 1.8)
"""The limits for a model that has not recorded the cell sizes of its training slides."""


def require_clear_glass(slide: Slide, tissue: TissueMap) -> None:
    """Refuse a slide whose glass has a strong colour, before all that glass is embedded as tissue."""
    if tissue.coloured_glass is not None:
        cause = f"has strongly coloured glass (RGB {', '.join(map(str, tissue.coloured_glass))})"
        advice = "They may be YCbCr that is labelled as RGB. Export the slide again."
        raise SlideError(f"{cause}, so its colours are stored wrongly. {advice}", slide.path)


def unseen_tissue(
    slide: Slide,
    tissue: TissueMap,
    tile_px: int,
    *,
    chosen: Integers,
    featureless: Integers,
    blurred: Mask | None = None,
) -> dict[str, str]:
    """Check that no tissue escaped the encoder. These checks need no model.

    `chosen` and `featureless` hold the top-left corners of the tiles that had enough tissue, and of the solid ones
    among them that were featureless. `blurred` marks the blurred parts of each chosen tile. Unreadable tiles need no
    check, because they make an analysis partial.
    """
    problems = {}
    if place := _where_levels_differ(slide, tissue, tile_px):
        problems[scope.PYRAMID] = (
            f"The file's coarse levels do not match its fine ones, as at {place}, so tissue was sought in the wrong "
            "places. Export the slide again."
        )
    if tissue.covered is not None and tissue.covered.any():
        place = place_of_largest(tissue.covered, tissue.cell_size)
        problems[scope.INK] = f"Ink, dirt or a gap in the scan hides tissue at {place}. That tissue was not seen."
    tile_size = (tissue.grid.tile_width, tissue.grid.tile_height)
    tile_mm2 = float(np.prod(np.multiply(tile_size, slide.require_pixel_size()))) / 1e6
    flat = tissue.grid.spread(featureless, np.ones(len(featureless), bool))
    shares = tissue.tile_shares()
    in_slivers = 1 - shares[tissue.grid.spread(chosen, np.ones(len(chosen), bool))].sum() / max(shares.sum(), 1e-6)
    if (flat_mm2 := shares[flat].sum() * tile_mm2) > _MAX_UNSEEN_MM2:
        problems[scope.LEFT_OUT] = (
            f"{flat_mm2:.2g} mm² of tissue was left out as featureless, as at {place_of_largest(flat, tile_size)}. "
            "Is the scan out of focus?"
        )
    elif len(chosen) and in_slivers > _MAX_LEFT_OUT_SHARE:
        problems[scope.LEFT_OUT] = (
            f"{in_slivers:.0%} of the tissue was left out, because it fills too little of a tile."
        )
    if blurred is not None and (place := _where_blurred(slide, tissue.grid, chosen, blurred)):
        problems[scope.BLURRED] = f"The scan is out of focus at {place}, and tumour may be missed there."
    return problems


def swapped_colours(views: Pixels, staining: Staining | None) -> dict[str, str]:
    """Check H&E for swapped red and blue. Any other wrong order moves green, which makes it another stain."""
    if staining is None or not staining.is_he or not has_red_and_blue_swapped(views):
        return {}
    return {scope.SWAPPED: "The nuclei are redder than the tissue around them. Were red and blue swapped on export?"}


def _where_blurred(slide: Slide, grid: TileGrid, corners: Integers, blurred: Mask) -> str:
    """Join the tiles' blurred parts. Return where they could hide a micrometastasis, or ""."""
    if not blurred.any():
        return ""
    joined = np.zeros((grid.rows, PARTS, grid.columns, PARTS), np.uint8)
    joined[corners[:, 1] // grid.tile_height, :, corners[:, 0] // grid.tile_width] = 255 * blurred.view(np.uint8)
    part_size = (grid.tile_width / PARTS, grid.tile_height / PARTS)
    width = max(2, round(_BLURRED_PATCH_UM / (part_size[0] * slide.require_pixel_size().x_um)))
    shares = cv2.blur(joined.reshape(grid.rows * PARTS, -1), (width, width), borderType=cv2.BORDER_CONSTANT)
    patches = shares >= 255 * BLURRED_SHARE
    return place_of_largest(patches, part_size) if patches.any() else ""


def place_of_largest(marked: Mask, cell_size: tuple[float, float]) -> str:
    regions = Regions(marked)
    rows, columns = np.nonzero(regions.where(regions.areas == regions.areas.max()))
    middle = ((rows - rows.mean()) ** 2 + (columns - columns.mean()) ** 2).argmin()
    return f"x={(columns[middle] + 0.5) * cell_size[0]:.0f}, y={(rows[middle] + 0.5) * cell_size[1]:.0f}"


def _where_levels_differ(slide: Slide, tissue: TissueMap, tile_px: int) -> str:
    """Read sample tiles both as the tissue finder and as the encoder does. Return where the two differ, or ""."""
    grid = tissue.grid
    side = tissue.cells_per_tile
    if slide.level_for(grid.tile_width / side).index == slide.level_for(grid.tile_width / tile_px).index:
        return ""
    inside = tissue.tile_shares() > 0.5
    # A shift shows on both sides of the mask's edge, and tissue that a level lacks shows on the glass.
    for kind in (grown(inside, 1) & ~inside, inside & ~shrunk(inside, 1), ~inside, inside):
        places = np.argwhere(kind[: slide.height // grid.tile_height, : slide.width // grid.tile_width])
        for row, column in np.random.default_rng(0).permutation(places)[:_PLACES_OF_A_KIND].tolist():
            box = grid.box(column, row)
            coarse, fine = (slide.read_patch(box, size, size) for size in (side, tile_px))
            colours = np.array([patch.pixels.mean((0, 1)) for patch in (coarse, fine)])
            # Scanners paint what they skip in black, and not always on every level.
            is_scanned = not (coarse.gaps or fine.gaps) and colours[1].max() > BLACK
            if is_scanned and np.ptp(colours, axis=0).max() > _MAX_LEVEL_DIFFERENCE:
                return f"x={box.x}, y={box.y}"
    return ""


def failed_checks(analysis: Analysis, bag: Bag, familiar: Familiarity | None) -> dict[str, str]:
    """Return all of a result's failed checks. Those of `unseen_tissue` count only for a detector."""
    problems = _out_of_scope(analysis, bag, familiar)
    if not analysis.card.task.is_focal:
        return problems
    # Pixels that are too coarse, or that were enlarged, look blurred although the scan is in focus.
    explained = {scope.BLURRED} if scope.SCALE in problems else set()
    problems |= {cause: warning for cause, warning in bag.unseen.items() if cause not in explained}
    is_unmeasured = bag.appearance is not None and bag.cell_size is None and len(bag) < _FEWEST_TILES
    if is_unmeasured and analysis.prediction == analysis.card.negative and not problems:
        problems[scope.TOO_SMALL] = "There is too little tissue to check its cells. Is the slide's pixel size wrong?"
    return problems


def _out_of_scope(analysis: Analysis, bag: Bag, familiar: Familiarity | None) -> dict[str, str]:
    """Check the stain, the size of the cells and the kind of tissue against the model's training slides.

    Where a detector has no record of those, the limits of ordinary slides apply.
    """
    is_detector = analysis.card.task.is_focal
    problems = {cause: warning for cause, warning in bag.unseen.items() if cause == scope.SWAPPED}
    faded_below = FADED_BELOW * is_detector if familiar is None or familiar.staining is None else familiar.faded_below
    if bag.staining is not None and not bag.staining.is_he and familiar is not None and familiar.knows_only_he:
        problems[scope.ANOTHER_STAIN] = "This is another stain than H&E, which is all that the model learned from."
    elif _is_faded(bag, faded_below):
        problems[scope.FADED] = "The H&E is faded or very faint, and tumour may be missed in it."
    if (size := bag.cell_size) is not None and scope.ANOTHER_STAIN not in problems:
        if familiar is None or familiar.cell_sizes is None:
            is_allowed = not is_detector or _POSSIBLE_CELL_SIZES[0] <= size <= _POSSIBLE_CELL_SIZES[1]
        else:
            is_allowed = familiar.allows_cell_size(size)
        if not is_allowed:
            problems[scope.SCALE] = (
                f"The cells look {size:.1f} times their usual size. Is the slide's pixel size wrong?"
            )
    pixel_um = analysis.layout and analysis.layout.pixel_um
    if pixel_um and (coarse := coarseness(max(pixel_um), analysis.card.feature_spec)):
        problems[scope.SCALE] = coarse
    if analysis.output is not None and analysis.much_is_unfamiliar and not problems:
        problems[scope.UNFAMILIAR] = unfamiliar_warning(analysis.output, analysis.blurred)
    return problems


def _is_faded(bag: Bag, faded_below: float) -> bool:
    if (staining := bag.staining) is not None:
        return staining.is_he and staining.strength < faded_below
    # Hardly any tile is solid. Either the stain is almost gone, or this is fat, whose thin walls are well stained.
    return bag.appearance is not None and bool(np.quantile(bag.appearance[:, 2], 0.95) < faded_below / 2)
