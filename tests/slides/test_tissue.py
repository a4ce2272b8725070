import numpy as np
import pytest

from napari_mvh import open_slide
from napari_mvh.errors import SlideError
from napari_mvh.progress import finish
from napari_mvh.slides.grid import TileGrid
from napari_mvh.slides.tiles import read_batch, supply_tiles
from napari_mvh.slides.tissue.finder import TissueSettings, find_tissue
from tests.helpers import write_tiff

TILE = 56
DARK = (120, 60, 150)


def scene(*patches, glass=(243, 242, 244)):
    """Each patch is a colour on the next 2 x 2 tiles along the second row."""
    pixels = np.full((4 * TILE, 12 * TILE, 3), glass, float)
    for index, colour in enumerate(patches):
        pixels[TILE : 3 * TILE, (1 + 4 * index) * TILE : (3 + 4 * index) * TILE] = colour
    return (pixels + np.random.default_rng(0).normal(0, 1.5, pixels.shape)).clip(0, 255).astype(np.uint8)


def columns_kept(tmp_path, pixels, **options):
    with open_slide(write_tiff(tmp_path / "a.tif", pixels, mpp=2)) as slide:
        tissue = finish(find_tissue(slide, TileGrid.covering(slide, 2 * TILE), **options))
    return sorted(set(tissue.tiles(TissueSettings().min_tissue_share)[:, 0].tolist()))


@pytest.mark.parametrize(
    "colour",
    [(236, 224, 234), (214, 214, 228), (110, 120, 180), (60, 25, 105), (95, 60, 35), (200, 40, 70)],
    ids=["faint eosin", "negative IHC", "haematoxylin", "lymphocytes", "DAB", "blood"],
)
def test_tissue_is_kept_beside_dark_tissue(tmp_path, colour):
    assert columns_kept(tmp_path, scene(DARK, colour)) == [1, 2, 5, 6]


@pytest.mark.parametrize(
    "colour",
    [(40, 130, 90), (150, 205, 180), (30, 60, 170), (35, 35, 40), (0, 0, 0), (215, 214, 216)],
    ids=["green ink", "thin green ink", "blue ink", "black ink", "unscanned", "shadow"],
)
def test_ink_and_margins_are_dropped(tmp_path, colour):
    assert columns_kept(tmp_path, scene(DARK, colour)) == [1, 2]


def test_ink_can_be_kept_for_green_stains(tmp_path):
    assert columns_kept(tmp_path, scene(DARK, (40, 130, 90)), remove_ink=False) == [1, 2, 5, 6]


def test_a_half_black_slide_keeps_its_tissue(tmp_path):
    pixels = scene((230, 190, 215))
    pixels[:, 5 * TILE + 11 :] = 0
    assert columns_kept(tmp_path, pixels) == [1, 2]


def test_a_mesh_like_fat_is_tissue(tmp_path):
    pixels = scene()
    mesh = pixels[TILE : 3 * TILE, TILE : 3 * TILE]
    mesh[::25], mesh[:, ::25] = (215, 140, 185), (215, 140, 185)
    assert columns_kept(tmp_path, pixels) == [1, 2]


@pytest.mark.parametrize("glass", [(255, 255, 255), (228, 222, 232), (0, 0, 0)])
def test_blank_glass_has_no_tissue(tmp_path, glass):
    assert columns_kept(tmp_path, scene(glass=glass)) == []


def test_fluorescence_saved_as_rgb_is_refused(tmp_path):
    with pytest.raises(SlideError, match="background is dark"):
        columns_kept(tmp_path, scene((10, 30, 200), (20, 180, 40), glass=(3, 3, 5)))


def test_tiles_are_the_same_microns_at_any_scan_resolution(tmp_path):
    coarse = np.random.default_rng(0).integers(0, 256, (128, 192, 3), np.uint8)
    cells = np.array([(0, 0), (2, 1)])
    for repeat in ((1, 1), (3, 3), (2, 1)):
        pixels = coarse.repeat(repeat[0], 1).repeat(repeat[1], 0)
        with open_slide(write_tiff(tmp_path / "a.tif", pixels, resolution=tuple(1e4 * r for r in repeat))) as slide:
            batch = read_batch(slide, TileGrid.covering(slide, 64), cells, 64)
        assert np.array_equal(batch.pixels[1], coarse[64:, 128:])
        assert batch.stds[1] == pytest.approx(coarse[64:, 128:].std((0, 1)).mean() / 255)


def test_parallel_supply_keeps_order_and_pixels(corner_slide):
    with open_slide(corner_slide[0]) as slide:
        grid = TileGrid.covering(slide, 40)
        cells = np.mgrid[: grid.columns, : grid.rows].reshape(2, -1).T
        supplied = np.concatenate([batch.pixels for batch in supply_tiles(slide, grid, cells, 32, 7)])
        assert np.array_equal(supplied, read_batch(slide, grid, cells, 32).pixels)
