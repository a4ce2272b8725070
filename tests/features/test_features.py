from contextlib import closing

import h5py
import numpy as np
import pytest

from napari_mvh.errors import MvhError
from napari_mvh.features.bag import Bag, Layout
from napari_mvh.features.feature_cache import CachedTile, FeatureCache
from napari_mvh.features.feature_files import read_bag, write_bag
from napari_mvh.features.recipe import Recipe
from napari_mvh.models.card import read_card
from napari_mvh.models.catalogue import find_model


@pytest.fixture
def recipe():
    return Recipe(feature_spec=read_card(find_model("phantom")).feature_spec)


def test_a_bag_comes_back_in_raster_order_with_tridents_attributes(tmp_path, recipe):
    layout = Layout(np.array([(0, 64), (64, 0)]), (64, 64), (0.5, 0.5), (200, 100))
    write_bag(tmp_path / "a.h5", Bag(np.array([[1.0], [2.0]]), layout, recipe))
    bag = read_bag(tmp_path / "a.h5")
    assert (bag.features.tolist(), bag.layout.coords.tolist()) == ([[2], [1]], [[64, 0], [0, 64]])
    assert (bag.recipe, bag.layout.pixel_um) == (recipe, (0.5, 0.5))
    with h5py.File(tmp_path / "a.h5") as file:
        attributes = file["coords"].attrs
        assert [attributes[key] for key in ("patch_size_level0", "level0_magnification", "level0_width")] == [
            64,
            20,
            200,
        ]


def test_tridents_own_file_is_read(data):
    bag = read_bag(data / "features/trident/cmu-1-small-region.h5")
    assert (bag.width, bag.layout.tile_size, bag.recipe) == (512, (224, 224), None)


@pytest.mark.parametrize(
    ("datasets", "attributes", "cause"),
    [
        ({"other": [[1.0]]}, {}, "no 'features'"),
        ({"features": [[1.0], [np.nan]]}, {}, "NaN or infinite features in 1 rows, from row 1"),
        ({"features": [[1.0]], "coords": [[0, 0], [1, 1]]}, {}, "coords of shape"),
        ({"features": [[1.0]]}, {"format_version": 99}, "Upgrade"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, datasets, attributes, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(datasets)
        file.attrs.update(attributes)
    with pytest.raises(MvhError, match=cause):
        read_bag(tmp_path / "a.h5")


def test_the_cache_is_keyed_by_slide_pixel_size_and_recipe(recipe):
    other = Recipe(feature_spec=recipe.feature_spec.model_copy(update={"tile_px": 96}))
    with closing(FeatureCache("a", (0.5, 0.5), recipe)) as cache:
        cache.store([((1, 2), CachedTile(0.1, np.tri(8, dtype=bool), np.ones(4), np.ones(3)))])
    for key, cells in [(("a", (0.5, 0.5), recipe), [(1, 2)]), (("b", (0.5, 0.5), recipe), []),
                       (("a", (0.4, 0.4), recipe), []), (("a", (0.5, 0.5), other), [])]:  # fmt: skip
        with closing(FeatureCache(*key)) as cache:
            assert list(cache.load()) == cells


def test_a_damaged_cache_starts_afresh(recipe):
    with closing(FeatureCache("a", (0.5, 0.5), recipe)) as cache:
        cache.path.parent.mkdir(parents=True)
        cache.path.write_bytes(b"not a database" * 100)
        assert cache.load() == {}
        cache.store([((0, 0), CachedTile(0.0, np.tri(8, dtype=bool), np.arange(4), None))])
        std, blurred, appearance, features = cache.load()[0, 0]
        assert (std, appearance.tolist(), features, cache.problem) == (0, [0, 1, 2, 3], None, "")
        assert np.array_equal(blurred, np.tri(8))
