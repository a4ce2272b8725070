"""Corrections of each kind of model, on bags with a planted signal."""

from dataclasses import replace

import numpy as np
import pytest

import napari_mvh
from napari_mvh.models.examples import UNKNOWN
from napari_mvh.models.model import Model
from napari_mvh.progress import finish, in_one_step
from napari_mvh.training.fine_tuning import Lesson, corrected
from napari_mvh.training.teaching import teach
from tests.helpers import QUICK, planted_bag, write_cohort
from tests.training.shortcuts import no_charts  # noqa: F401


def tuned(model, lessons):
    return finish(corrected(model, [in_one_step("", lambda lesson=lesson: lesson) for lesson in lessons]))


def of_another_kind(rng, label):
    """Its lesion shows in features in which the training slides' did not."""
    bag, lesion = planted_bag(rng, label)
    return replace(bag, features=np.roll(bag.features, 6, axis=1)), lesion


@pytest.mark.parametrize(
    "options", [{"folds": 2}, {"split": "part", "fusion": "projection", "negative": ""}], ids=["ensemble", "subtyper"]
)
def test_a_model_learns_what_it_got_wrong_and_nothing_from_agreement(options, tmp_path):
    features, table = write_cohort(tmp_path, 24)
    napari_mvh.train(features, table, tmp_path / "model", **QUICK, width=16, **options)
    old, rng = Model.load(tmp_path / "model/model.mvh"), np.random.default_rng(1)
    slides = [of_another_kind(rng, number % 2) for number in range(32)]

    def tumour(model):
        return np.array([model.predict(bag).probabilities[1] for bag, _ in slides[16:]])

    before = tumour(old)
    silent = [Lesson(bag, UNKNOWN, np.full(len(bag), UNKNOWN)) for bag, _ in slides[:4]]
    assert tumour(tuned(old, silent)) == pytest.approx(before, abs=1e-3)
    lessons = [Lesson(bag, int(lesion.any()), lesion.astype(int)) for bag, lesion in slides[:16]]
    tuned(old, lessons).save(tmp_path / "new.mvh")
    after = tumour(Model.load(tmp_path / "new.mvh"))
    assert after[1::2].mean() - after[::2].mean() > before[1::2].mean() - before[::2].mean() + 0.01
    assert tumour(old) == pytest.approx(before)


def test_a_tissue_map_learns_from_outlined_tiles():
    rng = np.random.default_rng(0)
    bag, lesion = planted_bag(rng, 1)
    old = teach(bag, {"a": np.flatnonzero(~lesion), "b": np.flatnonzero(lesion)}, None)
    (bag, lesion), *others = (of_another_kind(rng, 1) for _ in range(20))
    new = tuned(old, [Lesson(other, UNKNOWN, inside.astype(int)) for other, inside in others])
    right = [(model.predict(bag).tile_scores.argmax(1) == lesion)[lesion].mean() for model in (old, new)]
    assert right[0] < 0.6 < right[1]
