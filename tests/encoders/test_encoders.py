import shutil

import numpy as np
import pytest
import timm
import torch
from transformers import AutoModel

import napari_mvh
from napari_mvh.encoders.runtimes.devices import choose_device
from napari_mvh.encoders.weights.obtaining import obtain, pending_download
from napari_mvh.errors import EncoderError, SettingsError
from napari_mvh.progress import finish
from napari_mvh.slides.phantom import draw_phantom
from tests.encoders.loading import encoder_for

RESNET, DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"


@pytest.fixture(scope="module")
def tiles():
    return draw_phantom(1, 560, 112, 1, fill=True).pixels.reshape(112, 5, 112, 3).transpose(1, 0, 2, 3).copy()


@pytest.mark.parametrize("name", [RESNET, DINO, "dinov2-small-half"])
def test_features_are_the_makers_own_and_do_not_depend_on_the_batch(name, tiles, encoders_at_hand):
    pixels = torch.from_numpy((tiles / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).permute(0, 3, 1, 2).float()
    with torch.no_grad():
        if name == RESNET:
            expected = timm.create_model(f"local-dir:{encoders_at_hand[name]}", pretrained=True, num_classes=0).eval()(
                pixels
            )
        else:
            output = AutoModel.from_pretrained(encoders_at_hand[name])(pixels, output_hidden_states=True)
            expected = output.pooler_output if name == DINO else output.hidden_states[6][:, 1:].mean(1)
    encoder = encoder_for(name, runtime="torch")
    np.testing.assert_allclose(encoder.embed(tiles), expected, atol=2e-3)
    np.testing.assert_allclose(encoder.embed(tiles[2:3])[0], encoder.embed(tiles)[2], atol=1e-4)


def test_a_folder_stands_in_for_the_hub_if_it_holds_the_same_weights(
    tmp_path, clear_slide, encoders_at_hand, monkeypatch
):
    folder = shutil.copytree(encoders_at_hand[RESNET], tmp_path / "encoder")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert pending_download(RESNET).size_bytes == (folder / "model.safetensors").stat().st_size
    with pytest.raises(EncoderError, match=r"could not be downloaded.*in a folder"):
        napari_mvh.analyse(clear_slide, "phantom")
    with pytest.raises(EncoderError, match="other weights"):
        napari_mvh.analyse(clear_slide, "phantom", encoder_folder=encoders_at_hand[DINO])
    assert napari_mvh.analyse(clear_slide, "phantom", encoder_folder=folder).prediction == "normal"


def test_a_first_download_reports_its_progress(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    reports = []
    folder = finish(obtain(RESNET), reports.append)
    assert folder.is_relative_to(tmp_path)
    assert {report.stage for report in reports} == {f"Downloading {RESNET}"}
    assert pending_download(RESNET) is None


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(EncoderError, match="dinov2-small-half"):
        pending_download("no such thing")


@pytest.mark.parametrize(("cuda", "mps", "expected"), [(2, True, "cuda"), (0, True, "mps"), (0, False, "cpu")])
def test_the_best_device_is_chosen(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert choose_device().type == expected
    with pytest.raises(SettingsError, match="not available"):
        choose_device("cuda:2")
