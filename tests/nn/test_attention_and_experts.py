import pytest
import torch

from napari_mvh.errors import CancelledError
from napari_mvh.nn import DenseAttention, MixtureOfExperts, SparseAttention, chunks
from napari_mvh.nn.attention import dense as dense_attention
from napari_mvh.nn.attention.sparse import top_tiles, with_random_tiles
from napari_mvh.nn.neighbours import find_neighbours
from napari_mvh.progress import Control, Progress, finish


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(chunks, "CHUNK_TILES", 7)
    monkeypatch.setattr(dense_attention, "_PAIRS_PER_CHUNK", 200)


def torchs_attention(layer, tokens, allowed=None):
    reference = torch.nn.MultiheadAttention(8, 2, dtype=torch.float64)
    reference.in_proj_weight.data = torch.cat([part.weight for part in (layer.query, layer.key, layer.value)])
    reference.in_proj_bias.data = torch.cat([part.bias for part in (layer.query, layer.key, layer.value)])
    reference.out_proj = layer.output
    return reference(tokens, tokens, tokens, attn_mask=None if allowed is None else ~allowed)[0]


@pytest.mark.parametrize("global_tiles", [[3], [29, 0, 8, 14], list(range(30))])
def test_sparse_attention_equals_masked_dense_attention(global_tiles):
    layer = SparseAttention(8, 2).double()
    tokens = torch.randn(30, 8, dtype=torch.float64, requires_grad=True)
    allowed = torch.eye(30, dtype=torch.bool)
    allowed[global_tiles] = allowed[:, global_tiles] = True
    ours = layer(tokens, torch.tensor(global_tiles))
    dense = tokens + torchs_attention(layer, layer.norm(tokens), allowed)
    torch.testing.assert_close(ours, dense)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), tokens) for each in (ours, dense)))


def test_the_released_form_sums_assigned_values_into_global_tiles_only():
    layer, tokens, chosen = SparseAttention(8, 1, "released"), torch.randn(30, 8), [4, 20]
    normal = layer.norm(tokens)
    assignments = (layer.query(normal) @ layer.key(tokens[chosen]).T / 8**0.5).softmax(1)
    expected = tokens.clone()
    expected[chosen] += layer.output(assignments.T @ layer.value(normal))
    torch.testing.assert_close(layer(tokens, torch.tensor(chosen)), expected)


def test_chunked_dense_attention_equals_the_whole():
    layer, tokens = DenseAttention(8, 2).double(), torch.randn(30, 8, dtype=torch.float64)
    torch.testing.assert_close(layer(tokens), torchs_attention(layer, tokens))


def test_a_forward_pass_stops_when_cancelled():
    control = Control()

    def task():
        yield Progress("Scoring")
        control.cancel()
        DenseAttention(8, 2)(torch.randn(30, 8))

    with pytest.raises(CancelledError):
        finish(control.steer(task()))


def test_global_tiles_take_each_class_in_turn_then_distinct_random_ones():
    scores = torch.tensor([[9.0, 0], [8, 0.1], [7, 0.2], [0, 0.9], [1, 0.8]])
    assert top_tiles(scores, 4).tolist() == [0, 3, 1, 4]
    assert len(top_tiles(scores, 99)) == 5
    drawn = with_random_tiles(torch.tensor([0, 3]), 10, 7, None).tolist()
    assert drawn[:2] == [0, 3]
    assert len(set(drawn)) == 9


@pytest.mark.parametrize("top_k", [1, 2, 5])
@pytest.mark.parametrize("training", [True, False])
def test_routed_experts_equal_the_dense_sum_and_run_only_their_tiles(top_k, training):
    layer, tokens = MixtureOfExperts(8, 16, 5, top_k), torch.randn(40, 8)
    logits = layer.router(tokens)
    gates = logits.masked_fill(logits < logits.sort(1).values[:, [-top_k]], -torch.inf).softmax(1)
    dense = sum(gates[:, [index]] * expert(tokens) for index, expert in enumerate(layer.experts))
    rows = []
    for expert in layer.experts:
        expert.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    with torch.set_grad_enabled(training):
        routed = layer(tokens)
    torch.testing.assert_close(routed.output, dense)
    assert torch.equal(routed.choices[:, 0], logits.argmax(1))
    assert sum(rows) == 40 * top_k


def test_balance_loss_is_one_when_even_and_grows_with_collapse():
    layer = MixtureOfExperts(4, 4, 4, 1)
    layer.router.weight.data = 30 * torch.eye(4)
    assert layer(torch.eye(4)).balance_loss.item() == pytest.approx(1)
    assert layer(torch.eye(4)[[0, 0, 0]]).balance_loss.item() == pytest.approx(4)


def test_neighbours_are_the_touching_tiles():
    cells = torch.tensor([[0, 0], [2, 0], [0, 1], [1, 1], [2, 3]])
    assert [sorted(set(row) - {-1}) for row in find_neighbours(cells).tolist()] == [[2, 3], [3], [0, 3], [0, 1, 2], []]
