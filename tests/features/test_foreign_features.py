import io
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mvh.errors import FeatureError
from napari_mvh.features.bag import Layout
from napari_mvh.features.feature_files import find_feature_files, read_bag
from napari_mvh.features.placement import Hints
from napari_mvh.features.raster import rasterise
from tests.features.foreign import write_clam, write_h5, write_stamp, write_trident

FEATURES = np.arange(12, dtype=np.float32).reshape(4, 3)
COORDS = np.array([(37, 5), (293, 5), (549, 5), (101, 700)])
"""Tiles of 512 px that overlap by half, and one on another grid."""


def test_clams_real_files_are_read_and_an_assumed_tile_size_is_said(data, tmp_path):
    bag = read_bag(data / "features/clam/C3L-03262-22.h5")
    assert (bag.features.shape, bag.layout.tile_size) == ((195, 1024), (256, 256))
    assert "--tile-size" in bag.notes[0]
    with pytest.raises(FeatureError, match="only coordinates"):
        read_bag(data / "features/clam-coords-only.h5")
    np.save(tmp_path / "clam-coords-only.npy", np.ones((1702, 4)))
    placed = read_bag(tmp_path / "clam-coords-only.npy", Hints(coords_folder=data / "features"))
    assert (placed.layout.tile_size, placed.notes, [592, 5680] in placed.layout.coords.tolist()) == (
        (256, 256),
        (),
        True,
    )


@pytest.mark.parametrize(
    ("write", "options", "hints"),
    [
        (write_clam, {"downsample": 4}, Hints()),
        (write_trident, {}, Hints(tile_size=99)),
        (write_stamp, {"mpp": 0.2527}, Hints(pixel_um=(0.2527, 0.2527))),
        (write_stamp, {"size_key": "tile_size"}, Hints(pixel_um=(0.5, 0.5))),
    ],
)
def test_each_tools_tiles_come_out_in_full_resolution_pixels(write, options, hints, tmp_path):
    bag = read_bag(write(tmp_path, "a.1", FEATURES[::-1], COORDS[::-1], 512, **options), hints)
    assert (bag.layout.coords.tolist(), bag.layout.tile_size, bag.notes) == (COORDS.tolist(), (512, 512), ())
    assert np.array_equal(bag.features, FEATURES)


def test_stamps_first_version_counts_in_its_own_unit(tmp_path):
    path = write_h5(tmp_path / "a.h5", {"feats": FEATURES[:2], "coords": [(0, 448), (224, 448)]})
    layout = read_bag(path, Hints(pixel_um=(0.5, 0.5))).layout
    assert (layout.coords.tolist(), layout.tile_size) == ([[0, 1024], [512, 1024]], (512, 512))


def test_a_coordinate_file_of_other_tiles_is_not_believed(tmp_path):
    path = write_clam(tmp_path, "a", FEATURES, COORDS, 512)
    write_h5(tmp_path / "patches/a.h5", {"coords": COORDS + 1}, coords={"patch_size": 9, "downsample": [1, 1]})
    assert read_bag(path, Hints(tile_size=512)).layout.tile_size == (512, 512)


def test_bare_tensors_are_read_and_clams_copies_count_once(tmp_path):
    full = write_clam(tmp_path, "a", FEATURES, COORDS, 512)
    (tmp_path / "pt_files").mkdir()
    torch.save(torch.from_numpy(FEATURES).bfloat16(), tmp_path / "pt_files/a.pt")
    torch.save({"feats": torch.from_numpy(FEATURES)[None], "coords": torch.from_numpy(COORDS)}, tmp_path / "b.pt")
    np.save(tmp_path / "c.npy", np.asfortranarray(FEATURES, ">f8"))
    assert find_feature_files(tmp_path) == [tmp_path / "b.pt", tmp_path / "c.npy", full]
    bags = [read_bag(tmp_path / name) for name in ("pt_files/a.pt", "b.pt", "c.npy")]
    assert all(np.array_equal(bag.features, FEATURES) for bag in bags)
    assert [bag.layout and bag.layout.tile_size for bag in bags] == [(512, 512), (256, 256), None]


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_file_runs_no_code_and_leads_to_no_other(tmp_path):
    torch.save(Touch(tmp_path / "ran"), tmp_path / "a.pt")
    np.save(tmp_path / "a.npy", np.array([[Touch(tmp_path / "ran")]]), allow_pickle=True)
    other = write_h5(tmp_path / "other.h5", {"features": FEATURES})
    write_h5(tmp_path / "link.h5", {"features": h5py.ExternalLink(other, "features")})
    with h5py.File(tmp_path / "external.h5", "w") as file:
        file.create_dataset("features", (4, 3), "u1", external=[(other, 0, 12)])
    for name in ("a.pt", "a.npy", "link.h5", "external.h5"):
        with pytest.raises(FeatureError, match=name):
            read_bag(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_small_file_that_claims_terabytes_is_refused(tmp_path):
    torch.save(torch.zeros(1, 1).expand(10**6, 10**6), tmp_path / "a.pt")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (10**9, 1024), "f4", chunks=True)
    for name in ("a.pt", "a.h5"):
        with pytest.raises(FeatureError, match="The limits are"):
            read_bag(tmp_path / name)


@pytest.mark.parametrize(
    ("stated", "hints"), [({"level0_width": 900, "level0_height": 900}, (1000, 900)), ({}, (549, 900))]
)
def test_features_of_another_slide_are_refused(stated, hints, tmp_path):
    with pytest.raises(FeatureError, match="does not fit its slide"):
        read_bag(write_trident(tmp_path, "a", FEATURES, COORDS, 512, **stated), Hints(slide_size=hints))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from([".npy", ".pt"]), st.integers(0, 999), st.binary(max_size=4), st.booleans())
def test_a_damaged_tensor_gives_features_or_our_error(tmp_path_factory, suffix, where, noise, cut):
    file = io.BytesIO()
    np.save(file, FEATURES) if suffix == ".npy" else torch.save(torch.from_numpy(FEATURES), file)
    content = file.getvalue()
    at = where * len(content) // 1000
    path = tmp_path_factory.getbasetemp() / f"damaged{suffix}"
    path.write_bytes(content[:at] + noise + (b"" if cut else content[at + len(noise) :]))
    with suppress(FeatureError):
        assert np.isfinite(read_bag(path).features).all()


@pytest.mark.parametrize(("step", "cell"), [(64, 64), (32, 32), (8, 8), (1, 2)])
def test_a_map_agrees_with_painting_each_tile_at_full_resolution(step, cell):
    rng = np.random.default_rng(step)
    coords = np.unique(rng.integers(0, 500 // step, (30, 2)), axis=0) * step
    values, sums, counts = rng.random(len(coords)), *np.zeros((2, 520, 530))
    for (x, y), value in zip(coords, values, strict=True):
        sums[y : y + 64, x : x + 64] += value
        counts[y : y + 64, x : x + 64] += 1
    picture, size = rasterise(Layout(coords, (64, 64), slide_size=(530, 520)), values)
    enlarged = picture.repeat(cell, 0).repeat(cell, 1)[:520, :530]
    assert size == (cell, cell)
    assert np.isclose(enlarged, sums / counts.clip(1)).mean() >= (1 if step == cell else 0.98)


def write_mussel(folder):
    with h5py.File(path := folder / "a.1.h5", "w") as file:
        file["features"], file["coords"] = FEATURES, COORDS
        file["coords"].attrs.update(patch_size=512, step_size=256, patch_level=0, mpp=0.5, native_mpp=0.25)
    return path


def write_atlaspatch(folder):
    (folder / "patches").mkdir()
    with h5py.File(path := folder / "patches/a.1.h5", "w") as file:
        file["features/uni"] = FEATURES
        file["coords"] = np.column_stack([COORDS, np.tile([256, 256, 1], (4, 1))])
        file.attrs.update(patch_size=256, patch_size_level0=512, level0_width=8192, level0_height=8192)
    return path


def write_slide2vec(folder):
    for name in ("tile_embeddings", "tiles"):
        (folder / name).mkdir()
    torch.save(torch.from_numpy(FEATURES), path := folder / "tile_embeddings/a.1.pt")
    (folder / "tile_embeddings/a.1.meta.json").write_text('{"encoder_name": "uni"}')
    np.savez(folder / "tiles/a.1.coordinates.npz", x=COORDS[:, 0], y=COORDS[:, 1])
    about = '{"slide": {"base_spacing_um": 0.25}, "tiling": {"tile_size_lv0": 512}}'
    (folder / "tiles/a.1.coordinates.meta.json").write_text(about)
    return path


@pytest.mark.parametrize(
    ("write", "pixel_um", "encoder"),
    [(write_mussel, (0.25, 0.25), ""), (write_atlaspatch, None, "uni"), (write_slide2vec, (0.25, 0.25), "uni")],
)
def test_newer_tools_tiles_land_in_their_places(write, pixel_um, encoder, tmp_path):
    bag = read_bag(path := write(tmp_path))
    assert (bag.layout.coords.tolist(), bag.layout.tile_size, bag.notes) == (COORDS.tolist(), (512, 512), ())
    assert (bag.layout.pixel_um, bag.extractor, find_feature_files(tmp_path)) == (pixel_um, encoder, [path])
    assert np.array_equal(bag.features, FEATURES)


def test_one_of_several_encoders_is_never_picked(tmp_path):
    with h5py.File(path := write_atlaspatch(tmp_path), "a") as file:
        file["features/conch"] = FEATURES
    with pytest.raises(FeatureError, match="several encoders: conch, uni"):
        read_bag(path)


def test_one_vector_for_a_slide_is_a_bag_of_one_without_a_place(tmp_path):
    with h5py.File(tmp_path / "trident.h5", "w") as file:
        file["features"], file["coords"] = FEATURES[1], COORDS
    with h5py.File(tmp_path / "stamp.h5", "w") as file:
        file["feats"] = FEATURES[1]
        file.attrs.update(stamp_version="2.5.0", encoder="titan", feat_type="slide")
    np.save(tmp_path / "bare.npy", FEATURES[1])
    torch.save(torch.from_numpy(FEATURES[1]), tmp_path / "tensor.pt")
    bags = list(map(read_bag, find_feature_files(tmp_path)))
    assert [(bag.features.tolist(), bag.layout, bag.notes) for bag in bags] == [([[3, 4, 5]], None, ())] * 4
    assert bags[1].extractor == "a slide encoder (titan)"
