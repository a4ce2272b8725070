import json
import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import napari_mvh
from napari_mvh.cohorts.labels import TableSettings
from napari_mvh.cohorts.seen import KnownAs
from napari_mvh.encoders.adapters.adapter_file import adapted_feature_spec, parse_adapter
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.encoders.network import TileNetwork
from napari_mvh.errors import EncoderError, FeatureError, ModelError, MvhError
from napari_mvh.features.adapters import METADATA_KEY
from napari_mvh.features.feature_files import read_bag
from napari_mvh.models.card import read_card
from napari_mvh.slides.phantom import draw_phantom, write_pyramid
from napari_mvh.workflows.adapt import adapting
from napari_mvh.workflows.adapt.adaptation_inputs import choose_material
from napari_mvh.workflows.origins import slide_keys_of
from tests.encoders.tiny import tiny_encoder
from tests.helpers import QUICK, read_json, run_cli, write_table
from tests.training.shortcuts import no_charts  # noqa: F401

BRIEF = {"epochs": 1, "batch_size": 8, "prototypes": 64, "tiles_per_slide": 4}
TILES = {"tile_px": 32, "tile_mpp": 1.0}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("cohort"), [["slide", "patient", "label", "part"]]
    for index in range(10):
        pixels = draw_phantom(index, 384, 384, [(190, 190, 110)] * (index % 2), fill=True).pixels
        write_pyramid(folder / "slides" / f"s{index}.tif", pixels)
        part = ["train", "train", "train", "val", "test"][index // 2]
        rows.append([f"s{index}", f"p{index}", ["normal", "tumour"][index % 2], part])
    return folder / "slides", write_table(folder / "labels.csv", rows)


@pytest.fixture
def pictures(tmp_path):
    pixels = draw_phantom(1, 512, 512, 2, fill=True).pixels
    for index in range(16):
        (folder := tmp_path / "tiles" / f"s{index % 4}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[index * 30 :, index * 20 :][:32, :32]).save(folder / f"{index}.png")
    return tmp_path / "tiles"


def test_an_adapter_travels_from_adapt_through_features_into_a_model_on_another_machine(
    cohort, tmp_path, monkeypatch, capsys
):
    (slides, table), adapter = cohort, tmp_path / "lab.adapter"
    flags = [part for name, value in (BRIEF | TILES).items() for part in (f"--{name.replace('_', '-')}", value)]
    flags += ["--labels", table, "--split", "part", "--stain", "macenko", "--learning-rate", 0.005]
    encoder = tiny_encoder("dinov2", tmp_path)
    assert run_cli("adapt", slides, "--encoder", encoder, "--objective", "dino", "--out", adapter, *flags) == 0
    card = parse_adapter(adapter.read_bytes())
    assert card.tiles == 24
    known = [KnownAs("", "", slide_keys_of(slides / f"s{index}.tif")) for index in range(10)]
    assert card.seen.among(known) == [True] * 6 + [False] * 4
    assert (card.seen.salt, card.seen.identifiers) == ("", ())
    assert adapter.stat().st_size < (encoder / "model.safetensors").stat().st_size / 5
    assert not list(tmp_path.glob("*.unfinished"))

    napari_mvh.embed(slides, tmp_path / "features", encoder=adapter, runtime="torch", workers=0)
    napari_mvh.embed(
        slides / "s9.tif", tmp_path / "plain", workers=0, encoder=encoder, stain="macenko", runtime="torch", **TILES
    )
    adapted, plain = (read_bag(tmp_path / name / "s9.h5") for name in ("features", "plain"))
    assert np.abs(adapted.features - plain.features).max() > 0.01
    adapter.unlink()
    metrics = napari_mvh.train(tmp_path / "features", table, tmp_path / "out", "mean", split="part", **QUICK)
    assert "adapter" not in str(metrics["warnings"])
    model = shutil.copy(tmp_path / "out/model.mvh", tmp_path / "copied.mvh")
    here = napari_mvh.analyse(tmp_path / "features/s9.h5", model)
    with pytest.raises(FeatureError, match=r"needs adapter [0-9a-f]{64}, not None"):
        napari_mvh.analyse(tmp_path / "plain/s9.h5", model)
    leaky = napari_mvh.train(tmp_path / "features", table, tmp_path / "leaky", "mean", folds=2, **QUICK)
    assert "adapter was trained on tiles of 6 held-out slides" in str(leaky["warnings"])

    next((tmp_path / "features").glob("*.adapter")).unlink()
    with pytest.raises(EncoderError, match="made with an adapter, but not the adapter"):
        napari_mvh.train(tmp_path / "features", table, tmp_path / "again", "mean", split="part", **QUICK)

    empty = {name: str(tmp_path / "new" / name) for name in ("NAPARI_MVH_CACHE", "NAPARI_MVH_HOME")}
    with monkeypatch.context() as elsewhere:
        for name, folder in empty.items():
            elsewhere.setenv(name, folder)
        assert run_cli("analyse", slides / "s9.tif", "--model", model, "--out", tmp_path / "there") == 0
    there = read_json(tmp_path / "there/s9/result.json")
    assert there["prediction"] == here.prediction
    assert there["probabilities"] == pytest.approx(here.probabilities, abs=1e-4)
    assert "ONNX" not in str(there["warnings"])

    metadata = {"napari_mvh": read_card(model).model_dump_json()}
    save_file({k: v.clone() for k, v in load_file(model).items() if k != "adapter"}, tmp_path / "cut.mvh", metadata)
    with pytest.raises(ModelError, match=r"cut\.mvh: is damaged: it lacks the adapter"):
        napari_mvh.analyse(slides / "s9.tif", tmp_path / "cut.mvh")


@pytest.mark.parametrize(
    ("kind", "objective", "tuning"),
    [
        ("dinov2", "dino", "full"),
        ("timm-vit", "dino", None),
        ("mae", "mae", None),
        ("mae", "mae", "scratch"),
        ("resnet", "simclr", None),
        ("resnet", "dino", "scratch"),
    ],
)
def test_the_file_gives_the_features_of_the_network_that_was_trained(
    kind, objective, tuning, pictures, tmp_path, monkeypatch
):
    monkeypatch.setattr("napari_mvh.training.adaptation.fitting.has_fast_bf16", lambda _: True)  # alike on every CPU
    kept, prepare = [], adapting.prepare_objective
    monkeypatch.setattr(adapting, "prepare_objective", lambda *given: kept.append(prepare(*given)) or kept[0])
    folder, out = tiny_encoder(kind, tmp_path), tmp_path / "made.adapter"
    napari_mvh.adapt(pictures, out, encoder=folder, objective=objective, tuning=tuning, learning_rate=0.002, **BRIEF)
    feature_spec = adapted_feature_spec(EncoderSettings(encoder=out))
    tiles = torch.from_numpy(np.stack([Image.open(path) for path in pictures.glob("s0/*")]))
    loaded = TileNetwork(folder, feature_spec)(tiles)
    torch.testing.assert_close(loaded, kept[0].outcome.eval()(tiles))
    assert not torch.allclose(loaded, TileNetwork(folder, feature_spec.model_copy(update={"adapter": None}))(tiles))
    assert feature_spec.tile_px == 32


def test_no_test_slide_and_no_held_out_patient_is_sampled(cohort, pictures, tmp_path):
    rows = [["slide", "patient", "set"], ["s0", "a", "train"], ["s1", "b", "train"], ["s2", "B", "test"]]
    table = write_table(tmp_path / "split.csv", [*rows, ["s3", "c", "val"], ["s4", "d", ""]])
    material = choose_material([cohort[0]], table, TableSettings(split="set"))
    assert list(material.slides) == ["s0"]
    assert "row 3 (s1)" in material.notes[1]
    assert {path.parent.name for path in choose_material([pictures], table, TableSettings(split="set")).pictures} == {
        "s0"
    }
    (pictures / "s1").rename(pictures / "Test")
    assert {path.parent.name for path in choose_material([pictures], None, TableSettings()).pictures} == {
        "s0",
        "s2",
        "s3",
    }


def test_unreadable_inputs_are_named_and_the_rest_is_used(cohort, pictures, tmp_path, capsys):
    (pictures / "s0/0.png").write_bytes((pictures / "s0/0.png").read_bytes()[:200])
    (pictures / "broken.svs").write_bytes(b"not a slide")
    out, flags = tmp_path / "made.adapter", ["--tile-px", 32, "--epochs", 1, "--tiles-per-slide", 3]
    encoder = tiny_encoder("dinov2", tmp_path)
    assert run_cli("adapt", pictures, cohort[0] / "s0.tif", "--encoder", encoder, "--out", out, *flags) == 0
    told = capsys.readouterr().err
    assert "0.png: cannot be read as a tile" in told
    assert "broken.svs" in told
    assert parse_adapter(out.read_bytes()).tiles == 15 + 3


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("dinov2", {"objective": "mae"}, "has no MAE decoder"),
        ("mae", {"objective": "mae", "layer": 1}, "Adapt it whole"),
        ("resnet", {"tuning": "adapter"}, "Adapters need a ViT"),
        ("dinov2", {"stain": "macenko"}, "tile pictures cannot be normalised"),
        ("dinov2", {"split": "part"}, "--labels and --split go together"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(kind, settings, cause, pictures, tmp_path):
    with pytest.raises(MvhError, match=cause):
        napari_mvh.adapt(pictures, tmp_path / "out/made.adapter", encoder=tiny_encoder(kind, tmp_path), **settings)
    assert not list((tmp_path / "out").glob("*"))


def test_an_adapter_is_not_overwritten_and_a_damaged_or_newer_one_is_refused(pictures, tmp_path):
    out, encoder = tmp_path / "made.adapter", tiny_encoder("dinov2", tmp_path)
    napari_mvh.adapt(pictures, out, encoder=encoder, **BRIEF)
    content = out.read_bytes()
    with pytest.raises(MvhError, match=r"made\.adapter: exists"):
        napari_mvh.adapt(pictures, out, encoder=encoder, **BRIEF)
    with pytest.raises(MvhError, match="was trained on tiles of 32 px"):
        adapted_feature_spec(EncoderSettings(encoder=out, tile_px=64))
    for damaged in (b"", content[:100], content[:-1], b"\xff" * 64, (encoder / "model.safetensors").read_bytes()):
        out.write_bytes(damaged)
        with pytest.raises(EncoderError, match=r"made\.adapter: is not an adapter, or is damaged"):
            adapted_feature_spec(EncoderSettings(encoder=out))
    save_file({"weight": torch.zeros(1)}, out, {METADATA_KEY: json.dumps({"format_version": 99})})
    with pytest.raises(MvhError, match="format version 99"):
        adapted_feature_spec(EncoderSettings(encoder=out))


@pytest.mark.parametrize("stain", ["macenko", "reinhard"])
def test_stain_normalisation_brings_two_labs_features_together_whatever_the_mask(stain, tmp_path):
    pixels = draw_phantom(2, 512, 512, 1).pixels
    write_pyramid(tmp_path / "slides/ours.tif", pixels)
    write_pyramid(tmp_path / "slides/theirs.tif", (243 * (pixels / 243) ** 1.5).clip(0, 255).astype(np.uint8))
    options = {"encoder": tiny_encoder("dinov2", tmp_path), "runtime": "torch", "pooling": "mean", **TILES}

    def features(name, **settings):
        napari_mvh.embed(tmp_path / "slides", tmp_path / name, workers=0, **options, **settings)
        bags = [read_bag(tmp_path / name / f"{lab}.h5") for lab in ("ours", "theirs")]
        return [dict(zip(map(tuple, bag.layout.coords), bag.features, strict=True)) for bag in bags]

    def distance(ours, theirs):
        return np.mean([np.linalg.norm(ours[place] - theirs[place]) for place in ours.keys() & theirs.keys()])

    normalised = features("normalised", stain=stain)
    assert distance(*normalised) < 0.5 * distance(*features("raw"))
    shutil.rmtree(tmp_path.parent / os.environ["NAPARI_MVH_CACHE"] / "features")
    stricter = features("stricter", stain=stain, min_tissue_share=0.95)[0]
    assert len(stricter) < len(normalised[0])
    assert distance(stricter, normalised[0]) < 1e-5
