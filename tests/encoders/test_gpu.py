"""These skip without a CUDA GPU. They need neither napari nor the network: the encoders have random weights."""

import numpy as np
import pytest
import timm
import torch
from transformers import Dinov2Config, Dinov2Model

import napari_mvh
from napari_mvh.features.feature_files import read_bag
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.models.registry import method_names
from napari_mvh.nn.attention.dense import attend
from tests.encoders.loading import cosines, encoder_for
from tests.helpers import QUICK, planted_bag, write_cohort

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module", params=["resnet", "vit"])
def folder(request, tmp_path_factory):
    torch.manual_seed(0)
    made = tmp_path_factory.mktemp(request.param)
    if request.param == "resnet":
        timm.models._hub.save_for_hf(timm.create_model("resnet18", zero_init_last=False), made, safe_serialization=True)
    else:
        Dinov2Model(Dinov2Config(hidden_size=384, num_hidden_layers=6, num_attention_heads=6)).save_pretrained(made)
    return made


@pytest.fixture(scope="module")
def tiles():
    rng = np.random.default_rng(0)
    return (rng.random((700, 112, 112, 3)) * rng.integers(30, 256, (700, 1, 1, 3))).astype(np.uint8)


@pytest.mark.parametrize(("precision", "least_cosine"), [("fp32", 0.999999), ("fp16", 0.9999)])
def test_the_gpu_agrees_with_the_cpu_and_a_tile_ignores_its_batch(folder, tiles, precision, least_cosine):
    expected = encoder_for(folder, runtime="torch").embed(tiles[:40])
    encoder = encoder_for(folder, device="cuda", precision=precision)
    features = encoder.embed(tiles)
    assert cosines(features[:40], expected).min() > least_cosine
    np.testing.assert_allclose(encoder.embed(tiles[333:336]), features[333:336], atol=1e-6)


def test_batches_in_flight_do_not_mix(folder, tiles):
    encoder, batches = encoder_for(folder, device="cuda"), np.split(tiles, 14)
    one_by_one = [encoder.embed(batch) for batch in batches]
    waits = [encoder.submit(batch) for batch in batches]
    np.testing.assert_array_equal([wait() for wait in waits], one_by_one)


def test_a_gpu_that_really_runs_out_of_memory_backs_off(folder, tiles):
    encoder = encoder_for(folder, device="cuda")
    expected, usual = encoder.embed(tiles), encoder.runner.tiles_per_pass
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 80e6) / total)
    try:
        features = encoder.embed(tiles)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert encoder.runner.tiles_per_pass < usual
    assert cosines(features, expected).min() > 0.9999


def test_a_slide_is_embedded_in_half_precision_by_default(folder, clear_slide, tmp_path):
    recipe = {"encoder": str(folder), "tile_px": 112}
    napari_mvh.embed(clear_slide, tmp_path / "gpu", **recipe)
    napari_mvh.embed(clear_slide, tmp_path / "cpu", device="cpu", runtime="torch", **recipe)
    on_gpu, on_cpu = (read_bag(tmp_path / name / "clear.h5") for name in ("gpu", "cpu"))
    assert on_gpu.recipe.execution.precision == "fp16"
    assert cosines(on_gpu.features, on_cpu.features).min() > 0.9999


def test_the_shipped_model_answers_alike_on_the_gpu_and_the_cpu(nests_slide):
    on_gpu = napari_mvh.analyse(nests_slide[0], device="cuda")
    on_cpu = napari_mvh.analyse(nests_slide[0], device="cpu", runtime="torch")
    assert (on_gpu.execution.precision, on_gpu.scope) == ("fp16", on_cpu.scope)
    assert on_gpu.probabilities == pytest.approx(on_cpu.probabilities, abs=0.01)
    np.testing.assert_allclose(on_gpu.score_map("tumour")[0], on_cpu.score_map("tumour")[0], atol=0.05)


@pytest.mark.parametrize("method", method_names())
def test_a_model_trained_on_the_gpu_answers_alike_on_the_cpu(method, tmp_path):
    features, labels = write_cohort(tmp_path)
    napari_mvh.train(features, labels, tmp_path / "out", method, split="part", device="cuda", **QUICK)
    bag, _ = planted_bag(np.random.default_rng(1), 1, side=50)
    on_gpu, on_cpu = (Model.load(find_model(tmp_path / "out"), device) for device in ("cuda", "cpu"))
    assert {weight.dtype for network in on_gpu.networks for weight in network.parameters()} == {torch.float32}
    expected = on_cpu.predict(bag)
    with torch.autocast("cuda", torch.float16):  # as a caller's own code may have set
        found = on_gpu.predict(bag)
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-4)
    np.testing.assert_allclose(found.tile_scores, expected.tile_scores, atol=1e-4)
    np.testing.assert_allclose(on_gpu.grad_cam(bag, 1), on_cpu.grad_cam(bag, 1), atol=1e-2)


def test_dense_attention_over_a_large_bag_is_exact_in_little_memory():
    queries, keys, values = torch.randn(3, 4, 60_000, 32, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    read = attend(queries, keys, values)
    assert torch.cuda.max_memory_allocated() - before < 1e9
    expected = (queries[:, -5:] @ keys.mT / 32**0.5).softmax(-1) @ values
    torch.testing.assert_close(read[:, -5:], expected, atol=1e-4, rtol=0)
