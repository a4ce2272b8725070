"""Each fast layer against a slow, plain statement of the same thing."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.nn import functional

from napari_mvh.nn import chunks
from napari_mvh.nn.attention.dilated import Branch, DilatedAttention, gigapath_branches
from napari_mvh.nn.attention.nystrom import NystromAttention, nystrom, pseudo_inverse
from napari_mvh.nn.clusters import GaussianClusters, k_means
from napari_mvh.nn.s4d import S4d
from napari_mvh.nn.selective_scan import SelectiveScan, recurrence


@pytest.fixture(autouse=True)
def _seeded_and_in_small_chunks(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(chunks, "CHUNK_NUMBERS", 200)


def exact(queries, keys, values):
    return (queries @ keys.mT / keys.shape[2] ** 0.5).softmax(2) @ values


def assert_same_with_gradients(found, expected, inputs):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(found)
    ours, theirs = (torch.autograd.grad(result, inputs, direction) for result in (found, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("count", [1, 2, 17, 41])
def test_dilated_attention_equals_masked_dense_attention_mixed_by_mass(count):
    offsets = {Branch(8, 1): [0, 0, 0, 0], Branch(13, 2): [0, 0, 1, 1], Branch(40, 8): [0, 1, 2, 3]}
    layer, tokens = DilatedAttention(16, 4, list(offsets)), torch.randn(count, 16, requires_grad=True)
    queries, keys, values = layer.project(tokens)
    places, reads, masses = torch.arange(count), [], []
    for (segment, dilation), starts in offsets.items():
        taken = places % segment % dilation == torch.tensor(starts)[:, None]
        mask = taken[:, :, None] & taken[:, None] & (places[:, None] // segment == places // segment)
        logits = (queries @ keys.mT / 2).masked_fill(~mask, -1e9)
        reads.append(logits.softmax(2) @ values)
        masses.append(logits.logsumexp(2, keepdim=True).detach())
    expected = layer.merge((torch.stack(masses).softmax(0) * torch.stack(reads)).sum(0))
    torch.testing.assert_close(layer.first_token(tokens), expected[:1])
    assert_same_with_gradients(layer(tokens), expected, [tokens])


def test_the_branches_are_gigapaths():
    assert gigapath_branches(1024) == [(1024, 1), (5792, 2), (32768, 4), (185363, 8), (1048576, 16)]


def test_the_pseudo_inverse_converges():
    matrices = (3 * torch.randn(2, 5, 5)).softmax(2)
    torch.testing.assert_close(pseudo_inverse(matrices, 30), torch.linalg.inv(matrices), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("run", [1, 5])
def test_nystrom_attention_is_exact_with_a_landmark_for_each_distinct_token(run):
    queries, keys = (torch.randn(2, 6, 8).repeat_interleave(run, dim=1) for _ in range(2))
    values = torch.randn(2, 6 * run, 8)
    found = nystrom(queries, keys, values, landmarks=6, steps=30)
    torch.testing.assert_close(found, exact(queries, keys, values), atol=1e-3, rtol=0)


@pytest.mark.parametrize("count", [1, 33, 70])
def test_the_nystrom_layer_adds_a_convolution_of_the_values(count):
    layer, tokens = NystromAttention(8, 2, landmarks=100), torch.randn(count, 8)
    queries, keys, values = layer.project(tokens)
    bypass = functional.conv2d(values, layer.taps[:, None, :, None], padding=(16, 0), groups=2)
    torch.testing.assert_close(layer(tokens), layer.merge(exact(queries, keys, values) + bypass))
    layer.landmarks = 4
    torch.testing.assert_close(layer(tokens, rows=1), layer(tokens)[:1])


@pytest.mark.parametrize("count", [1, 2, 37])
def test_s4d_equals_its_recurrence(count):
    layer, tokens = S4d(6, 3), torch.randn(count, 6, requires_grad=True)
    poles = torch.complex(-layer.log_damping.exp(), layer.frequency).view(6, 3)
    decay, state, outputs = (poles * layer.log_step.exp()[:, None]).exp(), 0, []
    for token in tokens:
        state = decay * state + (decay - 1) / poles * token[:, None]
        outputs.append(2 * (torch.view_as_complex(layer.read) * state).sum(1).real + layer.skip * token)
    assert_same_with_gradients(layer(tokens), torch.stack(outputs), [tokens, *layer.parameters()])


@pytest.mark.parametrize("count", [1, 2, 3, 8, 13])
def test_the_recurrences_gradient_is_right(count):
    decays, inputs = (torch.rand(count, 2, dtype=torch.float64, requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(recurrence, (decays, inputs))


@pytest.mark.parametrize("count", [1, 2, 37])
def test_the_selective_scan_equals_a_loop(count):
    layer, tokens = SelectiveScan(6, 3, 2), torch.randn(count, 6, requires_grad=True)
    convolved = functional.conv1d(tokens.T, layer.taps.T[:, None], layer.tap_bias, padding=3, groups=6)
    poles, state, outputs = -layer.log_damping.exp().view(3, 6), 0, []
    for signal in functional.silu(convolved.T[:count]):
        step, write, read = layer.select(signal).split([2, 3, 3])
        step = functional.softplus(layer.step(step))
        state = (step * poles).exp() * state + torch.outer(write, step * signal)
        outputs.append(read @ state + layer.skip * signal)
    assert_same_with_gradients(layer(tokens), torch.stack(outputs), [tokens, *layer.parameters()])


def two_clouds():
    return torch.randn(4000, 2) * torch.tensor([1.0, 3.0]), torch.randn(4000, 2) + 20


def test_k_means_finds_two_clouds_and_makes_no_empty_cluster():
    clouds = two_clouds()
    centres, members = k_means(torch.cat(clouds), 2)
    torch.testing.assert_close(
        centres[members[[0, -1]]], torch.stack([cloud.mean(0) for cloud in clouds]), atol=1e-3, rtol=0
    )
    assert k_means(torch.ones(5, 2), 3)[0].tolist() == [[1, 1]]


def test_gaussian_clusters_give_the_nearest_mahalanobis_distance():
    clouds, points, clusters = two_clouds(), 10 * torch.randn(20, 2) + 10, GaussianClusters(2, 2)
    clusters.fit(torch.cat(clouds))
    spread = torch.cat(clouds).var(0).mean().item()
    distances = []
    for cloud in (cloud.numpy() for cloud in clouds):
        shrunk = (4000 * np.cov(cloud.T) + 10 * spread * np.eye(2)) / 4010
        distances.append(cdist(points, [cloud.mean(0)], "mahalanobis", VI=np.linalg.inv(shrunk))[:, 0] ** 2)
    np.testing.assert_allclose(clusters(points), np.min(distances, axis=0), rtol=2e-3)
