"""What every method must do."""

import functools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from napari_mvh.errors import FeatureError, ModelError, MvhError, SettingsError
from napari_mvh.features.bag import Bag
from napari_mvh.metrics.classification import auc, binary_auc
from napari_mvh.models.card import METADATA_KEY
from napari_mvh.models.catalogue import find_model, known_models
from napari_mvh.models.examples import Example
from napari_mvh.models.model import Model
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.registry import method_class, method_names
from napari_mvh.progress import finish
from napari_mvh.training.cross_validation import assemble, fit_and_calibrate
from napari_mvh.training.fitting import Fit
from napari_mvh.training.settings import split_settings
from tests.helpers import planted_bag, problem_of

SMALL = {"width": 32, "head_width": 16}
VARIANTS = {
    "mvh-snuffy": ("mvh-snuffy", SMALL | {"top_tiles": 4, "random_tiles": 4}, 2, True),
    "mvh-snuffy, two findings": ("mvh-snuffy", SMALL | {"depth": 2, "fusion": "projection"}, 3, True),
    "mvh-snuffy, subtypes": ("mvh-snuffy", SMALL | {"fusion": "concatenate"}, 3, False),
    "mvh": ("mvh", SMALL, 2, True),
    "snuffy": ("snuffy", {"top_tiles": 4, "random_tiles": 4}, 2, True),
    "snuffy, released, subtypes": ("snuffy", {"form": "released", "top_tiles": 8, "random_tiles": 8}, 3, False),
    "mean, subtypes": ("mean", {"learning_rate": 0.05}, 2, False),
    "abmil": ("abmil", {"width": 32}, 2, True),
    "gated-abmil, hyperbolic": ("gated-abmil", SMALL | {"fusion": "add"}, 2, False),
}
# The tile classifier is the same for every method, so these barely fit it.
BRIEF = {"tile_steps": 1, "tile_context": False}
NARROW = BRIEF | {"width": 16}
VARIANTS |= {
    "slide-vit": ("slide-vit", NARROW, 2, False),
    "slide-mowe": ("slide-mowe", NARROW | {"epochs": 1}, 2, False),
    "slide-ghs": ("slide-ghs", NARROW, 2, False),
    "max, two findings": ("max", BRIEF | {"learning_rate": 0.1, "epochs": 5}, 3, True),
    "max of features": ("max", BRIEF | {"over": "features", "learning_rate": 0.05}, 2, True),
    "clam-sb": ("clam-sb", NARROW | {"epochs": 4}, 2, True),
    "clam-mb, subtypes": ("clam-mb", NARROW, 3, False),
    "dsmil, two findings": ("dsmil", BRIEF | {"attention_width": 16, "epochs": 4}, 3, True),
    "transmil": ("transmil", NARROW | {"landmarks": 8, "epochs": 1}, 2, False),
    "dtfd-maxs": ("dtfd-maxs", NARROW | {"epochs": 5}, 2, True),
    "dtfd-maxmins, subtypes": ("dtfd-maxmins", NARROW, 2, False),
    "dtfd-afs": ("dtfd-afs", NARROW | {"epochs": 5}, 2, True),
    "longnet": ("longnet", NARROW | {"segment_tiles": 32, "epochs": 1}, 2, False),
    "gigapath, mean": ("gigapath", NARROW | {"read_out": "mean", "depth": 1, "epochs": 1}, 2, False),
    "s4mil": ("s4mil", NARROW | {"epochs": 3}, 2, False),
    "mambamil": ("mambamil", NARROW | {"epochs": 3}, 2, True),
    "dgmil": ("dgmil", BRIEF | {"width": 4, "clusters": 2, "rounds": 2, "extreme_share": 0.05}, 2, True),
    "kat": ("kat", NARROW | {"tiles_per_anchor": 16, "attention_width": 16, "epochs": 1}, 2, False),
    "hipt": ("hipt", NARROW | {"heads": 2, "region_side": 2, "epochs": 3}, 2, True),
}


@functools.cache
def cohort(seed, count, classes, detector):
    rng = np.random.default_rng(seed)
    planted = [planted_bag(rng, n % classes, side=6, detector=detector) for n in range(count)]
    examples = [Example(str(n), str(n), n % classes, lambda bag=bag: bag) for n, (bag, _) in enumerate(planted)]
    return examples, [lesion for _, lesion in planted]


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request):
    return train_variant(request.param)


@functools.cache
def train_variant(name):
    method, values, classes, detector = VARIANTS[name]
    schedule = {"epochs": 2, "learning_rate": 1e-2, "batch_size": 4, "tile_steps": 60}
    problem = problem_of(classes, 0 if detector else None)
    parts = (cohort(seed, count, classes, detector)[0] for seed, count in ((0, 66), (1, 12)))
    model = assemble([finish(fit_and_calibrate(Fit(problem, *split_settings(method, [], schedule | values), *parts)))])
    return model, *cohort(2, 30, classes, detector)


def test_every_method_is_covered():
    assert {method for method, *_ in VARIANTS.values()} == set(method_names())


def test_it_learns_a_planted_signal(trained):
    model, examples, lesions = trained
    labels, outputs = np.array([e.label for e in examples]), [model.predict(e.load()) for e in examples]
    assert auc(labels, np.array([output.probabilities for output in outputs])) > 0.95
    network = model.networks[0]
    with torch.no_grad():  # the aggregator must learn too, not just the tile classifier beside it
        alone = torch.stack([network(network.score(e.load())).bag_logits for e in examples])
    assert auc(labels, alone.softmax(1).numpy()) > 0.9
    if model.card.negative and model.card.method.tile_context:
        assert binary_auc(np.concatenate(lesions), np.concatenate([1 - o.tile_scores[:, 0] for o in outputs])) > 0.97


def test_it_takes_a_one_tile_bag_with_or_without_coordinates(trained):
    model, examples, _ = trained
    bag = examples[0].load()
    for layout in (None, replace(bag.layout, coords=bag.layout.coords[:1])):
        one = Bag(bag.features[:1], layout)
        if layout is None and model.method.needs_coordinates:
            with pytest.raises(FeatureError, match=r"a\.h5: .* needs the tiles' coordinates"):
                model.check(one, Path("a.h5"))
            continue
        assert model.predict(one).probabilities.sum() == pytest.approx(1)
        assert np.isfinite(model.grad_cam(one, 0)).all()


def test_it_gives_the_same_answer_after_saving_and_wherever_the_tissue_lies(trained, tmp_path):
    model, examples, _ = trained
    bag = examples[1].load()
    model.save(tmp_path / "model.mvh")
    moved = replace(bag, layout=replace(bag.layout, coords=bag.layout.coords + 50_000))
    before, after = model.predict(bag), Model.load(tmp_path / "model.mvh").predict(moved)
    np.testing.assert_allclose(after.probabilities, before.probabilities, atol=1e-6)
    np.testing.assert_allclose(after.tile_scores, before.tile_scores, atol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "abmil",
        "max, two findings",
        "clam-sb",
        "dsmil, two findings",
        "dtfd-maxs",
        "mambamil",
        "dgmil",
        "hipt",
    ],
)
def test_a_methods_own_tile_score_points_at_the_lesion(name):
    model, examples, lesions = train_variant(name)
    pairs = zip(examples, lesions, strict=True)
    assert np.mean([binary_auc(lesion, model.predict(e.load()).attention) for e, lesion in pairs if e.label]) > 0.85


def test_grad_cam_weighs_channels_by_their_measured_effect(trained):
    model, examples, _ = trained
    bag, network = examples[1].load(), model.networks[0]
    with torch.no_grad():
        tiles = network.score(bag).tiles
        encoded = network.aggregator.encode(tiles)

        def log_odds(nudge):
            pooled = network.aggregator.pool(replace(encoded, tokens=encoded.tokens + nudge), tiles)
            return network.aggregator.logits(pooled, network.head).double().softmax(0)[1].logit()

        nudges = 0.003 * torch.eye(encoded.tokens.shape[1])
        effects = torch.stack([log_odds(nudge) - log_odds(-nudge) for nudge in nudges]).float()
    expected = (encoded.tokens @ effects).relu()
    np.testing.assert_allclose(model.grad_cam(bag, 1), expected / expected.max().clamp_min(1e-30), atol=0.03)


def test_grad_cam_of_attention_pooling_points_at_the_lesion():
    model, examples, lesions = train_variant("abmil")
    found = [
        binary_auc(lesion, model.grad_cam(e.load(), 1)) for e, lesion in zip(examples, lesions, strict=True) if e.label
    ]
    assert np.mean(found) > 0.8


@pytest.mark.parametrize(("method", "blocks"), [("mvh", 2), ("mvh-snuffy", 3)])
def test_routes_are_given_for_exactly_the_blocks_that_affect_the_verdict(method, blocks):
    network = SlideNetwork(method_class(method)(depth=3), problem_of()).eval()
    output = network(network.score(planted_bag(np.random.default_rng(0), 1)[0]))
    assert [len(route) for route in output.encoded.routes] == [64] * blocks


@pytest.mark.parametrize(
    ("values", "cause"), [({"top_k": 9}, "top_k"), ({"width": 30}, "multiple"), ({"wdth": 8}, "wdth")]
)
def test_impossible_settings_are_refused(values, cause):
    with pytest.raises(SettingsError, match=cause):
        split_settings("mvh", [], values)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format_version": 99}, "Upgrade"), ({"feature_width": 10**9}, "do not fit"), ({"negative": "x"}, "disagree")],
)
def test_a_tampered_model_file_is_refused(tmp_path, change, cause):
    card = Model.load(find_model("phantom")).card.model_dump() | change
    weights = safetensors.torch.load_file(find_model("phantom"))
    safetensors.torch.save_file(weights, tmp_path / "a.mvh", {METADATA_KEY: json.dumps(card)})
    with pytest.raises(MvhError, match=cause):
        Model.load(tmp_path / "a.mvh")


def test_a_pickle_is_not_a_model(tmp_path):
    torch.save({"weights": torch.ones(1)}, tmp_path / "a.mvh")
    with pytest.raises(ModelError, match="not a napari-mvh model"):
        Model.load(tmp_path / "a.mvh")


def test_the_shipped_models_are_small():
    assert {name: path.stat().st_size < 10e6 for name, path in known_models().items()} == {
        "colorectal": True,
        "cytokeratin": True,
        "lymph-node": True,
        "phantom": True,
    }
