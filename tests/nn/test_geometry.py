import math

import pytest
import torch

from napari_mvh.nn import GeometricFusion, PoincareBall, ProjectionClassifier, sincos_positions


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def points(count=20):
    return 0.15 * torch.randn(count, 6, dtype=torch.float64)


@pytest.mark.parametrize("c", [0.01, 0.1, 1.0])
def test_distance_matches_the_closed_form(c):
    x, y = points(), points()
    gap = 2 * c * (x - y).square().sum(1) / ((1 - c * x.square().sum(1)) * (1 - c * y.square().sum(1)))
    torch.testing.assert_close(PoincareBall(c).distance(x, y), torch.acosh(1 + gap) / math.sqrt(c))
    assert PoincareBall(c).distance(x, x).max() < 1e-9
    torch.testing.assert_close(PoincareBall(c).log0(PoincareBall(c).exp0(x)), x)


def test_distance_tends_to_twice_the_euclidean():
    x, y = points(), points()
    torch.testing.assert_close(PoincareBall(1e-9).distance(x, y), 2 * (x - y).norm(dim=1))


@pytest.mark.parametrize("kind", ["add", "concatenate"])
@pytest.mark.parametrize("literal", [True, False])
def test_only_the_literal_fusion_is_a_linear_layer(kind, literal):
    fusion = GeometricFusion(6, 4, kind, literal=literal).double()
    inputs = 2 * torch.randn(200, 6, dtype=torch.float64)
    with torch.no_grad():
        design, outputs = torch.cat([inputs, torch.ones(200, 1)], 1), fusion(inputs)
    residual = (design @ torch.linalg.lstsq(design, outputs).solution - outputs).abs().max()
    assert (residual < 1e-9) if literal else (residual > 1e-2)


@pytest.mark.parametrize(("bias", "matters"), [(0.0, False), (0.5, True)])
def test_curvature_matters_only_with_the_mobius_bias(bias, matters):
    flat, curved = GeometricFusion(6, 4, curvature=0.01).double(), GeometricFusion(6, 4, curvature=0.5).double()
    flat.mobius_bias.data.fill_(bias)
    curved.load_state_dict(flat.state_dict())
    inputs = torch.randn(20, 6, dtype=torch.float64)
    assert ((flat(inputs) - curved(inputs)).abs().max() > 1e-6) == matters


@pytest.mark.parametrize("size", [0.0, 1e-20, 1.0, 1e12])
@pytest.mark.parametrize("literal", [True, False])
def test_gradients_are_finite_at_zero_and_for_huge_inputs(size, literal):
    heads = [GeometricFusion(6, 4, kind, literal=literal) for kind in ("add", "concatenate")]
    for head in [*heads, ProjectionClassifier(6, 4, 3, literal=literal)]:
        inputs = (size * torch.randn(5, 6)).requires_grad_()
        head(inputs).sum().backward()
        assert all(tensor.grad.isfinite().all() for tensor in (inputs, *head.parameters()))


def test_a_prototype_is_its_own_class_and_evaluation_changes_nothing():
    head = ProjectionClassifier(6, 4, 3).eval()
    scale = head.euclidean_scale.clone()
    logits = head(head.prototypes.detach())
    assert logits.argmax(1).tolist() == [0, 1, 2]
    assert logits.diagonal().abs().max() < 1e-4
    assert head.euclidean_scale == scale


def test_the_hyperbolic_branch_starts_inside_the_clip():
    norms = GeometricFusion(256, 128).hyperbolic(torch.randn(100, 256)).norm(dim=1)
    assert 0.8 < norms.mean() < 1.2


def test_positions_follow_gigapaths_layout():
    column, row, slow = 3, 2000, 0.01
    expected = [f(at * rate) for at in (row, column) for f in (math.sin, math.cos) for rate in (1, slow)]
    assert sincos_positions(torch.tensor([[column, row]]), 8)[0].tolist() == pytest.approx(expected, abs=1e-4)
