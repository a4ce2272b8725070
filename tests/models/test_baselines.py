"""What sets each baseline apart, and what all methods must do even before training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from napari_mvh.errors import CancelledError, CohortError, FeatureError
from napari_mvh.features.bag import Bag
from napari_mvh.models.examples import Example
from napari_mvh.models.explanations.grad_cam import grad_cam
from napari_mvh.models.methods.kat import KernelAttention
from napari_mvh.models.methods.transmil import PyramidPositions
from napari_mvh.models.network import SlideNetwork
from napari_mvh.models.registry import method_class, method_names
from napari_mvh.nn import chunks
from napari_mvh.progress import Control, finish, in_one_step
from napari_mvh.training.fitting import Fit
from napari_mvh.training.settings import split_settings
from tests.helpers import planted_bag, problem_of

BAG = planted_bag(np.random.default_rng(0), 1, side=13)[0]


def untrained(method, classes=2, negative=0, **values):
    torch.manual_seed(0)
    return SlideNetwork(method_class(method)(**values), problem_of(classes, negative)).eval()


def run(network, bag=BAG):
    return network(network.score(bag))


def use_small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_TILES", 50)
    monkeypatch.setattr(chunks, "CHUNK_NUMBERS", 1000)


@pytest.mark.parametrize("method", method_names())
@pytest.mark.parametrize("fusion", ["add", "projection"])
def test_the_hyperbolic_head_fits_and_its_curvature_matters(method, fusion):
    flat, curved = (untrained(method, fusion=fusion, curvature=curvature) for curvature in (0.1, 2))
    logits = []
    for network in (flat, curved):
        for name, weights in network.head.named_parameters():
            if "mobius" in name:
                weights.detach().fill_(0.05)
        if method == "dgmil":  # its distances are all 0 until it is fitted
            network.aggregator.score_mean.fill_(1)
        logits.append(run(network, BAG.take(np.arange(20))).bag_logits)
    assert logits[0].shape == (2,)
    assert not torch.equal(*logits)


@pytest.mark.parametrize("method", method_names())
@pytest.mark.parametrize("tiles", [1, 3])
def test_a_tiny_bag_gives_finite_gradients(method, tiles):
    network = untrained(method).train()
    logits, _, pooled = network.aggregate(network.score(BAG.take(np.arange(tiles))).tiles)
    sum(pooled.label_losses(1).values(), logits[1]).backward()
    gradients = [weights.grad for weights in network.parameters() if weights.grad is not None]
    assert gradients
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("method", method_names())
def test_chunks_do_not_change_the_answer_and_the_own_score_is_as_declared(method, monkeypatch):
    network = untrained(method)
    with torch.no_grad():
        whole, whole_cam = run(network), grad_cam(network, BAG, 1)
        use_small_chunks(monkeypatch)
        torch.testing.assert_close(run(network).bag_logits, whole.bag_logits, atol=1e-4, rtol=0)
        torch.testing.assert_close(grad_cam(network, BAG, 1), whole_cam, atol=1e-3, rtol=0)
    assert (whole.attention is None) == (method_class(method).own_tile_score is None)
    if whole.attention is not None:
        assert whole.attention.shape == (len(BAG),)
        assert 0 <= whole.attention.min() <= whole.attention.max() <= 1


@pytest.mark.parametrize("method", method_names())
def test_a_pass_over_a_large_bag_can_be_cancelled(method, monkeypatch):
    network, control = untrained(method), Control()
    scored = network.score(BAG)
    use_small_chunks(monkeypatch)

    def cancelled_pass():
        control.cancel()
        network(scored)
        pytest.fail("The pass ran to its end.")

    with pytest.raises(CancelledError):
        finish(control.steer(in_one_step("Scoring", cancelled_pass)()))


@pytest.mark.parametrize(
    ("method", "classes", "negative", "error", "cause"),
    [
        ("kat", "ab", 0, FeatureError, "bare: .*'kat' needs the tiles' coordinates"),
        ("gigapath", "ab", None, FeatureError, "bare: .*'gigapath' needs the tiles' coordinates"),
        ("dgmil", "ab", None, CohortError, "needs a negative class"),
        ("dgmil", "abc", 0, CohortError, "two classes, not 3"),
    ],
)
def test_what_is_missing_is_said_before_training(method, classes, negative, error, cause):
    loaded = []
    placed = Example("placed", "1", 0, lambda: loaded.append("placed") or BAG)
    bare = Example("bare", "2", 1, lambda: loaded.append("bare") or Bag(BAG.features))
    fit = Fit(problem_of(len(classes), negative), *split_settings(method, [], {}), [placed], [bare])
    with pytest.raises(error, match=cause):
        finish(fit.run())
    assert loaded == (["placed", "bare"] if error is FeatureError else [])  # training would load them again and again


def test_a_methods_summary_names_its_needs():
    for kind in map(method_class, method_names()):
        assert ("Needs coordinates" in kind.__doc__) == kind.needs_coordinates
        assert ("Needs a negative class" in kind.__doc__) == kind.needs_negative


@pytest.mark.parametrize(
    ("method", "experts", "fusion"),
    [("mvh", True, "add"), ("slide-mowe", True, "none"), ("slide-ghs", False, "add"), ("slide-vit", False, "none")],
)
def test_the_ablations_leave_out_what_they_should(method, experts, fusion):
    network = untrained(method)
    encoded = run(network).encoded
    assert [bool(part) for part in (encoded.routes, encoded.losses, network.settings.expert_count)] == [experts] * 3
    assert network.settings.fusion == fusion


@pytest.mark.parametrize("method", ["longnet", "gigapath", "kat", "hipt", "transmil"])
def test_only_some_methods_see_where_tiles_lie(method):
    spread = replace(BAG, layout=replace(BAG.layout, coords=BAG.layout.coords * 3))
    network = untrained(method)
    same = torch.equal(run(network).bag_logits, run(network, spread).bag_logits)
    assert same == (method in ("longnet", "transmil"))


def test_max_pooling_is_as_sure_as_its_best_tile():
    output = run(untrained("max"))
    torch.testing.assert_close(output.bag_logits.softmax(0)[1], output.attention.max())


@pytest.mark.parametrize("negative", [0, None])
def test_clams_clustering_loss(negative):
    network = untrained("clam-mb", negative=negative)
    clam = network.aggregator
    _, encoded, pooled = network.aggregate(network.score(BAG).tiles)
    ranked = [encoded.tokens[attention.argsort()] for attention in clam.scorer(encoded.tokens).T]
    own, other = clam.clusterers[1](ranked[1]).log_softmax(1), clam.clusterers[0](ranked[0]).log_softmax(1)
    expected = -(own[-8:, 1].sum() + own[:8, 0].sum()) / 16
    if negative is None:
        expected = (expected - other[-8:, 0].mean()) / 2
    torch.testing.assert_close(pooled.label_losses(1)["clustering"], 0.3 / 0.7 * expected)


@pytest.mark.parametrize("method", ["dtfd-maxs", "dtfd-maxmins", "dtfd-afs"])
def test_dtfd_equals_a_loop_over_its_pseudo_bags(method):
    network = untrained(method)
    dtfd, handed = network.aggregator, []
    _, encoded, pooled = network.aggregate(network.score(BAG).tiles)
    for group in range(4):
        tokens = encoded.tokens[encoded.grouping == group]
        weighted = dtfd.first_scorer(tokens).softmax(0)[:, None] * tokens
        chances = (weighted @ dtfd.first_head.weight.T).softmax(1)[:, 1]
        top, bottom = tokens[chances.argmax()], tokens[chances.argmin()]
        handed += {"dtfd-maxs": [top], "dtfd-maxmins": [top, bottom], "dtfd-afs": [weighted.sum(0)]}[method]
    handed = torch.stack(handed)
    torch.testing.assert_close(pooled.vector, dtfd.second_scorer(handed).softmax(0) @ handed)


def test_dtfds_second_tier_does_not_train_the_first():
    network = untrained("dtfd-afs").train()
    run(network).bag_logits[0].backward()
    trained = {
        name.split(".")[0] for name, weights in network.aggregator.named_parameters() if weights.grad is not None
    }
    assert trained == {"second_scorer"}


def test_transmils_one_convolution_equals_the_papers_three():
    positions, tokens = PyramidPositions(4), torch.randn(25, 4)
    square = tokens.T.reshape(4, 5, 5)
    parts = [
        functional.conv2d(square, layer.weight, layer.bias, padding="same", groups=4) for layer in positions.children()
    ]
    torch.testing.assert_close(positions(tokens), sum(parts, square).reshape(4, 25).T)


def test_kats_weights_fall_with_distance_after_the_softmax():
    attention, sources = KernelAttention(4, 1, 4, variance=9), torch.randn(3, 4)
    reader, places = torch.randn(1, 4), torch.tensor([[0, 0], [3, 0], [300, 400]])
    shares = (attention.query(reader) @ attention.key(sources).T / 2).softmax(1)
    expected = attention.output(shares * torch.tensor([1, np.exp(-0.5), 0]).float() @ attention.value(sources))
    torch.testing.assert_close(attention(reader, torch.zeros(1, 2), sources, places), expected)


def test_hipt_scores_square_regions():
    scores = run(untrained("hipt", region_side=7)).attention.view(13, 13)
    assert len(scores.unique()) == 4
    assert [len(part.unique()) for part in (scores[:7, :7], scores[7:, :7], scores[7:, 7:])] == [1, 1, 1]
