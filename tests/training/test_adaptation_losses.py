"""DINO's and SimCLR's losses and heads, against their papers' formulas written out."""

import math

import numpy as np
import pytest
import torch
from scipy.special import erf, softmax

from napari_mvh.training.adaptation.dino import DinoHead, dino_loss
from napari_mvh.training.adaptation.simclr import nt_xent_loss, simclr_head


def random_array(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def cosine(first, second):
    return first @ second / math.sqrt((first @ first) * (second @ second))


@pytest.mark.parametrize("student_views", [2, 5])
def test_dinos_loss_is_the_mean_cross_entropy_between_different_views(student_views):
    teacher = random_array(2, 3, 7) / 10
    student = random_array(student_views, 3, 7)[..., ::-1].copy()
    terms = [
        -softmax(teacher[seen, tile] / 0.04) @ np.log(softmax(student[other, tile] / 0.1))
        for tile in range(3)
        for seen in range(2)
        for other in set(range(student_views)) - {seen}
    ]
    loss = dino_loss(list(torch.from_numpy(teacher)), list(torch.from_numpy(student)), 0.04, 0.1)
    assert loss.item() == pytest.approx(np.mean(terms))


def test_no_gradient_reaches_dinos_teacher():
    teacher = torch.tensor(random_array(2, 3, 7), requires_grad=True)
    student = torch.tensor(random_array(4, 3, 7), requires_grad=True)
    dino_loss(list(teacher), list(student), 0.04, 0.1).backward()
    assert teacher.grad is None
    assert student.grad.abs().sum((1, 2)).all()


@pytest.mark.parametrize("tiles", [1, 2, 5])
def test_nt_xent_sets_each_views_twin_against_all_other_views(tiles):
    views = random_array(2 * tiles, 6)

    def term(view, twin):
        likeness = [math.exp(cosine(views[view], other) / 0.5) for other in views]
        return -math.log(likeness[twin] / (sum(likeness) - likeness[view]))

    expected = sum(term(tile, tile + tiles) + term(tile + tiles, tile) for tile in range(tiles)) / (2 * tiles)
    first, second = torch.from_numpy(views).chunk(2)
    assert nt_xent_loss(first, second, 0.5).item() == pytest.approx(expected, abs=1e-9)


def test_dinos_head_gives_the_cosine_to_each_prototype():
    head = DinoHead(5, hidden_width=8, bottleneck=4, prototypes=6).double().requires_grad_(False)
    for parameter in head.parameters():
        parameter.copy_(torch.from_numpy(random_array(*parameter.shape)))
    first, first_bias, second, second_bias, third, third_bias, prototypes = map(np.asarray, head.parameters())
    features = random_array(3, 5)

    def gelu(values):
        return values * (1 + erf(values / math.sqrt(2))) / 2

    projected = gelu(gelu(features @ first.T + first_bias) @ second.T + second_bias) @ third.T + third_bias
    expected = [[cosine(tile, prototype) for prototype in prototypes] for tile in projected]
    np.testing.assert_allclose(head(torch.from_numpy(features)), expected)


def test_simclrs_head_standardises_both_its_layers_over_the_batch():
    head = simclr_head(5, hidden_width=8, output_width=4).double().requires_grad_(False)
    first, second = (parameter.numpy() for parameter in head.parameters() if parameter.ndim == 2)
    features = random_array(9, 5)

    def standardised(values):
        return (values - values.mean(0)) / np.sqrt(values.var(0) + 1e-5)

    expected = standardised(np.maximum(standardised(features @ first.T), 0) @ second.T)
    np.testing.assert_allclose(head(torch.from_numpy(features)), expected, atol=1e-9)
