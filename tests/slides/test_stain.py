import numpy as np
import pytest
from skimage.color import rgb2lab

from napari_mvh.slides.opening import open_slide
from napari_mvh.slides.phantom import draw_phantom
from napari_mvh.slides.readers.source import Box
from napari_mvh.slides.stain import Macenko, Reinhard, estimate_recolouring

STANDARD = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]])


def stained_with(stains, amounts):
    stains = stains / np.linalg.norm(stains, axis=1, keepdims=True)
    return (240 * np.exp(-amounts @ stains) - 1).round().clip(0, 255).astype(np.uint8)


def test_macenko_gives_the_same_tissue_the_standard_stains_whichever_it_had():
    rng = np.random.default_rng(0)
    amounts = rng.uniform(0.3, 1, (100, 100, 2)) * (rng.random((100, 100, 2)) > 0.3)
    amounts *= (1.9705, 1.0308) / np.percentile(amounts[amounts.any(2)], 99, axis=0)
    expected = stained_with(STANDARD, amounts).astype(int)
    for stains, strength in [([[0.65, 0.7, 0.29], [0.07, 0.99, 0.11]], 0.7), ([[0.7, 0.6, 0.4], [0.3, 0.9, 0.3]], 1)]:
        theirs = stained_with(np.array(stains), amounts * strength)
        assert np.abs(theirs - expected).mean() > 5
        assert np.abs(Macenko.estimate(theirs)(theirs) - expected).mean() < 1.5


def test_reinhard_reaches_the_statistics_that_scikit_image_measures():
    tile = np.random.default_rng(0).normal((170, 110, 160), 12, (80, 80, 3)).round().astype(np.uint8)
    mapped = rgb2lab(Reinhard.estimate(tile)(tile)).reshape(-1, 3)
    np.testing.assert_allclose([mapped.mean(0), mapped.std(0)], [[53.3, 27.5, -18.0], [18.8, 7.4, 5.3]], atol=0.3)


@pytest.mark.parametrize("method", ["macenko", "reinhard"])
def test_a_faded_scan_of_a_real_slide_comes_closer_to_the_original(method, data):
    with open_slide(data / "slides/cmu-1-small-region.svs") as slide:
        original = slide.read(Box(800, 1600, 700, 700), 350, 350)
    faded = (240 * (original / 240) ** np.array([0.6, 0.75, 0.7])).clip(0, 255).astype(np.uint8)
    ours, theirs = (estimate_recolouring(method, pixels)(pixels).astype(int) for pixels in (original, faded))
    assert np.abs(ours - theirs).mean() < 0.4 * np.abs(original.astype(int) - faded).mean()


def test_glass_and_a_single_stain_give_no_estimate():
    glass = np.full((64, 64, 3), 238, np.uint8)
    grey = np.random.default_rng(0).integers(40, 180, (64, 64, 1)).repeat(3, 2).astype(np.uint8)
    assert (Macenko.estimate(glass), Reinhard.estimate(glass), Macenko.estimate(grey)) == (None, None, None)


@pytest.mark.parametrize("method", ["macenko", "reinhard"])
def test_glass_stays_glass(method):
    pixels = draw_phantom(2, 512, 512, 1).pixels
    assert estimate_recolouring(method, pixels)(pixels)[:8, :8].min() > 230
