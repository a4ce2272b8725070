import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from benchmarks.tissue_overview import overview_figures
from tests.helpers import write_tiff
from tests.slides import scenes
from tests.slides.scenes import (
    GLASS,
    NOISE,
    RADIUS,
    SECTION,
    XS,
    YS,
    assert_outlines,
    by_pixel,
    found_in,
    found_on,
    on_glass,
    restained,
)

RING = (RADIUS > 488) & (RADIUS < 608)
STROKES = {
    "ring": RING,
    "dots": (np.hypot(XS - 250, YS - 250) < 100) | (np.hypot(XS - 1100, YS - 768) < 90),
    "across": abs(YS - 0.8 * XS - 150) < 60,
}
PENS = {
    "black": (58, 50, 72),
    "pale blue": (150, 190, 235),
    "red": (200, 40, 50),
    "green": (40, 140, 90),
    "violet": (120, 60, 160),
    "orange": (240, 150, 50),
    "brown": (110, 70, 40),
}
STAINS = {
    "Giemsa": (2.4, 1.6, 0.4),
    "trichrome green": (1.8, 0.6, 0.9),
    "DAB": (0.6, 1, 1.5),
    "negative IHC": (0.3, 0.27, 0.14),
    "silver": (1, 1, 1),
    "faint H&E": (0.1, 0.2, 0.12),
}


@pytest.fixture(scope="module")
def node(data):
    return scenes.node(data)


@pytest.mark.usefixtures("data")
def test_a_whole_section_keeps_its_lesions_and_fat_and_none_of_its_dirt():
    figures = overview_figures()
    assert figures["lesion_share"] == 1
    assert figures["fat_share"] > 0.95
    assert figures["coverslip_edge_mm2"] == figures["bubble_rim_mm2"] == figures["speckle_mm2"] == 0
    assert figures["enclosed_glass_mm2"] < 0.1


def test_the_black_crosses_on_a_real_slide_hide_no_tissue(data):
    covered = found_in(data / "camelyon16/tumor_001-overview.tif").covered
    assert not covered[: len(covered) // 4].any()


@pytest.mark.parametrize(
    ("tint", "margin"), [((238, 220, 232), 255), ((240, 232, 195), 0), ((205, 220, 240), None), ((190, 190, 190), 255)]
)
def test_tinted_glass_is_glass(tmp_path, node, tint, margin):
    pixels = on_glass(node) * np.array(tint) / GLASS
    if margin is not None:
        pixels[:300] = margin
    found = found_on(tmp_path, pixels)
    assert_outlines(found, SECTION)
    assert by_pixel(found, found.stained | found.ink)[~SECTION].mean() < 0.04


def test_a_coloured_vignette_is_glass(tmp_path, node):
    shading = 1 - np.array([0.1, 0.25, 0.15]) * (RADIUS[..., None] / RADIUS.max()) ** 2
    assert_outlines(found_on(tmp_path, on_glass(node) * shading), SECTION)


def test_yellowed_mountant_is_glass(tmp_path, node):
    pixels = on_glass(node)
    pixels[100:-100, 100:-100] *= (1, 0.97, 0.85)
    assert_outlines(found_on(tmp_path, pixels), SECTION)


@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize("stroke", STROKES)
def test_opaque_pen_is_ink(tmp_path, node, pen, stroke):
    drawn = STROKES[stroke]
    found = found_on(tmp_path, np.where(drawn[..., None], PENS[pen] + 6 * NOISE, on_glass(node)))
    tissue = by_pixel(found, found.tissue)
    # The cells along a stroke that crosses the section hold both, and go to the ink.
    assert tissue[SECTION & ~drawn].mean() > (0.85 if stroke == "across" else 0.95)
    assert tissue[drawn].mean() < 0.03
    assert by_pixel(found, found.ink)[drawn].mean() > 0.95


def test_pure_black_pen_is_not_taken_for_an_unscanned_margin(tmp_path, node):
    found = found_on(tmp_path, on_glass(node) * ~RING[..., None])
    assert by_pixel(found, found.ink)[RING].mean() > 0.95


@pytest.mark.parametrize("pen", ["black", "pale blue", "red", "green"])
def test_translucent_pen_that_is_out_of_focus_is_ink(tmp_path, node, pen):
    depth = cv2.GaussianBlur(RING.astype(np.float32), (0, 0), 15) * (1 + 0.15 * np.sin(YS / 30))
    found = found_on(tmp_path, on_glass(node) * (np.array(PENS[pen]) / GLASS) ** depth[..., None])
    assert_outlines(found, SECTION)
    assert by_pixel(found, found.ink)[RING].mean() > 0.95
    assert not found.covered.any()


def test_tissue_that_shows_through_pen_is_kept(tmp_path, node):
    pixels = on_glass(node)
    pixels[STROKES["across"]] *= np.array(PENS["pale blue"]) / GLASS
    found = found_on(tmp_path, pixels)
    tissue = by_pixel(found, found.tissue)
    assert tissue[SECTION].mean() > 0.95
    assert tissue[STROKES["across"] & ~SECTION].mean() < 0.05


@pytest.mark.parametrize("pen", ["black", "green"])
def test_a_dot_on_the_tissue_is_ink(tmp_path, node, pen):
    dot = RADIUS < 80
    found = found_on(tmp_path, np.where(dot[..., None], PENS[pen], on_glass(node)))
    assert by_pixel(found, found.ink)[dot].mean() > 0.8
    assert by_pixel(found, found.tissue)[SECTION & (RADIUS > 110)].mean() > 0.95


def test_a_ring_on_a_blank_slide_is_no_tissue(tmp_path):
    assert not found_on(tmp_path, np.where(RING[..., None], PENS["violet"], scenes.bare_glass())).tissue.any()


@pytest.mark.parametrize("stain", STAINS)
def test_other_stains_are_tissue(tmp_path, node, stain):
    found = found_on(tmp_path, on_glass(restained(node, STAINS[stain])))
    assert_outlines(found, SECTION)
    assert not found.ink.any()


@pytest.mark.parametrize("colour", [(232, 170, 205), (190, 50, 70), (205, 205, 230)], ids=["colloid", "blood", "mucin"])
def test_a_smooth_pool_within_tissue_is_tissue(tmp_path, node, colour):
    assert_outlines(found_on(tmp_path, np.where(RADIUS[..., None] < 170, colour, on_glass(node))), SECTION)


@pytest.mark.parametrize("blur_px", [4, 12, 30])
def test_a_blurred_piece_is_kept_beside_a_sharp_one(tmp_path, node, blur_px):
    pixels = cv2.GaussianBlur(on_glass(node), (0, 0), blur_px)
    pixels[:400, :400] = node[:400, :400]
    found = found_on(tmp_path, pixels)
    assert by_pixel(found, found.tissue)[SECTION].mean() > 0.99


def test_dirt_is_left_out_but_stays_visible(tmp_path, node):
    dirt = np.zeros(SECTION.shape, np.uint8)
    cv2.circle(dirt, (280, 280), 220, 1, 22)
    cv2.line(dirt, (0, 1300), (1536, 1350), 1, 35)
    for centre in np.random.default_rng(0).integers(0, 1536, (80, 2)).tolist():
        cv2.circle(dirt, centre, 12, 1, cv2.FILLED)
    drawn = (dirt > 0) & ~SECTION
    found = found_on(tmp_path, np.where(drawn[..., None], (110, 95, 125), on_glass(node)))
    assert_outlines(found, SECTION)
    assert by_pixel(found, found.stained & ~found.tissue)[drawn].mean() > 0.9


@pytest.mark.parametrize("width_um", [100, 200])
def test_a_small_fragment_is_not_speckle(tmp_path, node, width_um):
    fragment = np.less(2 * RADIUS * scenes.MPP, width_um)
    found = found_on(tmp_path, np.where(fragment[..., None], on_glass(node), scenes.bare_glass()))
    assert by_pixel(found, found.tissue)[fragment].mean() > 0.9


def test_crops_with_no_glass_are_kept_whole(data):
    for path in [*data.glob("camelyon16/slides/*.tif"), *data.glob("camelyon17/*.tif")]:
        found = found_in(path)
        assert by_pixel(found, found.tissue, tifffile.imread(path).shape).all(), path.name


@pytest.mark.parametrize(("kind", "share"), [("adipose", 1), ("lympho", 1), ("stroma", 1), ("debris", 1), ("empty", 0)])
def test_a_slide_of_one_kind_of_tissue(tmp_path, data, kind, share):
    pixels = scenes.mosaic(data, kind)
    found = found_on(tmp_path, pixels, 0.495)
    assert by_pixel(found, found.tissue, pixels.shape).mean() == pytest.approx(share, abs=0.02)


def test_dense_lymphocytes_on_a_coarse_scan_are_not_black_ink(tmp_path, data):
    coarse = np.asarray(Image.fromarray(scenes.mosaic(data, "lympho")).reduce(16))
    pixels = np.pad(GLASS * (coarse / GLASS) ** 1.5, ((40, 40), (40, 40), (0, 0)), constant_values=GLASS)
    found = found_on(tmp_path, pixels, 16 * 0.495)
    assert by_pixel(found, found.tissue, pixels.shape)[41:-41, 41:-41].all()


def test_tissue_moved_by_whole_tiles_keeps_its_tiles(tmp_path, data):
    fat = scenes.mosaic(data, "adipose")
    tile_px = round(112 / 0.495)
    tiles = []
    for shift in (0, 1, 3):
        pixels = np.full((10 * tile_px, 10 * tile_px, 3), GLASS, np.uint8)
        start = 100 + shift * tile_px
        pixels[start : start + len(fat), start : start + len(fat)] = fat
        tiles.append((found_in(write_tiff(tmp_path / "moved.tif", pixels, 0.495)).tiles(0.2) - shift).tolist())
    assert tiles[0] == tiles[1] == tiles[2] != []


@pytest.mark.parametrize("shape", [(1, 1), (5, 400), (20, 20), (45, 31)])
def test_a_sliver_of_a_slide_is_no_error(tmp_path, node, shape):
    assert found_on(tmp_path, node[: shape[0], : shape[1]]).tissue.shape[0] == 8
