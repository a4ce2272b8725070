"""A model is known by its content, and the first `lymph-node` lives on beside its successor."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

import napari_mvh
from napari_mvh.errors import ModelError
from napari_mvh.models.card import read_card
from napari_mvh.models.catalogue import file_of, find_model
from napari_mvh.models.model import Model
from napari_mvh.regions.roi import Roi
from napari_mvh.results.review import Review
from napari_mvh.results.store.snapshot import load_snapshot, save_snapshot
from tests.helpers import read_json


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


def as_release_0_1_stored_it(analysis, path):
    save_snapshot(replace(analysis, fine=None), path)
    with np.load(path) as file:
        arrays = {name: file[name] for name in file if name not in ("judged", "odd_colour")}
    about = json.loads(arrays["about"].tobytes())
    card = {k: v for k, v in about["card"].items() if k not in ("formerly", "digest", "maps_tissue", "tile_map_side")}
    about |= {"format_version": 1, "card": card | {"format_version": 1, "name": "lymph-node"}}
    np.savez(path, **arrays | {"about": np.frombuffer(json.dumps(about).encode(), np.uint8)})
    return load_snapshot(path)


def test_results_and_features_of_the_earlier_lymph_node(data, tmp_path):
    slide = data / "camelyon16/slides/10694.tif"
    earlier = napari_mvh.analyse(slide, "lymph-node-0.1", runtime="torch")
    today = napari_mvh.analyse(slide, "lymph-node", out=tmp_path)
    stored = as_release_0_1_stored_it(earlier, tmp_path / "old.npz")
    assert read_json(tmp_path / "result.json")["model"]["digest"] == today.card.digest != earlier.card.digest
    assert "from the earlier 'lymph-node', which is now called 'lymph-node-0.1'" in str(stored.warnings)
    assert "earlier" not in str(load_snapshot(tmp_path / "analysis.npz").warnings)
    assert (stored.card.is_same_model(today.card), file_of(stored.card)) == (False, find_model("lymph-node-0.1"))

    accepted = replace(stored.rois()[0], state="accepted")
    mine = Roi(shapely.box(0, 0, 50, 50), "other", state="accepted")
    review = Review((accepted, mine), thresholds={"lymph-node": 0.33})
    assert [review.threshold(each) for each in (stored, earlier, today)] == [0.33, 0.33, today.card.roi_threshold]
    assert {accepted.identity, mine.identity} <= {roi.identity for roi in review.rois(today)}

    napari_mvh.embed(slide, tmp_path, model="lymph-node-0.1", runtime="torch", workers=0)
    for asked_for in ("lymph-node-0.1", "lymph-node"):
        from_file = napari_mvh.analyse(tmp_path / "10694.h5", asked_for)
        assert (from_file.card.name, from_file.probabilities) == ("lymph-node-0.1", earlier.probabilities)
        assert ("were embedded for the earlier" in str(from_file.warnings)) == (asked_for == "lymph-node")
