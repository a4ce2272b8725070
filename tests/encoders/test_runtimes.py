import os
import sys
import time

import numpy as np
import psutil
import pytest
import torch

import napari_mvh
from napari_mvh.encoders import encoder as encoder_module
from napari_mvh.encoders.runtimes.execution import ExecutionSettings, plan_execution
from napari_mvh.encoders.runtimes.exports import Export
from napari_mvh.encoders.runtimes.onnx_runner import OnnxRunner
from napari_mvh.encoders.runtimes.torch_runner import TorchRunner
from napari_mvh.encoders.weights.obtaining import obtain
from napari_mvh.errors import EncoderError, SettingsError
from napari_mvh.models.card import read_card
from napari_mvh.models.catalogue import find_model
from napari_mvh.progress import finish
from napari_mvh.slides.phantom import draw_phantom
from tests.encoders.loading import cosines, encoder_of
from tests.workflows.faults import wait_for

CPU = torch.device("cpu")


def identity_and_tiles(model):
    identity = read_card(find_model(model)).identity
    side = identity.tile_px
    pixels = draw_phantom(9, 7 * side, side, 1, fill=True).pixels
    return identity, pixels.reshape(side, 7, side, 3).transpose(1, 0, 2, 3).copy()


def loading(identity, precision="fp32"):
    execution = plan_execution(ExecutionSettings(precision=precision), "cpu")
    return encoder_module.load_encoder(finish(obtain(identity.encoder)), identity, CPU, execution)


@pytest.fixture
def unloaded():
    encoder_module._last_loaded.clear()
    yield
    encoder_module._last_loaded.clear()


@pytest.mark.parametrize(
    ("model", "precision", "least_cosine"),
    [
        ("phantom", "fp32", 0.99999),
        ("phantom", "int8", 0.97),
        ("colorectal", "fp32", 0.99999),
        ("colorectal", "int8", 0.97),
        ("lymph-node", "fp32", 0.99999),
        ("lymph-node", "int8", 0.95),
    ],
)
def test_onnx_agrees_with_torch_and_a_tile_ignores_its_batch(model, precision, least_cosine):
    identity, tiles = identity_and_tiles(model)
    expected = encoder_of(identity, runtime="torch").embed(tiles)
    encoder = encoder_of(identity, precision=precision)
    assert (encoder.execution.runtime, encoder.execution.precision, encoder.notice) == ("onnx", precision, "")
    features = encoder.embed(tiles)
    assert cosines(features, expected).min() > least_cosine
    among_extremes = np.stack([np.zeros_like(tiles[0]), tiles[5], np.full_like(tiles[0], 255)])
    np.testing.assert_allclose(encoder.embed(among_extremes)[1], features[5], atol=1e-5)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_int8_gives_the_same_verdict_and_is_recorded(corner_slide):
    exact, quick = (napari_mvh.analyse(corner_slide[0], "phantom", precision=p) for p in ("fp32", "int8"))
    assert (quick.execution.precision, quick.prediction, quick.warnings) == ("int8", exact.prediction, [])
    assert 0 < np.abs(quick.scores("tumour") - exact.scores("tumour")).mean() < 0.01


def test_an_export_is_made_once_and_again_only_if_damaged(unloaded, monkeypatch):
    identity, tiles = identity_and_tiles("phantom")
    features = encoder_of(identity).embed(tiles)
    graph = Export(finish(obtain(identity.encoder)), identity, "fp32", 1).graph
    made = graph.stat().st_mtime_ns
    encoder_module._last_loaded.clear()
    encoder_of(identity)
    assert graph.stat().st_mtime_ns == made
    encoder_module._last_loaded.clear()
    graph.write_bytes(graph.read_bytes()[:500])
    encoder = encoder_of(identity)
    assert encoder.execution.runtime == "onnx"
    np.testing.assert_array_equal(encoder.embed(tiles), features)


def test_cancelling_an_export_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path))
    identity, _ = identity_and_tiles("phantom")
    task = loading(identity, "int8")
    assert any("only once" in progress.stage for progress in task)
    task.close()
    assert list((tmp_path / "encoders").iterdir()) == []


@pytest.mark.parametrize("model", ["phantom", "lymph-node", "colorectal"])
def test_a_shipped_model_needs_no_export(model, unloaded, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path))
    monkeypatch.setattr(Export, "start", None)
    assert isinstance(finish(loading(identity_and_tiles(model)[0])).runner, OnnxRunner)


def test_another_encoder_starts_at_once_and_switches_to_equal_answers(unloaded, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path))
    identity, tiles = identity_and_tiles("phantom")
    identity = identity.model_copy(update={"layer": 1})
    export = Export(finish(obtain(identity.encoder)), identity, "fp32", 1)
    encoder = finish(loading(identity))
    at_once = encoder.embed(tiles)
    assert export.at_hand() is None
    wait_for(lambda: (encoder.embed(tiles.repeat(6, axis=0)), time.sleep(0.2)) and export.graph.exists())
    np.testing.assert_array_equal(encoder.embed(tiles), export.at_hand().submit(tiles)())
    np.testing.assert_allclose(encoder.embed(tiles), at_once, atol=1e-5)
    assert (encoder.notice, list(export.graph.parents[1].iterdir())) == ("", [export.graph.parent])


def test_an_export_that_fails_meanwhile_leaves_the_work_to_torch(unloaded, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path))
    identity, tiles = identity_and_tiles("phantom")
    others = psutil.Process().children()
    encoder = finish(loading(identity.model_copy(update={"layer": 1})))
    encoder.embed(tiles.repeat(40, axis=0))
    assert psutil.Process().children() == others
    before = encoder.embed(tiles)
    (exporting,) = set(psutil.Process().children()) - set(others)
    exporting.kill()
    finish(encoder_module.finish_export())
    np.testing.assert_array_equal(encoder.embed(tiles), before)
    assert "ran in PyTorch" in encoder.notice
    assert list((tmp_path / "encoders").iterdir()) == []


def test_without_onnx_runtime_torch_takes_over_with_a_notice(clear_slide, unloaded, tmp_path, monkeypatch):
    usual = napari_mvh.analyse(clear_slide, "phantom")
    encoder_module._last_loaded.clear()
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    fallen_back = napari_mvh.analyse(clear_slide, "phantom", precision="int8")
    assert (usual.execution.runtime, usual.warnings) == ("onnx", [])
    assert (fallen_back.execution.runtime, fallen_back.execution.precision) == ("torch", "fp32")
    assert "ran in PyTorch" in fallen_back.warnings[0]
    assert fallen_back.probabilities == pytest.approx(usual.probabilities, abs=1e-4)


@pytest.mark.parametrize(
    ("device", "options", "expected"),
    [
        ("cpu", {}, ("fp32", "onnx")),
        ("cuda", {}, ("fp16", "torch")),
        ("mps", {"precision": "fp32"}, ("fp32", "torch")),
        ("cpu", {"precision": "fp16"}, "needs a GPU"),
        ("cuda", {"precision": "int8"}, "CPU only"),
        ("cpu", {"precision": "int8", "runtime": "torch"}, "needs the runtime onnx"),
    ],
)
def test_each_device_gets_its_fast_path_and_impossible_choices_are_refused(device, options, expected):
    if isinstance(expected, str):
        with pytest.raises(SettingsError, match=expected):
            plan_execution(ExecutionSettings(**options), device)
    else:
        planned = plan_execution(ExecutionSettings(**options), device)
        assert (planned.precision, planned.runtime) == expected


class SumOfPixels(torch.nn.Module):
    """Fails as a device would that has room for only `room` tiles."""

    def __init__(self, room):
        super().__init__()
        self.room = room

    def forward(self, tiles):
        if len(tiles) > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return tiles.flatten(1).float() @ torch.ones(tiles[0].numel(), 1)


def test_the_batch_backs_off_when_memory_runs_out():
    tiles = np.random.default_rng(0).integers(0, 256, (21, 4, 4, 3), np.uint8)
    runner = TorchRunner(SumOfPixels(room=5), CPU, 32, half=False)
    assert runner.submit(tiles)()[:, 0].tolist() == tiles.sum((1, 2, 3)).tolist()
    assert runner.tiles_per_pass == 4
    with pytest.raises(EncoderError, match="too little free memory"):
        TorchRunner(SumOfPixels(room=0), CPU, 32, half=False).submit(tiles)


def test_a_tile_that_overflows_half_precision_is_redone_in_full():
    tiles = np.stack([np.full((16, 16, 3), value, np.uint8) for value in (1, 255)])
    assert TorchRunner(SumOfPixels(room=2), CPU, 2, half=True).submit(tiles)().tolist() == [[768], [768 * 255]]
