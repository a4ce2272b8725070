import numpy as np

import napari_mvh
from napari_mvh.cohorts.feature_files import write_bag
from napari_mvh.models.familiarity import Familiarity
from tests.helpers import QUICK, planted_bag, write_cohort


def test_a_tile_that_breaks_the_training_tiles_correlations_is_unfamiliar():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 40))
    training, validation, fresh = (
        rng.normal(size=(2000, 5)) @ mixing + 0.1 * rng.normal(size=(2000, 40)) for _ in "abc"
    )
    summary = Familiarity.fit(training, validation)
    assert 0.015 < summary.unfamiliar(fresh).mean() < 0.05
    assert summary.unfamiliar(rng.permuted(fresh, axis=0)).all()  # each feature alone is as usual
    assert Familiarity.fit(training, validation[:5]) is None


def test_a_trained_model_carries_its_summary_and_will_not_commit_on_strange_tissue(tmp_path):
    napari_mvh.train(*write_cohort(tmp_path), tmp_path / "out", split="part", **QUICK)
    bag, _ = planted_bag(np.random.default_rng(5), 1)
    write_bag(tmp_path / "usual.h5", bag)
    bag.features[:32, 8:] += 4
    write_bag(tmp_path / "strange.h5", bag)
    usual, strange = (napari_mvh.analyse(tmp_path / f"{name}.h5", tmp_path / "out") for name in ("usual", "strange"))
    assert ["unfamiliar tissue" in str(each.warnings) for each in (usual, strange)] == [False, True]
    assert strange.unfamiliar[:32].all()
    assert strange.uncertain
