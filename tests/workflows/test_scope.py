"""What a model says of a slide that it cannot judge, and that it stays quiet on those that it can."""

import cv2
import numpy as np
import pytest
import tifffile

import napari_mvh
from benchmarks.colorectal_slides import write_mosaic
from benchmarks.colorectal_tiles import ColorectalTiles
from napari_mvh.features.feature_files import read_bag
from napari_mvh.results import wording
from napari_mvh.results.store.snapshot import load_snapshot
from napari_mvh.training.teaching import teach
from napari_mvh.workflows.analysis import refine
from tests.encoders.remembering import remember_features
from tests.helpers import read_json, write_tiff

MPP = 0.972


@pytest.fixture(autouse=True)
def _without_offset_tiles(monkeypatch):
    """They only sharpen the outlines, which have no part in the scope, and they would double the time."""
    monkeypatch.setattr(refine, "_MIN_OFFSET_TILE_LIMIT", 0)
    monkeypatch.setattr(refine, "_OFFSET_TILES_PER_TILE", 0)
    remember_features(monkeypatch)


def causes(slide, model="lymph-node", **settings):
    analysis = napari_mvh.analyse(slide, model, **settings)
    assert analysis.uncertain or not analysis.scope.problems
    assert set(analysis.scope.problems.values()) <= set(analysis.warnings)
    return list(analysis.scope.problems)


def part_of(data, name, box, out, mpp=1.01):
    left, top, side = box
    pixels = tifffile.imread(next(data.glob(f"atlas/*/{name}.tif")))[top : top + side, left : left + side]
    return write_tiff(out / f"{name}.tif", pixels, mpp=mpp)


def in_giemsas_blue(pixels):
    density = -np.log((pixels.mean(2, keepdims=True) + 1) / 256)
    return (243 * np.exp(-density * [2.4, 1.6, 0.4])).astype(np.uint8)


def faded(pixels):
    return (243 * (pixels.clip(1, 243) / 243) ** 0.25).astype(np.uint8)


def test_other_hospitals_nodes_are_within_scope(data):
    assert [causes(crop) for crop in sorted((data / "camelyon17").glob("*.tif"))] == [[]] * 11


@pytest.mark.parametrize(
    ("name", "box", "mpp"),
    [
        ("occult-cytokeratin", (1700, 3600, 1000), 0.82),
        ("liver-hbsag", (2200, 700, 500), 2.1),
        ("pancreas-ck7-p40", (700, 200, 1000), 2.0),
    ],
)
def test_an_immunostain_gets_no_verdict_no_outlines_and_no_node(data, tmp_path, name, box, mpp):
    napari_mvh.analyse(part_of(data, name, box, tmp_path, mpp), out=tmp_path)
    result, stored = read_json(tmp_path / "result.json"), load_snapshot(tmp_path / "analysis.npz")
    assert (result["stain"], result["out_of_scope"][0], result["uncertain"], result["nodes"]) == (
        "other",
        "stain",
        True,
        0,
    )
    assert (stored.rois(), wording.probabilities(stored)) == ([], "")
    assert wording.headline(stored).startswith("Uncertain: outside this model's scope (not H&E")


def test_another_organ_gets_its_outlines_and_no_verdict(data):
    assert causes(data / "atlas/pairs/stomach-he.tif") == ["no_node"]
    carcinoma = napari_mvh.analyse(data / "atlas/carcinoma/lobular.tif")
    assert (list(carcinoma.scope.problems), len(carcinoma.rois()) > 0) == (["no_node"], True)


def test_fat_is_no_node_and_nothing_else_is_said_of_it(data, tmp_path):
    tiles = ColorectalTiles.read()
    write_mosaic(tmp_path / "fat.tif", tiles.pixels[(tiles.classes == "adipose") & (tiles.slides == "07")][:64])
    analysis = napari_mvh.analyse(tmp_path / "fat.tif")
    assert (analysis.prediction, list(analysis.scope.problems), len(analysis.warnings)) == ("normal", ["no_node"], 1)


@pytest.fixture(scope="module")
def own_model(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    recipe = {"encoder": "timm/resnet18.a1_in1k", "layer": 3, "tile_px": 48, "tile_mpp": 1.0}
    napari_mvh.embed(data / "camelyon16/slides/10694.tif", folder, **recipe, runtime="torch", workers=0)
    teach(read_bag(folder / "10694.h5"), {"a": np.arange(9), "b": np.arange(9, 18)}, "a").save(folder / "a.mvh")
    return folder / "a.mvh"


@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize(
    ("change", "mpp", "expected"),
    [
        (np.asarray, MPP, []),
        (in_giemsas_blue, MPP, ["stain"]),
        (faded, MPP, ["faded"]),
        (np.asarray, MPP / 2, ["scale"]),
        (lambda pixels: cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), MPP, ["scale"]),
        (lambda pixels: pixels[::4, ::4], 4 * MPP, ["scale"]),
    ],
)
def test_the_cause_is_named_by_the_shipped_model_and_by_a_users(
    data, own_model, tmp_path, is_own, change, mpp, expected
):
    slide = write_tiff(tmp_path / "a.tif", change(tifffile.imread(data / "camelyon16/slides/10694.tif")), mpp=mpp)
    assert (causes(slide, own_model, runtime="torch") if is_own else causes(slide)) == expected


def test_a_feature_file_is_judged_as_its_slide_is(data, tmp_path):
    napari_mvh.embed(data / "camelyon16/slides/10694.tif", tmp_path, model="lymph-node", mpp=MPP / 2, workers=0)
    assert causes(tmp_path / "10694.h5") == ["scale"]
