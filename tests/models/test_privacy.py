"""No patient or slide name can be guessed from a file that is shared."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load

import napari_mvh
from napari_mvh.cohorts.private_records import recall_patients
from napari_mvh.cohorts.seen import KnownAs, SeenPatients
from napari_mvh.encoders.adapters.adapter_file import adapted_feature_spec, parse_adapter
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.features.adapters import adapter_digest, leave_adapter
from napari_mvh.features.bag import Bag, Layout
from napari_mvh.features.feature_files import write_bag
from napari_mvh.features.origin import place_of
from napari_mvh.files import digest_of
from napari_mvh.models.card import read_card
from napari_mvh.models.model import Model
from napari_mvh.models.patient_record import write_record
from napari_mvh.results.store.snapshot import slide_of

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


def test_evaluation_says_when_it_could_not_look_for_shared_patients(tmp_path, monkeypatch):
    model = Model.load(STORED / "0.2/model.mvh")
    model.describe(seen=SeenPatients.of([KnownAs("H23-1", "4820913")]))
    model.save(file := tmp_path / "study/trained.mvh")
    write_record(file, model.card.digest, model.card.seen)
    Model.load(file).save(again := tmp_path / "again.mvh")
    (features := tmp_path / "features").mkdir()
    for name in "ab":
        shutil.copy(STORED / "0.2/phantom.h5", features / f"{name}.h5")
    napari_mvh.analyse_many(features, tmp_path / "results", again, workers=0)

    def evaluated(text):
        (table := tmp_path / "labels.csv").write_text(text)
        metrics = napari_mvh.evaluate(tmp_path / "results", table)
        return metrics["slides"], [each for each in metrics["warnings"] if "could not be ruled out" in each]

    with_patients = "slide,patient,label\na,4820913,tumour\nb,7,normal\n"
    assert evaluated(with_patients) == (1, [])
    slides, [warning] = evaluated("slide,label\na,tumour\nb,normal\n")
    assert slides == 2
    assert "names no patient for 2 slides" in warning
    monkeypatch.setenv("NAPARI_MVH_HOME", str(tmp_path / "another user"))
    slides, [warning] = evaluated(with_patients)
    assert slides == 2
    assert "nothing was compared" in warning


def test_copies_of_an_older_adapter_lose_its_hashes_and_stay_the_same_adapter(tmp_path):
    original = STORED / "0.2/lab.adapter"
    seen = parse_adapter(original.read_bytes()).seen
    spec = adapted_feature_spec(EncoderSettings(encoder=str(original)))
    leave_adapter(spec, tmp_path)
    [copy] = tmp_path.glob("*.adapter")
    model = Model.load(STORED / "0.2/model.mvh")
    model.describe(feature_spec=spec)
    model.save(file := tmp_path / "model.mvh")
    assert not holds_any(copy, seen)
    assert not holds_any(file, seen)
    assert adapted_feature_spec(EncoderSettings(encoder=str(copy))) == spec
    content = Model.load(file).card.feature_spec.adapter_content()
    np.testing.assert_equal(load(content), load(original.read_bytes()))
    assert recall_patients(parse_adapter(content).seen, spec.adapter).identifiers == seen.identifiers
    assert adapter_digest(content[:-1] + bytes([content[-1] ^ 1])) != spec.adapter


def test_results_find_their_slides_without_naming_the_folders(tmp_path, monkeypatch):
    slides = {}
    for patient in ("Smith 4820913", "Jones 7731002"):
        (folder := tmp_path / "archive" / patient).mkdir(parents=True)
        slide = Path(shutil.copy(STORED / "0.2/phantom.h5", folder / "HE.h5"))
        napari_mvh.analyse_many(slide, tmp_path / str(len(slides)), STORED / "0.2/model.mvh", workers=0)
        slides[tmp_path / str(len(slides)) / "HE/analysis.npz"] = slide
    for snapshot in slides:
        with np.load(snapshot) as arrays:
            about = arrays["about"].tobytes()
        content = b"".join([about, *(file.read_bytes() for file in snapshot.parents[1].rglob("*.*"))])
        assert not any(word in content for word in (b"Smith", b"Jones", b"archive", tmp_path.name.encode()))
    assert {snapshot: slide_of(snapshot)[0] for snapshot in slides} == slides
    monkeypatch.setenv("NAPARI_MVH_HOME", str(tmp_path / "another user"))
    assert {snapshot: slide_of(snapshot)[0] for snapshot in slides} == slides
    shutil.rmtree(tmp_path / "archive")
    monkeypatch.setenv("NAPARI_MVH_HOME", str(tmp_path / "another computer"))
    assert slide_of(snapshot)[0] == tmp_path / "1/HE.h5"
