"""A model is known by its content, and `lymph-node` ships whole and alone."""

from dataclasses import replace

import pytest

import napari_mvh
from napari_mvh.errors import FeatureError, ModelError
from napari_mvh.features.feature_files import read_bag, write_bag
from napari_mvh.models.card import read_card
from napari_mvh.models.catalogue import file_of, find_model
from napari_mvh.models.model import Model
from tests.helpers import QUICK, write_table


def test_the_digest_follows_the_weights_and_not_the_name(tmp_path):
    model = Model.load(find_model("colorectal"))
    model.renamed("mine").save(tmp_path / "renamed.mvh")
    model.networks[0].feature_mean[0] += 1
    model.save(tmp_path / "changed.mvh")
    shipped, renamed, changed = map(read_card, [find_model("colorectal"), *sorted(tmp_path.glob("*.mvh"))[::-1]])
    assert (shipped.is_same_model(renamed), shipped.is_same_model(changed)) == (True, False)
    assert (file_of(renamed), file_of(changed)) == (find_model("colorectal"), None)


def test_one_flipped_bit_in_the_weights_is_refused(tmp_path):
    content = bytearray(find_model("colorectal").read_bytes())
    content[-4] ^= 1
    (tmp_path / "a.mvh").write_bytes(content)
    with pytest.raises(ModelError, match="is damaged"):
        Model.load(tmp_path / "a.mvh")


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_the_shipped_lymph_node_downloads_nothing(clear_slide, hub, monkeypatch, runtime):
    monkeypatch.setattr("napari_mvh.encoders.encoder._last_loaded", {})
    analysis = napari_mvh.analyse(clear_slide, runtime=runtime)
    assert (analysis.status, analysis.execution.runtime, hub.requested) == ("complete", runtime, [])


def test_features_of_another_lymph_node_are_refused_and_still_serve_a_labs_own_model(clear_slide, tmp_path):
    """The other one is today's with a changed encoder. Its file is gone by the time that the lab trains."""
    feature_spec = read_card(find_model("lymph-node")).feature_spec
    changed = bytearray(feature_spec.adapter_content())
    changed[-2] ^= 1
    (earlier := tmp_path / "earlier.adapter").write_bytes(changed)
    features = tmp_path / "features"
    napari_mvh.embed(clear_slide, features, encoder=earlier, runtime="torch", workers=0)
    earlier.unlink()
    with pytest.raises(FeatureError, match=r"does not fit the model.*the model that it was embedded for"):
        napari_mvh.analyse(features / "clear.h5")

    bag = read_bag(features / "clear.h5")
    for number in range(12):
        write_bag(features / f"s{number}.h5", replace(bag, features=bag.features + number % 2 + number / 100))
    rows = [(f"s{number}", ["normal", "tumour"][number % 2]) for number in range(12)]
    labels = write_table(tmp_path / "labels.csv", [("slide", "label"), *rows])
    napari_mvh.train(features, labels, tmp_path / "lab", folds=2, workers=0, **QUICK)
    assert napari_mvh.analyse(clear_slide, tmp_path / "lab", runtime="torch").prediction == "normal"
