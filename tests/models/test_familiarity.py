import cv2
import numpy as np
import pytest
import tifffile

import napari_mvh
from benchmarks.colorectal_slides import write_mosaic
from benchmarks.colorectal_tiles import ColorectalTiles
from napari_mvh.features.bag import Bag
from napari_mvh.features.feature_files import read_bag, write_bag
from napari_mvh.models.familiarity import Familiarity
from napari_mvh.training.teaching import teach
from tests.helpers import QUICK, planted_bag, write_cohort, write_tiff


def test_a_tile_that_breaks_the_training_tiles_correlations_is_unfamiliar():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 40))
    training, validation, fresh = (
        Bag(rng.normal(size=(2000, 5)) @ mixing + 0.1 * rng.normal(size=(2000, 40))) for _ in "abc"
    )
    summary = Familiarity.fit([training], [validation])
    assert summary.doubts(fresh).unfamiliar.mean() < 0.02
    assert summary.doubts(Bag(rng.permuted(fresh.features, axis=0))).unfamiliar.all()  # each feature alone is as usual
    assert Familiarity.fit([training], [validation.take(np.arange(5))]) is None


def test_a_trained_model_carries_its_summary_and_will_not_commit_on_strange_tissue(tmp_path):
    napari_mvh.train(*write_cohort(tmp_path), tmp_path / "out", split="part", **QUICK)
    bag, _ = planted_bag(np.random.default_rng(5), 1)
    write_bag(tmp_path / "usual.h5", bag)
    bag.features[:32, 8:] += 4
    write_bag(tmp_path / "strange.h5", bag)
    usual, strange = (napari_mvh.analyse(tmp_path / f"{name}.h5", tmp_path / "out") for name in ("usual", "strange"))
    assert ["unfamiliar tissue" in str(each.warnings) for each in (usual, strange)] == [False, True]
    assert strange.unfamiliar[:32].all()
    assert strange.uncertain


def doubt_about(slide, model="lymph-node", **settings):
    return " ".join(text for text in napari_mvh.analyse(slide, model, **settings).warnings if "unfamiliar" in text)


def test_other_hospitals_nodes_are_familiar_and_another_organ_is_not(data):
    nodes = sorted((data / "camelyon17").glob("centre_*.tif"))
    assert [doubt_about(node) for node in nodes] == [""] * 3
    assert "unfamiliar tissue" in doubt_about(data / "slides/cmu-1-small-region.svs")


def test_fat_gets_no_warning_of_any_kind(data, tmp_path):
    tiles = ColorectalTiles.read()
    write_mosaic(tmp_path / "fat.tif", tiles.pixels[(tiles.classes == "adipose") & (tiles.slides == "07")][:64])
    analysis = napari_mvh.analyse(tmp_path / "fat.tif")
    assert (analysis.prediction, analysis.warnings) == ("normal", [])


def in_giemsas_blue(pixels):
    density = -np.log((pixels.mean(2, keepdims=True) + 1) / 256)
    return (243 * np.exp(-density * [2.4, 1.6, 0.4])).astype(np.uint8)


@pytest.mark.parametrize(
    ("change", "cause"),
    [(in_giemsas_blue, "another stain"), (lambda p: cv2.GaussianBlur(p, (0, 0), 6), "out of focus")],
)
def test_the_warning_names_its_cause(data, tmp_path, change, cause):
    pixels = change(tifffile.imread(data / "camelyon16/slides/10699.tif"))
    assert cause in doubt_about(write_tiff(tmp_path / "a.tif", pixels, mpp=0.972))


def test_a_blurred_node_in_wide_fat_gets_no_sure_verdict(data, tmp_path):
    node = cv2.GaussianBlur(tifffile.imread(data / "camelyon16/slides/10699.tif"), (0, 0), 3)
    tiles = ColorectalTiles.read()
    fat = tiles.pixels[(tiles.classes == "adipose") & (tiles.slides == "07")]
    fat = np.resize(fat, (140, *fat.shape[1:]))
    fat = cv2.resize(np.vstack([np.hstack(row) for row in np.split(fat, 7)]), (1536, 512), interpolation=cv2.INTER_AREA)
    analysis = napari_mvh.analyse(write_tiff(tmp_path / "a.tif", np.hstack([node, fat]), mpp=0.972))
    assert analysis.blurred.mean() < 0.25
    assert (analysis.uncertain, "looks blurred" in str(analysis.warnings)) == (True, True)


def test_a_users_model_learns_its_colours_from_feature_files(data, tmp_path):
    slide = data / "camelyon16/slides/10694.tif"
    napari_mvh.embed(slide, tmp_path, encoder="timm/resnet18.a1_in1k", layer=3, tile_px=64, tile_mpp=0.5, workers=0)
    teach(read_bag(tmp_path / "10694.h5"), {"a": np.arange(9), "b": np.arange(9, 18)}, "a").save(tmp_path / "a.mvh")
    blue = write_tiff(tmp_path / "blue.tif", in_giemsas_blue(tifffile.imread(slide)), mpp=0.972)
    assert doubt_about(slide, tmp_path / "a.mvh") == ""
    assert "another stain" in doubt_about(blue, tmp_path / "a.mvh")
