"""No patient or slide name can be guessed from a file that is shared."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import napari_mvh
from napari_mvh.cohorts.seen import KnownAs, SeenPatients
from napari_mvh.features.bag import Bag, Layout
from napari_mvh.features.feature_files import write_bag
from napari_mvh.features.origin import place_of
from napari_mvh.files import digest_of
from napari_mvh.models.card import read_card
from napari_mvh.models.model import Model
from napari_mvh.models.patient_record import write_record

STORED = Path(__file__).parents[1] / "stored"


def holds_any(path, seen):
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            content = arrays["about"].tobytes()
    else:
        content = path.read_bytes()
    return any(text.encode() in content for text in (seen.salt, *seen.identifiers))


def test_a_model_knows_its_slides_anywhere_and_its_patients_only_beside_its_record(tmp_path):
    model = Model.load(STORED / "0.2/model.mvh")
    seen = SeenPatients.of([KnownAs("H23-1", "4820913", ["key"])])
    model.describe(seen=seen)
    model.save(file := tmp_path / "model.mvh")
    write_record(file, model.card.digest, seen)
    shared = Path(shutil.copy(file, tmp_path / "shared.mvh"))
    assert not holds_any(file, seen)
    by_id = [KnownAs("other", "4820913"), KnownAs("H23-1")]
    assert read_card(file).seen.among(by_id) == [True, True]
    assert read_card(shared).seen.among(by_id) == [False, False]
    by_content = [KnownAs("a", "P1", ["key"]), KnownAs("b", "p-01"), KnownAs("c", "P2")]
    assert read_card(shared).seen.among(by_content) == [True, True, False]
    Model.load(file).save(shared)
    assert tmp_path.name.encode() not in shared.read_bytes()
    write_record(shared, "another model", seen)
    assert not read_card(shared).seen.identifiers


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_an_older_models_hashes_reach_no_new_file(release, tmp_path):
    old = read_card(file := STORED / release / "model.mvh")
    assert old.seen.identifiers
    Model.load(file).save(tmp_path / "again.mvh")
    assert read_card(tmp_path / "again.mvh").digest == old.digest
    napari_mvh.analyse_many(file.with_name("phantom.h5"), tmp_path / "results", file, workers=0)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"analysis.npz", "result.json", "again.mvh"} <= {path.name for path in written}
    assert [path for path in written if holds_any(path, old.seen)] == []
    assert "seen" not in json.loads((tmp_path / "results/phantom/result.json").read_bytes())["model"]


def test_a_renamed_feature_file_does_not_give_its_slide_away(tmp_path):
    write_bag(file := tmp_path / "4820913.h5", Bag(np.ones((1, 4)), Layout(np.zeros((1, 2), int), (9, 9))))
    assert b"4820913" not in file.read_bytes()
    assert place_of(file) not in (digest_of(str(file)), place_of(tmp_path / "other.h5"))
