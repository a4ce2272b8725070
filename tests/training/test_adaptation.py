import zipfile

import numpy as np
import pytest
import torch
from PIL import Image

from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.encoders.weights.obtaining import identify
from napari_mvh.errors import CancelledError, CollapseError
from napari_mvh.progress import Control, finish
from napari_mvh.slides.phantom import draw_phantom
from napari_mvh.training.adaptation.collapse import CollapseWatch
from napari_mvh.training.adaptation.dino import DinoHead
from napari_mvh.training.adaptation.fitting import Schedule, fit
from napari_mvh.training.adaptation.objective import Objective, open_for_tuning
from napari_mvh.training.adaptation.settings import AdaptationSettings, LossCurve
from napari_mvh.training.adaptation.views import Views, restain
from napari_mvh.training.checkpoint import Checkpoint
from napari_mvh.training.randomness import seeded
from napari_mvh.workflows.adapt.adapting import prepare_objective
from tests.encoders.tiny import tiny_encoder

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def tiles():
    pixels = draw_phantom(1, 512, 512, 2, fill=True).pixels[::2, ::2]
    return pixels.reshape(8, 32, 8, 32, 3).transpose(0, 2, 1, 3, 4).reshape(64, 32, 32, 3).copy()


def network_of(folder):
    return TileNetwork(folder, identify(EncoderSettings(encoder=folder, tile_px=32), folder))


def objective_of(kind, tmp_path, tuning, **settings):
    folder = tiny_encoder(kind, tmp_path)
    with seeded(0):
        return prepare_objective(network_of(folder), AdaptationSettings(prototypes=64, **settings), tuning, folder)


def narrow_head(width, hidden_width, bottleneck, prototypes):
    """DINO's own head is fifty times the size of a tiny encoder."""
    return DinoHead(width, hidden_width // 4, bottleneck // 4, prototypes)


def fitting(objective, tiles, tmp_path, steps, rate=1e-3, batch_size=16):
    return fit(objective, tiles, Schedule(steps, batch_size, rate, 0), CPU, Checkpoint(tmp_path / "state", "run"))


@pytest.mark.parametrize("kind", ["dinov2", "timm-vit", "mae"])
def test_a_fresh_adapter_leaves_the_features_unchanged(kind, tiles, tmp_path):
    network = network_of(tiny_encoder(kind, tmp_path))
    before = network(torch.from_numpy(tiles))
    open_for_tuning(network, "adapter", 32, 10)
    assert len(network.adapters) == 2
    assert torch.equal(network(torch.from_numpy(tiles)), before)


def test_an_adapter_reads_the_mlp_input_without_its_norm_and_adds_to_the_block(tmp_path):
    network = network_of(tiny_encoder("timm-vit", tmp_path))
    block, tokens = network.backbone.blocks[0], torch.randn(3, 5, 48)
    x = tokens + block.ls1(block.attn(block.norm1(tokens)))
    plain = x + block.ls2(block.mlp(block.norm2(x)))
    open_for_tuning(network, "adapter", 8, 10)
    adapter = network.adapters[0].eval()
    for parameter in adapter.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    inner = (x @ adapter.down.weight.T + adapter.down.bias).relu()
    torch.testing.assert_close(block(tokens), plain + 10 * (inner @ adapter.up.weight.T + adapter.up.bias))


def test_adapters_have_the_sizes_of_snuffys():
    from timm.models.vision_transformer import Block

    from napari_mvh.nn import Adapter

    def count(width, bottleneck):
        return sum(p.numel() for p in Adapter.beside_mlp(Block(width, 4), bottleneck, 1).parameters())

    assert (12 * count(384, 32), 12 * count(768, 64), 8 * count(512, 42)) == (299_904, 1_189_632, 348_496)


@pytest.mark.parametrize(
    ("kind", "objective", "tuning", "intended"),
    [
        ("dinov2", "dino", "adapter", ("network.adapters", "head", "teacher.adapters", "teacher_head")),
        ("timm-vit", "dino", "full", ("network.backbone", "head", "teacher.backbone", "teacher_head")),
        (
            "mae",
            "mae",
            "adapter",
            (
                "network.adapters",
                "decoder_adapters",
                "autoencoder.decoder.decoder_embed",
                "autoencoder.decoder.decoder_pred",
            ),
        ),
        ("mae", "mae", "full", ("network.backbone", "autoencoder.decoder")),
        ("resnet", "simclr", "scratch", ("network.backbone", "head")),
    ],
)
def test_only_the_intended_weights_train(kind, objective, tuning, intended, tiles, tmp_path):
    trained = objective_of(kind, tmp_path, tuning, objective=objective)
    before = {name: value.clone() for name, value in trained.named_parameters()}
    finish(fitting(trained, tiles, tmp_path, 4))
    changed = {name for name, value in trained.named_parameters() if not torch.equal(value, before[name])}
    assert all(name.startswith(intended) for name in changed)
    assert all(any(name.startswith(part) for name in changed) for part in intended)
    if tuning == "adapter":
        assert changed >= {name for name in before if name.startswith("network.adapters")}


@pytest.mark.parametrize("kind", ["dinov2", "timm-vit", "mae", "resnet"])
def test_from_scratch_no_pretrained_weight_is_left(kind, tmp_path):
    network = network_of(tiny_encoder(kind, tmp_path))
    for parameter in network.parameters():
        parameter.fill_(7)
    open_for_tuning(network, "scratch", 1, 1)
    assert not any((parameter == 7).any() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("kind", "objective", "tuning"),
    [("dinov2", "dino", "adapter"), ("mae", "mae", "adapter"), ("resnet", "simclr", "scratch")],
)
def test_each_loss_falls_on_real_tiles(kind, objective, tuning, data, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_mvh.training.adaptation.dino.DinoHead", narrow_head)
    with zipfile.ZipFile(data / "pcam/train.zip") as archive:
        names = [name for name in archive.namelist() if name.endswith(".jpg")][::150]
        real = np.stack([Image.open(archive.open(name)).reduce(3) for name in names])
    trained = objective_of(kind, tmp_path, tuning, objective=objective, local_crops=2, stain_jitter=0.3)
    losses = finish(fitting(trained, real, tmp_path, 80))
    first, last = np.array(losses[:15]), np.array(losses[-15:])
    assert last.mean() < first.mean() - 2 * np.sqrt((first.var() + last.var()) / 15)


def test_a_cancelled_run_resumes_to_the_weights_of_an_undisturbed_one(tiles, tmp_path):
    whole, halted, resumed = (objective_of("dinov2", tmp_path, "adapter") for _ in range(3))
    expected = finish(fitting(whole, tiles, tmp_path / "whole", 8))
    control = Control()
    with pytest.raises(CancelledError):
        finish(
            control.steer(fitting(halted, tiles, tmp_path, 8)),
            lambda event: isinstance(event, LossCurve) and len(event.losses) == 5 and control.cancel(),
        )
    reports = []
    assert finish(fitting(resumed, tiles, tmp_path, 8), reports.append) == pytest.approx(expected)
    assert (reports[0].text, [report.done for report in reports[1::2]]) == ("Resuming after step 5 of 8.", [6, 7, 8])
    torch.testing.assert_close(resumed.outcome.state_dict(), whole.outcome.state_dict())


def test_cancelling_does_not_wait_for_the_end_of_a_step(tiles, tmp_path):
    objective, control, passed = objective_of("dinov2", tmp_path, "adapter"), Control(), []
    first, second = objective.network.backbone.blocks
    first.register_forward_hook(lambda block, *_: control.cancel() if torch.is_grad_enabled() else None)
    second.register_forward_hook(lambda *_: passed.append(torch.is_grad_enabled()))
    with pytest.raises(CancelledError):
        finish(control.steer(fitting(objective, tiles, tmp_path, 8)))
    assert True not in passed


class MakingAllAlike(Objective):
    def forward(self, tiles):
        return self.network(tiles).var(0).mean().log()


def test_a_collapse_is_reported(tiles, tmp_path):
    network = network_of(tiny_encoder("dinov2", tmp_path))
    open_for_tuning(network, "full", 1, 1)
    with pytest.raises(CollapseError, match=r"collapsed by step \d+: all tiles get nearly the same features"):
        finish(fitting(MakingAllAlike(network), tiles, tmp_path, 150, rate=0.03))


def test_features_that_keep_their_spread_in_one_direction_are_a_collapse(tiles, tmp_path):
    network = network_of(tiny_encoder("dinov2", tmp_path))
    watch = CollapseWatch(network, torch.from_numpy(tiles).permute(0, 3, 1, 2) / 255)
    assert watch.collapse() is None
    network.backbone.model.layernorm.weight[2:] = 0
    assert "directions, down from" in watch.collapse()


def test_a_teacher_with_one_answer_for_all_tiles_is_a_collapse(tiles, tmp_path):
    dino = objective_of("dinov2", tmp_path, "adapter", local_crops=0)
    dino.information.fill_(0.02)  # Its moving average starts at 1, and would take fifty steps to get here.
    for alike in (True, False):
        weight = dino.teacher_head[1].layers[0].weight
        weight.zero_() if alike else weight.normal_(std=0.02, generator=torch.Generator().manual_seed(0))
        for _ in range(10):
            dino(torch.from_numpy(tiles[:8]))
        assert (dino.collapse() is not None) == alike


def test_views_take_all_eight_turns_and_flips_and_restaining_keeps_the_picture(tiles):
    tile = torch.from_numpy(tiles[27])
    with seeded(0):
        views = Views(32, (1, 1), 0)(tile.repeat(120, 1, 1, 1))
        restained = restain(views[:20], 1)
    plain = tile.permute(2, 0, 1) / 255
    for symmetry in [side.rot90(turns, (1, 2)) for side in (plain, plain.flip(1)) for turns in range(4)]:
        assert (views - symmetry).abs().amax((1, 2, 3)).min() < 0.01
    assert restained.mean((2, 3)).std(0).min() > 0.02
    assert min(np.corrcoef(a[1].ravel(), b[1].ravel())[0, 1] for a, b in zip(views, restained, strict=False)) > 0.95
