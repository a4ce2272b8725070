import zipfile

import cv2
import numpy as np
import tifffile
from PIL import Image

import napari_mvh
from napari_mvh.features.bag import Bag
from napari_mvh.features.feature_files import write_bag
from napari_mvh.models.familiarity import Familiarity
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


def test_a_blurred_node_in_wide_fat_gets_no_sure_verdict(data, tmp_path):
    node = cv2.GaussianBlur(tifffile.imread(data / "camelyon16/slides/10699.tif"), (0, 0), 3)
    with zipfile.ZipFile(data / "colorectal.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.startswith("07/adipose/") and name.endswith(".jpg"))
        fat = np.stack([np.asarray(Image.open(archive.open(name))) for name in names[:140]])
    fat = np.resize(fat, (140, *fat.shape[1:]))
    fat = cv2.resize(np.vstack([np.hstack(row) for row in np.split(fat, 7)]), (1536, 512), interpolation=cv2.INTER_AREA)
    analysis = napari_mvh.analyse(write_tiff(tmp_path / "a.tif", np.hstack([node, fat]), mpp=0.972))
    assert analysis.blurred.mean() < 0.25
    assert (analysis.uncertain, "looks blurred" in str(analysis.warnings)) == (True, True)
