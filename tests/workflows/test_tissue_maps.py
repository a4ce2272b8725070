"""Models that map several classes of tissue: the shipped one, and those trained from outlines."""

import csv

import numpy as np
import pytest
import shapely

import napari_mvh
from benchmarks.colorectal_slides import write_mosaic, write_outlined
from benchmarks.colorectal_tiles import ColorectalTiles
from napari_mvh.features.bag import Bag, Layout
from napari_mvh.features.feature_files import write_bag
from napari_mvh.regions.formats.geojson import write_geojson
from napari_mvh.regions.roi import Roi
from napari_mvh.results.composition import composition
from napari_mvh.results.review import Review
from tests.helpers import HERE, exported, overlap, read_json, read_rows, run_cli, write_table

TILE_MM2 = (150 * 0.495e-3) ** 2
BANDS = {"tumor": 3, "stroma": 1, "lympho": 2}
"""Rows of six tiles."""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _share_the_cache(cache, monkeypatch):
    """Three tests analyse the same slide with the same encoder."""
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(cache))


@pytest.fixture(scope="module")
def tiles(data):
    return ColorectalTiles.read()


@pytest.fixture(scope="module")
def banded(tiles, tmp_path_factory):
    path = tmp_path_factory.mktemp("colorectal") / "bands.tif"
    own = tiles.where(tiles.slides == "02")
    write_mosaic(path, np.concatenate([own.pixels[own.classes == name][: 6 * rows] for name, rows in BANDS.items()]))
    return path


def test_colorectal_outlines_and_measures_each_class(banded, tmp_path):
    command = ("analyse", *HERE, banded, "--model", "colorectal", "--out", tmp_path)
    for _first_then_resumed in range(2):
        assert run_cli(*command) == 0
        (row,) = read_rows(tmp_path / "summary.csv")
        for name, rows in BANDS.items():
            assert float(row[f"area_mm2_{name}"]) == pytest.approx(6 * rows * TILE_MM2, abs=1.5 * TILE_MM2)
        assert float(row["tumour_stroma_ratio"]) == pytest.approx(0.75, abs=0.05)
        assert (row["prediction"], row["uncertain"]) == ("tumor", "false")
    rois = exported(tmp_path / "bands/rois.geojson")
    tumour = shapely.union_all([area for area, about in rois if about["classification"]["name"] == "tumor"])
    assert overlap(tumour, shapely.box(0, 0, 900, 450)) > 0.9
    report = (tmp_path / "bands/report.html").read_text(encoding="utf-8")
    assert f"{float(row['tumour_stroma_ratio']):.0%} tumour to" in report
    assert "Prediction:" not in report


def test_a_persons_corrections_change_the_areas(banded):
    analysis = napari_mvh.analyse(banded, "colorectal")
    before = composition(analysis).areas_mm2
    lympho = [roi for roi in analysis.rois() if roi.class_name == "lympho"]
    drawn = Roi(shapely.box(0, 0, 300, 300), "stroma", state="accepted")
    after = composition(analysis, Review().changing(lympho, [drawn])).areas_mm2
    assert after["stroma"] - before["stroma"] == pytest.approx(4 * TILE_MM2, rel=0.05)
    assert before["tumor"] - after["tumor"] == pytest.approx(4 * TILE_MM2, rel=0.05)
    assert after["lympho"] < 0.05 * before["lympho"]


def test_outlines_alone_train_a_map_that_serves_another_slide(tiles, banded, tmp_path):
    rng = np.random.default_rng(0)
    for slide in ("01", "04", "06", "09"):
        rows = [
            rng.permutation(np.flatnonzero((tiles.slides == slide) & (tiles.classes == name)))[:16] for name in BANDS
        ]
        write_outlined(tmp_path, f"s{slide}", tiles.where(np.concatenate(rows)))
    assert run_cli("embed", *HERE, tmp_path / "slides", "--model", "colorectal", "--out", tmp_path / "features") == 0
    assert run_cli("train", tmp_path / "features", "--annotations", tmp_path / "outlines", "--out", tmp_path / "m") == 0
    metrics = read_json(tmp_path / "m/metrics.json")
    assert (metrics["slides"], metrics["tiles"], metrics["balanced_accuracy"] > 0.8) == (4, 192, True)
    found = composition(napari_mvh.analyse(banded, tmp_path / "m"))
    assert found.shares == pytest.approx({name: rows / 6 for name, rows in BANDS.items()}, abs=0.1)


@pytest.fixture
def outlined(tmp_path):
    """Six slides of three patients. Only the patient, not the class, can be read from the features' first half."""
    rng, cells = np.random.default_rng(0), np.mgrid[:8, :8].reshape(2, -1).T[:, ::-1]
    for index in range(6):
        features = rng.normal(size=(64, 8)).astype(np.float32)
        features[:, index // 2] += 3
        features[cells[:, 0] < 4, 6] += 5
        write_bag(
            tmp_path / f"features/s{index}.h5", Bag(features, Layout(100 * cells, (100, 100), (2, 2), (800, 800)))
        )
        spelling = ["Tumour", "tumor "][index % 2]
        rois = [Roi(shapely.box(0, 0, 400, 600), spelling), Roi(shapely.box(400, 0, 800, 600), "=Stroma")]
        write_geojson(tmp_path / f"outlines/s{index}.geojson", [*rois, Roi(shapely.box(0, 0, 800, 800), "Region*")])
    rows = [[f"s{index}", f"p{index // 2}", "test" if index < 2 else "train"] for index in range(6)]
    write_table(tmp_path / "slides.csv", [["slide", "patient", "part"], *rows])
    return "train", tmp_path / "features", "--annotations", tmp_path / "outlines", "--out", tmp_path / "m"


def test_a_table_keeps_each_patient_in_one_fold(outlined, tmp_path):
    assert run_cli(*outlined, "--tissue-map", "--labels", tmp_path / "slides.csv") == 0
    metrics, rows = read_json(tmp_path / "m/metrics.json"), read_rows(tmp_path / "m/predictions.csv")
    assert (metrics["classes"], metrics["tiles"], metrics["patients"]) == (["=Stroma", "Tumour"], 6 * 48, 3)
    assert metrics["accuracy"] == np.mean([row["label"] == row["prediction"] for row in rows]) > 0.95
    assert len({(int(row["slide"][1]) // 2, row["fold"]) for row in rows}) == 3
    assert "Region* (6)" in str(metrics["warnings"])
    assert (
        run_cli("analyse", *HERE, tmp_path / "features/s0.h5", "--model", tmp_path / "m", "--out", tmp_path / "r") == 0
    )
    with (tmp_path / "r/summary.csv").open(encoding="utf-8", newline="") as file:
        assert float(next(csv.DictReader(file))["area_mm2_Tumour"]) == pytest.approx(32 * 0.04, rel=0.1)


def test_a_split_is_followed(outlined, tmp_path):
    assert run_cli(*outlined, "--tissue-map", "--labels", tmp_path / "slides.csv", "--split", "part") == 0
    assert {row["slide"] for row in read_rows(tmp_path / "m/predictions.csv")} == {"s0", "s1"}
    warnings = [str(napari_mvh.analyse(tmp_path / f"features/s{n}.h5", tmp_path / "m").warnings) for n in (0, 2)]
    assert ["learned from this slide" in text for text in warnings] == [False, True]


def test_what_a_map_cannot_use_is_refused_by_name(outlined, tmp_path, capsys):
    assert run_cli(*outlined, "--method", "abmil") == 2
    assert run_cli(*outlined[:2], *outlined[4:]) == 2
    write_geojson(tmp_path / "outlines/s0.geojson", [Roi(shapely.box(0, 0, 100, 100), "Tumuor")])
    assert run_cli(*outlined) == 1
    assert "fewer than 5 tiles of 'Tumuor' (1)" in capsys.readouterr().err
