import json
import os

import h5py
import numpy as np
import pytest
import transformers

import napari_mvh
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.encoders.weights.obtaining import identify, obtain, pending_download
from napari_mvh.errors import EncoderError
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.progress import finish
from napari_mvh.results.store.snapshot import load_snapshot, save_snapshot
from tests.encoders.loading import encoder_in
from tests.encoders.mock_hub import TOKEN
from tests.encoders.published import HALF

UNI, OWN, SHARDED = "MahmoodLab/UNI", "lab/own", "lab/sharded"
QUICK = {"tile_px": 32, "tile_mpp": 8, "runtime": "torch"}


def test_a_gated_model_says_how_to_get_in_and_once_fetched_needs_no_network(hub, tmp_path, monkeypatch):
    (tmp_path / "pytorch_model.bin").write_bytes(b"weights")
    hub.repositories[UNI], hub.gated = tmp_path, {UNI}
    with pytest.raises(EncoderError, match=r"is gated.*https://huggingface.co/MahmoodLab/UNI.*hf auth login.*HF_TOKEN"):
        finish(obtain(UNI))
    assert pending_download(UNI).entry.access == "gated"
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    folder = finish(obtain(UNI))
    assert (folder / "pytorch_model.bin").read_bytes() == b"weights"
    hub.requested.clear()
    assert (pending_download(UNI), finish(obtain("mahmoodlab/uni")), hub.requested) == (None, folder, [])


def test_each_reason_for_a_failed_download_is_told(hub, tmp_path, monkeypatch):
    with pytest.raises(EncoderError, match=r"lab/typo: .*no such model"):
        finish(obtain("lab/typo"))
    with pytest.raises(EncoderError, match="Did you mean paige-ai/Virchow2"):
        finish(obtain("virchow2"))
    hub.repositories[OWN] = tmp_path
    with pytest.raises(EncoderError, match=r"has no config\.json"):
        finish(obtain(OWN))
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(EncoderError, match=r"has no model\.safetensors or pytorch_model\.bin"):
        finish(obtain(OWN))
    hub.shutdown()
    hub.server_close()
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    with pytest.raises(EncoderError, match=r"could not be downloaded.*in a folder.*--encoder-folder"):
        finish(obtain(UNI))


@pytest.mark.parametrize("filtered", ["", ".safetensors"], ids=["everything", "the weights"])
@pytest.mark.parametrize("name", [UNI, OWN, "timm/resnet18.a1_in1k"])
def test_a_web_filter_is_named_and_a_folder_is_advised(hub, tmp_path, name, filtered):
    (tmp_path / "config.json").write_text('{"architecture": "resnet18"}')
    hub.repositories[name], hub.filtered = tmp_path, filtered
    with pytest.raises(EncoderError, match=r"403, probably by a web filter or proxy on your network.*--encoder-folder"):
        finish(obtain(name))


def test_a_mirror_may_refuse_the_files_that_it_lacks(hub, tmp_path):
    (tmp_path / "pytorch_model.bin").write_bytes(b"weights")
    hub.repositories[UNI], hub.filtered = tmp_path, (".safetensors", ".index.json")
    assert (finish(obtain(UNI)) / "pytorch_model.bin").is_file()


def test_weights_that_arrive_damaged_are_not_kept(hub, tmp_path):
    (tmp_path / "pytorch_model.bin").write_bytes(b"weights")
    hub.repositories[UNI] = tmp_path
    hub.damaged.add("pytorch_model.bin")
    with pytest.raises(EncoderError, match=r"pytorch_model\.bin does not match its checksum"):
        finish(obtain(UNI))
    assert pending_download(UNI) is not None
    hub.damaged.clear()
    assert (finish(obtain(UNI)) / "pytorch_model.bin").read_bytes() == b"weights"


def test_pinned_weights_are_checked_against_the_catalogue_whatever_the_hub_states(hub, tmp_path):
    (tmp_path / "config.json").write_text('{"architecture": "resnet18"}')
    (tmp_path / "model.safetensors").write_bytes(b"other weights")
    hub.repositories["timm/resnet18.a1_in1k"] = tmp_path
    with pytest.raises(EncoderError, match=r"model\.safetensors does not match its checksum"):
        finish(obtain("timm/resnet18.a1_in1k"))


def test_shards_load_by_hub_name_and_a_partial_cache_is_completed(hub, tmp_path):
    source = hub.repositories[SHARDED] = tmp_path / "source"
    config = transformers.ViTConfig(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
    transformers.ViTModel(config).save_pretrained(source, max_shard_size="50KB")
    (source / "preprocessor_config.json").write_text(json.dumps({"image_mean": HALF[0], "image_std": HALF[1]}))
    folder = finish(obtain(SHARDED))
    shards = sorted(folder.glob("*.safetensors"))
    assert len(shards) > 1
    for file in (shards[-1], folder / "preprocessor_config.json"):
        file.unlink()
        assert pending_download(SHARDED) is not None
        assert (finish(obtain(SHARDED)), file.exists()) == (folder, True)
    fetched, tiles = encoder_in(folder, SHARDED, tile_px=32), np.full((1, 32, 32, 3), 90, np.uint8)
    assert (fetched.feature_spec.encoder, fetched.feature_spec.mean) == (SHARDED, HALF[0])
    np.testing.assert_array_equal(fetched.embed(tiles), encoder_in(source, tile_px=32).embed(tiles))


def test_an_index_cannot_have_other_files_fetched(hub, tmp_path):
    hub.repositories[UNI] = tmp_path
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "network.py"}}))
    with pytest.raises(EncoderError, match=r"does not list \.safetensors files"):
        finish(obtain(UNI))
    assert "network.py" not in hub.requested


def test_code_is_neither_fetched_nor_run_without_permission_which_lasts_for_one_run(
    hub, with_code, clear_slide, tmp_path
):
    hub.repositories[OWN], marker = with_code
    for encoder in (OWN, with_code[0]):
        with pytest.raises(EncoderError, match="--allow-remote-code"):
            napari_mvh.embed(clear_slide, tmp_path / "out", encoder=encoder, workers=0, **QUICK)
    assert (set(hub.requested), marker.exists()) == ({"config.json"}, False)

    napari_mvh.embed(clear_slide, tmp_path / "out", encoder=OWN, allow_remote_code=True, workers=0, **QUICK)
    assert (marker.exists(), pending_download(OWN)) == (True, None)
    with h5py.File(tmp_path / "out/clear.h5") as file:
        assert file["features"].shape[1] == 6
    assert b"remote_code" not in (tmp_path / "out/clear.h5").read_bytes()
    with pytest.raises(EncoderError, match="--allow-remote-code"):
        napari_mvh.embed(clear_slide, tmp_path / "again", encoder=OWN, mpp=0.4, workers=0, **QUICK)


def test_an_encoder_with_code_is_exported_once_in_another_process_and_gives_torchs_features(
    with_code, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("NAPARI_MVH_CACHE", str(tmp_path))
    (folder, marker), tiles = with_code, np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    encoder = encoder_in(folder, tile_px=32, runtime="onnx", allow_remote_code=True)
    assert (encoder.execution.runtime, encoder.notice, capfd.readouterr()) == ("onnx", "", ("", ""))
    assert set(marker.read_text().split()) - {str(os.getpid())}
    assert len(list((tmp_path / "encoders").iterdir())) == 1
    expected = encoder_in(folder, tile_px=32, allow_remote_code=True).embed(tiles)
    np.testing.assert_allclose(encoder.embed(tiles), expected, atol=1e-5)


def test_no_file_gives_permission(with_code, clear_slide, tmp_path):
    (folder, marker), phantom = with_code, Model.load(find_model("phantom"))
    analysis = napari_mvh.analyse(clear_slide, "phantom", out=tmp_path / "out", runtime="torch", allow_remote_code=True)
    assert "remote_code" not in (tmp_path / "out/result.json").read_text()
    save_snapshot(analysis, path := tmp_path / "analysis.npz")
    with np.load(path) as file:
        arrays = dict(file)
    about = json.loads(arrays["about"].tobytes())
    assert "allow_remote_code" not in about["settings"]
    about["settings"]["allow_remote_code"] = True
    np.savez(path, **arrays | {"about": np.frombuffer(json.dumps(about).encode(), np.uint8)})
    assert not load_snapshot(path).settings.allow_remote_code

    feature_spec = identify(EncoderSettings(encoder=folder, tile_px=32, tile_mpp=8), folder)
    phantom.card = phantom.card.model_copy(update={"feature_spec": feature_spec})
    phantom.save(tmp_path / "with-code.mvh")
    with pytest.raises(EncoderError, match="--allow-remote-code"):
        napari_mvh.analyse(clear_slide, tmp_path / "with-code.mvh")
    assert not marker.exists()
