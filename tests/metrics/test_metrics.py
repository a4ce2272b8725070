import numpy as np
import pytest
import shapely
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from napari_mvh.features.bag import Layout
from napari_mvh.metrics import classification, localisation, significance
from napari_mvh.metrics.localisation import SlideHits
from napari_mvh.metrics.resampling import Resamples
from napari_mvh.metrics.tissue_classes import tile_class_metrics
from napari_mvh.results.evaluation.held_out import locate


def test_auc_of_a_worked_example_with_a_tie():
    # Of the four pairs, three are ordered rightly and one is tied.
    assert classification.binary_auc(np.array([0, 0, 1, 1], bool), np.array([0.1, 0.4, 0.4, 0.8])) == 3.5 / 4
    assert classification.binary_auc(np.ones(3, bool), np.arange(3.0)) is None


def test_macro_auc_and_balanced_accuracy_match_scikit_learn():
    rng = np.random.default_rng(0)
    labels, probabilities = rng.choice(3, 200, p=[0.6, 0.3, 0.1]), rng.dirichlet(np.ones(3), 200)
    calls = probabilities.argmax(1)
    assert classification.auc(labels, probabilities) == pytest.approx(
        roc_auc_score(labels, probabilities, multi_class="ovr")
    )
    assert Resamples.none(200).balanced_accuracy(labels, calls)[0] == pytest.approx(
        balanced_accuracy_score(labels, calls)
    )


def test_ece_of_a_worked_example():
    # Two slides at 0.95, both right, are 0.05 off; three at 0.65, one right, are 0.65 - 1/3 off.
    probabilities = np.array([[0.95, 0.05], [0.05, 0.95], [0.65, 0.35], [0.65, 0.35], [0.35, 0.65]])
    expected = 2 / 5 * 0.05 + 3 / 5 * (0.65 - 1 / 3)
    assert Resamples.none(5).calibration_error(np.array([0, 1, 0, 1, 0]), probabilities)[0] == pytest.approx(expected)


def test_more_slides_of_the_same_patients_do_not_narrow_the_interval():
    right = np.arange(100) % 2

    def interval_with(slides_each):
        patients = np.repeat([f"{n:03}" for n in range(100)], slides_each)
        calls = np.repeat(right, slides_each)
        return significance.interval(Resamples(patients, 2000).accuracy(np.ones_like(calls), calls)[1:])

    once, five_times = interval_with(1), interval_with(5)
    assert once == five_times == pytest.approx((0.5 - 1.96 * 0.05, 0.5 + 1.96 * 0.05), abs=0.015)


def test_tiles_count_by_their_centre_and_dropped_ones_score_zero():
    coords = np.array([(0, 0), (10, 0), (30, 0)])
    positive, dropped = localisation.tile_truth(shapely.box(6, 0, 29, 10), coords, (10, 10))
    assert (positive.tolist(), dropped) == ([False, True, False], 1)
    located = locate(shapely.box(6, 0, 29, 10), Layout(coords, (10, 10)), np.array([[0.2], [0.9], [0.3]]))
    assert classification.binary_auc(located.positive, located.scores) == 0.5


def test_a_tissue_map_without_held_out_tiles_has_no_metrics():
    found = tile_class_metrics(np.zeros(0, int), np.zeros((0, 2)), "ab")
    assert {found[name] for name in ("auc", "accuracy", "balanced_accuracy", "ece")} == {None}
    assert found["by_class"]["a"] == {"tiles": 0, "auc": None, "sensitivity": None, "precision": None}


def test_lesions_follow_camelyon16():
    joined = [shapely.box(0, 0, 200, 200), shapely.box(260, 0, 460, 200)]  # 60 µm apart
    ring = shapely.box(2000, 0, 2600, 600).difference(shapely.box(2100, 100, 2500, 500))
    isolated_cells, missed = shapely.box(4000, 0, 4100, 100), shapely.box(6000, 0, 6400, 400)
    detections = {(100, 100): 0.5, (400, 225): 0.8, (2300, 300): 0.7, (4050, 50): 0.9, (400, 255): 0.6, (-900, 0): 0.1}
    hits = localisation.match_detections(
        shapely.union_all([*joined, ring, isolated_cells, missed]),
        np.array(list(detections)),
        np.array([*detections.values()]),
    )
    assert sorted(hits.lesion_scores) == [-np.inf, 0.7, 0.8]
    assert hits.false_scores == [0.6, 0.1]


def test_froc_of_a_worked_example():
    # On two slides: one lesion of four before any false positive, two from 0.5 a slide, three from 1.5 on.
    slides = [SlideHits([0.9, 0.7, 0.3, -np.inf], [0.8]), SlideHits([], [0.5, 0.4])]
    assert localisation.froc(slides) == pytest.approx((1 + 2 + 2 + 3 + 3 + 3) / 4 / 6)
    assert localisation.froc([SlideHits([], [0.5])]) is None
