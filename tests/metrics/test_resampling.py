import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from napari_mvh.metrics import localisation, significance
from napari_mvh.metrics.resampling import Resamples

SLIDES = 60


@pytest.fixture
def resamples():
    return Resamples([f"p{number}" for number in np.random.default_rng(0).integers(35, size=SLIDES)], 12)


def spelt_out(resamples):
    """Each resample's slides, as often as they were drawn."""
    return [np.repeat(np.arange(SLIDES), counts[resamples.patient_of].astype(int)) for counts in resamples.counts]


def test_the_first_resample_is_the_cohort_and_the_rest_draw_as_many_patients(resamples):
    assert (resamples.counts[0] == 1).all()
    assert (resamples.counts.sum(1) == resamples.counts.shape[1]).all()
    assert len(np.unique(resamples.counts, axis=0)) == 13


def test_slide_metrics_equal_those_of_the_slides_drawn(resamples):
    rng = np.random.default_rng(1)
    labels, calls = rng.integers(3, size=(2, SLIDES))
    probabilities = rng.multinomial(8, [1 / 3] * 3, SLIDES) / 8  # with many ties
    drawn = spelt_out(resamples)
    assert resamples.auc(labels, probabilities) == pytest.approx(
        [roc_auc_score(labels[rows], probabilities[rows], multi_class="ovr") for rows in drawn]
    )
    assert resamples.accuracy(labels, calls) == pytest.approx([(labels == calls)[rows].mean() for rows in drawn])
    assert resamples.balanced_accuracy(labels, calls) == pytest.approx(
        [balanced_accuracy_score(labels[rows], calls[rows]) for rows in drawn]
    )
    assert resamples.calibration_error(labels, probabilities) == pytest.approx(
        [Resamples.none(len(rows)).calibration_error(labels[rows], probabilities[rows])[0] for rows in drawn]
    )


def test_tile_metrics_equal_those_of_the_slides_drawn(resamples):
    rng, known = np.random.default_rng(2), np.arange(10, SLIDES)
    positive, scores = rng.random((SLIDES, 9)) < 0.1, rng.random((SLIDES, 9)).round(1)
    hits = [
        localisation.SlideHits(rng.choice([-np.inf, 0.2, 0.5, 0.9], row % 3).tolist(), list(scores[row, : row % 7]))
        for row in range(SLIDES)
    ]
    drawn = [rows[rows >= 10] for rows in spelt_out(resamples)]
    assert resamples.tile_auc(known.repeat(9), positive[known].ravel(), scores[known].ravel()) == pytest.approx(
        [roc_auc_score(positive[rows].ravel(), scores[rows].ravel()) for rows in drawn]
    )
    assert resamples.froc(known, hits[10:]) == pytest.approx(
        [localisation.froc([hits[row] for row in rows]) for rows in drawn]
    )


def test_a_resample_that_lacks_a_class_has_no_auc():
    resamples = Resamples(["a", "b"], 20)
    values = resamples.auc(np.array([0, 1]), np.eye(2))
    assert np.array_equal(np.isnan(values), (resamples.counts == 0).any(1))
    assert significance.interval(values) == [1, 1]


def test_the_paired_interval_is_scipys():
    rng = np.random.default_rng(3)
    labels = np.arange(200) % 2
    first = labels + rng.normal(size=200)
    second = first + rng.normal(size=200) / 2
    resamples = Resamples([f"{row:03}" for row in range(200)], 4000)
    ours = np.subtract(*(resamples.auc(labels, np.c_[-scores, scores]) for scores in (first, second)))

    def difference(labels, first, second, axis):
        gained = stats.rankdata(first, axis=axis) - stats.rankdata(second, axis=axis)
        return (gained * labels).sum(axis) / (labels.sum(axis) * (1 - labels).sum(axis))

    theirs = stats.bootstrap(
        (labels, first, second), difference, paired=True, n_resamples=2000, method="percentile", random_state=rng
    )
    assert significance.interval(ours[1:]) == pytest.approx(list(theirs.confidence_interval), abs=0.004)


def test_p_values_worked_by_hand():
    assert significance.bootstrap_p(np.r_[np.ones(96), 0, -1, -1, np.nan]) == pytest.approx(2 * 4 / 100)
    assert significance.bootstrap_p(np.full(99, 1e-16)) == 1
    assert significance.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert significance.wilcoxon(np.array([1.0, 2, 3, 4, 5, 0])) == pytest.approx((2 / 32, 2 / 32))
    # Of the 64 ways to sign six ranks, three have a negative sum of at most 2: none, {1} and {2}.
    assert significance.wilcoxon(np.array([1.0, -2, 3, 4, 5, 6])) == pytest.approx((6 / 64, 2 / 64))
    assert significance.wilcoxon(np.zeros(4)) == (1, 1)
