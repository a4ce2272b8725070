import json
import shutil
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from napari_mvh.encoders.backbones.timm_backbone import build_vit
from napari_mvh.encoders.catalogue.lookup import EncoderSettings, find_entry, known_encoders
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.encoders.weights.obtaining import identify
from napari_mvh.errors import EncoderError, SettingsError
from napari_mvh.slides.phantom import draw_phantom
from tests.encoders.loading import encoder_in
from tests.encoders.published import CLIP, HALF, IMAGENET, PUBLISHED, Published, from_timm, scrambled, vit

WITH_REAL_WEIGHTS = {"dinov2-small-half", "facebook/dinov2-small", "timm/resnet18.a1_in1k"}
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "weights").mkdir()
    with torch.no_grad():
        yield tmp_path / "weights"
    shutil.rmtree(tmp_path)  # one block of the largest models takes 120 MB


@cache
def phantom(seed):
    return draw_phantom(seed, 512, 512, 1, fill=True).pixels


def tiles_of(side, count=1):
    return np.stack([phantom(seed)[:side, :side] for seed in range(count)])


def test_every_entry_is_tested():
    assert set(known_encoders()) == set(PUBLISHED) | WITH_REAL_WEIGHTS


@pytest.mark.parametrize("name", PUBLISHED)
def test_an_entry_gives_its_makers_features(name, folder):
    published, entry = PUBLISHED[name], known_encoders()[name]
    features = published.save(folder)
    tiles = tiles_of(300 if entry.fixed_input else 224)  # of no model's own size, so that the resizing counts
    encoder = encoder_in(folder, name, tile_px=tiles.shape[1])
    found = encoder.embed(tiles)
    np.testing.assert_allclose(found, features(published.pixels(tiles)), atol=2e-4, rtol=1e-4)
    assert found.shape == (1, entry.width)
    assert encoder.feature_spec.encoder == (str(folder) if entry.pin else entry.hub_name)


@pytest.mark.parametrize("name", [name for name, entry in known_encoders().items() if not entry.needs_config])
def test_the_stated_size_and_tile_fit_the_whole_architecture(name):
    entry = known_encoders()[name]
    with torch.device("meta"):
        model = build_vit(entry.architecture.name, entry.architecture.options, entry.fixed_input.crop_px)
    share = 4 * sum(value.numel() for value in model.parameters()) / entry.size_bytes
    assert share == pytest.approx(0.43 if "CONCH" in name else 1, abs=0.01)
    assert (entry.tile_px >= entry.fixed_input.resize_px, entry.tile_mpp) == (True, 0.5)


def test_a_folder_is_known_by_its_name_and_is_refused_where_it_would_load_wrongly(folder):
    published, tiles = PUBLISHED["bioptimus/H0-mini"], tiles_of(224)
    expected = published.save(folder)(published.pixels(tiles))
    with pytest.raises(EncoderError, match=r"mlp\.fc2\.weight has the shape.*give that name"):
        encoder_in(folder)
    with pytest.raises(EncoderError, match="cannot be loaded as MahmoodLab/UNI"):
        encoder_in(folder, "mahmoodlab/uni")
    encoder = encoder_in(folder.rename(folder.with_name("h0-mini")))
    np.testing.assert_allclose(encoder.embed(tiles), expected, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (r"D:\encoders\Virchow2", "paige-ai/Virchow2"),
        ("/hub/models--MahmoodLab--UNI/snapshots/abc", "MahmoodLab/UNI"),
        ("1aurent/vit_small_patch8_224.lunit_dino", "1aurent/vit_small_patch8_224.lunit_dino"),
        ("someone/UNI", None),
        ("/UNI/other", None),
    ],
)
def test_what_a_model_file_records_leads_back_to_the_entry(name, expected):
    assert getattr(find_entry(name), "hub_name", None) == expected


@pytest.mark.parametrize(
    ("name", "crop_px"), [("MahmoodLab/CONCH", 448), ("facebook/vit-mae-base", 224), ("lunit-vits16", 224)]
)
def test_a_backbone_can_be_trained_on_smaller_views_and_is_repeatable(name, crop_px, folder):
    PUBLISHED[name].save(folder)
    feature_spec = identify(EncoderSettings(encoder=name), folder)
    network, views = TileNetwork(folder, feature_spec), torch.randn(2, 3, 64, 64)
    assert (feature_spec.crop_px, len(network.backbone.blocks)) == (crop_px, 1)
    assert torch.equal(network.backbone(views), network.backbone(views))
    torch.testing.assert_close(network.pooled(views)[1], network.pooled(views[1:])[0], atol=1e-4, rtol=0)


def other(kind, features, normalisation=IMAGENET, **options):
    def save(folder):
        model = scrambled(transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **options)))
        model.save_pretrained(folder, max_shard_size="20KB")
        mean, std = normalisation
        (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": mean, "image_std": std}))
        return lambda pixels: features(model, pixels)

    return Published(save, normalisation, 64, 64)


def pooler_output(model, pixels):
    return model(pixels).pooler_output.flatten(1)


def tower(model, pixels):
    return model.vision_model(pixels, interpolate_pos_encoding=True).pooler_output


def second_stage(model, pixels):
    return model.encoder.stages[1](model.encoder.stages[0](model.embedder(pixels))).mean((2, 3))


def first_block(model, pixels):
    return model.blocks[0](model._pos_embed(model.patch_embed(pixels)))[:, 1:].mean(1)


def other_timm(name, normalisation, *features, **options):
    return Published(from_timm(name, *features, **options), normalisation, 64, 64)


STAGES = {"depths": [1, 1, 1], "hidden_sizes": [8, 16, 32]}
TOWERS = {"vision_config": SMALL | {"patch_size": 16}, "text_config": SMALL | {"vocab_size": 50}}
TINY_VIT = {"img_size": 64, "depth": 2, "embed_dim": 48, "num_heads": 3}
OTHERS = {
    "resnet": (other("resnet", pooler_output, **STAGES), {}),
    "resnet, cut": (other("resnet", second_stage, **STAGES), {"layer": 2}),
    "convnext": (other("convnext", pooler_output, num_stages=3, **STAGES), {}),
    "swin": (other("swin", pooler_output, depths=[1, 1], num_heads=[2, 2], embed_dim=16, window_size=4), {}),
    "clip": (other("clip", tower, CLIP, **TOWERS), {}),
    "siglip": (other("siglip", tower, HALF, **TOWERS), {}),
    "registers": (
        other("dinov2_with_registers", lambda model, x: model(x).last_hidden_state[:, 5:].mean(1), **SMALL),
        {"pooling": "mean"},
    ),
    "timm vit": (other_timm("vit_tiny_patch16_224", HALF, **TINY_VIT), {}),
    "timm vit, cut": (other_timm("vit_tiny_patch16_224", HALF, first_block, **TINY_VIT), {"layer": 1}),
    "timm siglip": (other_timm("vit_base_patch16_siglip_224", HALF, **TINY_VIT), {}),
    "timm swin": (
        other_timm("swin_tiny_patch4_window7_224", IMAGENET, img_size=64, depths=(1, 1), window_size=4),
        {"pooling": "mean"},
    ),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_any_other_model_loads_from_a_folder(kind, folder):
    (published, settings), tiles = OTHERS[kind], tiles_of(64, 2)
    expected = published.save(folder)(published.pixels(tiles))
    np.testing.assert_allclose(encoder_in(folder, tile_px=64, **settings).embed(tiles), expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("swin", {"pooling": "cls"}, "no class token"),
        ("resnet", {"layer": 4}, "only 3 stages"),
        ("timm vit", {"layer": 3}, "only 2 blocks"),
        ("clip", {"layer": 1, "pooling": "pooler"}, "reads its last layer"),
    ],
)
def test_a_recipe_that_the_model_cannot_give_is_refused(kind, settings, message, folder):
    OTHERS[kind][0].save(folder)
    with pytest.raises((EncoderError, SettingsError), match=message):
        encoder_in(folder, tile_px=64, **settings)


@pytest.mark.parametrize("kind", ["vit", "timm"])
def test_missing_weights_are_never_left_random(kind, folder):
    if kind == "vit":
        transformers.ViTModel(transformers.ViTConfig(**SMALL)).save_pretrained(folder)
    else:
        OTHERS["timm vit"][0].save(folder)
    weights = load_file(folder / "model.safetensors")
    kept = {name: value.clone() for name, value in weights.items() if "cls_token" not in name}
    del weights
    save_file(kept, folder / "model.safetensors")
    with pytest.raises(EncoderError, match=r"lack \S*cls_token"):
        encoder_in(folder, tile_px=64)


def test_a_model_of_text_and_damaged_files_are_refused(folder):
    with pytest.raises(EncoderError, match=r"has no model\.safetensors"):
        encoder_in(folder)
    transformers.BertModel(transformers.BertConfig(vocab_size=50, **SMALL)).save_pretrained(folder)
    with pytest.raises(EncoderError, match="does not take images"):
        encoder_in(folder)
    vit(384, 6, 16)(folder)
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:5000])
    with pytest.raises(EncoderError, match=r"model\.safetensors: cannot be read as weights"):
        encoder_in(folder, "lunit-vits16")


class Opens:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["MahmoodLab/UNI", "owkin/phikon"])
def test_a_pickle_is_read_for_its_tensors_only(name, folder):
    transformers.ViTConfig(**SMALL).save_pretrained(folder)
    torch.save({"cls_token": Opens(folder / "marker")}, folder / "pytorch_model.bin")
    with pytest.raises(EncoderError, match="could run code"):
        encoder_in(folder, name, allow_remote_code=True)
    assert not (folder / "marker").exists()
