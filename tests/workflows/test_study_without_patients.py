"""A study of one vector for each slide, whose table names no patients."""

import numpy as np
import pytest

import napari_mvh
from napari_mvh.errors import FeatureError
from tests.helpers import read_rows, write_table


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The last two slides are copies of the first two."""
    folder = tmp_path_factory.mktemp("vectors")
    (folder / "features").mkdir()
    vectors = np.random.default_rng(0).normal(size=(14, 8))
    for number in range(16):
        np.save(folder / f"features/s{number}.npy", vectors[number % 14] + 4 * (number % 2))
    table = write_table(folder / "t.csv", [("slide", "label"), *((f"s{n}", "AB"[n % 2]) for n in range(16))])
    napari_mvh.train(folder / "features", table, folder / "out", "mean", folds=3, epochs=1, tile_steps=1, workers=0)
    return folder


def test_the_model_takes_vectors_and_refuses_tiles_of_the_same_width(study):
    assert napari_mvh.analyse(study / "features/s1.npy", study / "out").status == "complete"
    np.save(study / "tiles.npy", np.ones((5, 8)))
    with pytest.raises(FeatureError, match="needs one vector for the whole slide"):
        napari_mvh.analyse(study / "tiles.npy", study / "out")


def test_copies_of_a_slide_share_a_fold(study):
    folds = {row["slide"]: row["fold"] for row in read_rows(study / "out/predictions.csv")}
    assert (folds["s0"], folds["s1"]) == (folds["s14"], folds["s15"])


def test_the_methods_draft_claims_nothing_about_patients(study):
    page = (study / "out/report.html").read_text(encoding="utf-8")
    assert "We studied 16 slides with" in page
    assert "3 folds by slide; patients were not identified" in page


def test_evaluation_says_when_it_lacks_the_record_of_patients(study, tmp_path):
    (shared := tmp_path / "shared.mvh").write_bytes((study / "out/model.mvh").read_bytes())
    napari_mvh.analyse_many(study / "features/s1.npy", tmp_path / "results", shared, workers=0)
    away = napari_mvh.evaluate(tmp_path / "results", study / "t.csv")
    beside = napari_mvh.evaluate((tmp_path / "results").rename(study / "results"), study / "t.csv")
    assert (away["slides"], beside["slides"]) == (0, 0)
    assert "training patients was not found" in str(away["warnings"])
    assert "trained without a column of patients" in str(beside["warnings"])
