import numpy as np
import pytest
import shapely
import tifffile

import napari_mvh
from napari_mvh.errors import FeatureError
from napari_mvh.features.feature_files import read_bag
from napari_mvh.metrics.localisation import tile_truth
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.regions.from_scores import find_tile_regions
from napari_mvh.results.store.heatmap_file import write_heatmap
from tests.features.foreign import off_grid_features, write_clam, write_stamp, write_trident
from tests.helpers import HERE, QUICK, exported, overlap, read_json, read_rows, run_cli, write_cohort
from tests.training.shortcuts import no_charts  # noqa: F401


@pytest.mark.parametrize("write", [write_clam, write_trident, write_stamp])
def test_overlapping_tiles_off_the_grid_outline_the_true_lesion(write, corner_slide, tmp_path):
    slide, nest = corner_slide
    features, coords = off_grid_features(slide)
    file = write(tmp_path / "theirs", slide.stem, features, coords, 64)
    flags = ["--model", "phantom", "--slides", slide.parent, "--out", tmp_path / "out"]
    assert run_cli("analyse", *HERE, file.parent, *flags) == 0
    folder = tmp_path / "out" / slide.stem
    ((found, properties),) = exported(folder / "rois.geojson")
    assert (overlap(found, nest) > 0.7, found.centroid.distance(nest.centroid) < 16) == (True, True)
    assert properties["measurements"]["Area µm^2"] == found.area / 4
    assert {(int(t["x"]), int(t["y"])) for t in read_rows(folder / "tiles.csv")} == set(map(tuple, coords.tolist()))
    assert 'class="heat"' in (folder / "report.html").read_text(encoding="utf-8")
    write_heatmap(tmp_path / "map.ome.tif", napari_mvh.analyse(file, "phantom", slides=slide))
    with tifffile.TiffFile(tmp_path / "map.ome.tif") as tiff:
        scores, per_cm = tiff.asarray()[1], tiff.pages[0].resolution[0]
    hot = (np.argwhere(scores > 0.5)[:, ::-1] + 0.5) * 1e4 / per_cm / 0.5
    assert shapely.Point(hot.mean(0)).distance(nest.centroid) < 16


@pytest.fixture
def theirs(tmp_path):
    """A cohort's bags, its table, and our own files of it."""
    features, table = write_cohort(tmp_path / "ours")
    return {file.stem: read_bag(file) for file in sorted(features.iterdir())}, table, features


def test_stamps_files_train_and_predict_without_a_pixel_size_but_place_nothing(theirs, tmp_path):
    bags, table, _ = theirs
    for name, bag in bags.items():
        write_stamp(tmp_path / "stamp", name, bag.features, bag.layout.coords, 100, mpp=2)
    options = {"split": "part", "annotations": tmp_path / "ours/truth", **QUICK}
    with pytest.raises(FeatureError, match="--mpp"):
        napari_mvh.train(tmp_path / "stamp", table, tmp_path / "model", **options)
    assert napari_mvh.train(tmp_path / "stamp", table, tmp_path / "model", mpp=2, **options)["tile_auc"] > 0.95
    model = tmp_path / "model/model.mvh"
    placed, unplaced = (napari_mvh.analyse(tmp_path / "stamp/s09.h5", model, **given) for given in ({"mpp": 2}, {}))
    assert (placed.probabilities, len(placed.rois()), unplaced.rois()) == (unplaced.probabilities, 1, [])
    assert "--mpp" in unplaced.warnings[-1]
    other = write_trident(tmp_path / "stamp", "s00", bags["s00"].features, bags["s00"].layout.coords, 100, "conch")
    with pytest.raises(FeatureError, match="encoder conch, but the model needs uni"):
        napari_mvh.analyse(other, model)
    with pytest.raises(FeatureError, match="the encoder conch, not uni"):
        napari_mvh.train(tmp_path / "stamp", table, tmp_path / "model", split="part")


def test_clams_folder_trains_the_model_that_our_own_files_do(theirs, tmp_path):
    bags, table, ours = theirs
    for name, bag in bags.items():
        write_clam(tmp_path / "clam", name, bag.features, bag.layout.coords, 100)
    shares = []
    for features in (ours, tmp_path / "clam"):
        napari_mvh.train(features, table, tmp_path / "model", "abmil", split="part", **QUICK)
        shares.append([row["p_tumour"] for row in read_rows(tmp_path / "model/predictions.csv")])
    assert shares[0] == shares[1] != []
    np.save(tmp_path / "bare.npy", bags["s09"].features)
    assert (
        run_cli("analyse", *HERE, tmp_path / "bare.npy", "--model", tmp_path / "model/model.mvh", "--out", tmp_path)
        == 0
    )
    assert read_json(tmp_path / "bare/result.json")["tiles"]["analysed"] == 64


def test_tiles_off_the_grid_join_where_they_touch_and_count_as_analysed():
    positions = np.array([(0, 0.4), (1, 0.6), (1.6, 1.4), (2.6, 2.4), (3.7, 2.4)])
    assert [patch.rows.tolist() for patch in find_tile_regions(positions, np.ones(5), 0.5)] == [[0, 1, 2], [3], [4]]
    left_half = np.mgrid[0:451:50, 0:901:50].reshape(2, -1).T
    positive, dropped = tile_truth(shapely.box(0, 0, 1000, 1000), left_half, (100, 100))
    assert (positive.all(), dropped) == (True, 40)


@pytest.mark.parametrize("tile_um", [112, 448])
def test_rois_take_their_size_from_the_feature_file(tile_um, tmp_path, corner_slide):
    features, _ = off_grid_features(corner_slide[0])
    scores = Model.load(find_model("phantom")).own_evidence(features)
    cells = np.mgrid[:6, :6].reshape(2, -1).T
    lesion, side = (cells >= (3, 2)).all(1), 2 * tile_um
    file = write_stamp(tmp_path, "a", features[np.where(lesion, scores.argmax(), scores.argmin())], cells * side, side)
    (roi,) = napari_mvh.analyse(file, "phantom", mpp=0.5).rois()
    assert roi.outline.equals(shapely.box(3 * side, 2 * side, 6 * side, 6 * side))
