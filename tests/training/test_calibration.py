import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score as balanced_accuracy

from napari_mvh.metrics.resampling import Resamples
from napari_mvh.models.tasks.calibration import choose_roi_threshold, fit_calibration, fit_rule
from napari_mvh.models.tasks.registry import task_for


def slides(seed, count, rare_share=0.15):
    """Labels, and the logits that are exactly right for them."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(count) < rare_share).astype(int)
    log_odds = 2 * rng.normal(2 * labels - 1) + np.log(rare_share / (1 - rare_share))
    return labels, np.c_[np.zeros(count), log_odds]


def test_calibration_undoes_overconfidence():
    labels, logits = slides(0, 4000)
    calibration = fit_calibration(5 * logits + [0, 3], labels)
    labels, logits = slides(1, 4000)
    assert calibration.scale == pytest.approx(0.2, rel=0.1)
    assert Resamples.none(4000).calibration_error(labels, calibration.apply(5 * logits + [0, 3]))[0] < 0.02


def test_four_separable_slides_give_no_certainty():
    logits = np.array([[9.0, -9], [9, -9], [-9, 9], [-9, 9]])
    assert fit_calibration(logits, np.array([0, 0, 1, 1])).apply(logits).max() == pytest.approx(0.75, abs=0.01)


def test_the_rule_bounds_sure_errors_in_each_class_and_minds_the_rare_one():
    labels, logits = slides(0, 4000)
    rule = fit_rule(softmax(logits, axis=1), labels, error_rate=0.05)
    labels, logits = slides(1, 4000)
    calls, uncertain = np.array([rule.decide(row) for row in softmax(logits, axis=1)]).T
    for label in (0, 1):
        assert 0.03 < ((calls != label) & (uncertain == 0))[labels == label].mean() < 0.07
    assert balanced_accuracy(labels, calls) > balanced_accuracy(labels, logits.argmax(1)) + 0.05


def test_a_weak_model_does_not_call_half_of_all_slides_the_rarest_class():
    rng, shares = np.random.default_rng(0), np.array([0.52, 0.28, 0.165, 0.035])
    probabilities = softmax(np.log(shares) + rng.normal(size=(1300, 4)) * [0.1, 0.1, 0.1, 0.4], axis=1)
    labels = (rng.random((1300, 1)) > probabilities.cumsum(1)).sum(1)
    rule = fit_rule(probabilities[:650], labels[:650], error_rate=0.05)
    calls = np.array([rule.decide(row)[0] for row in probabilities[650:]])
    assert (calls == 3).mean() < 2 * shares[3] < 0.3 < ((probabilities / shares).argmax(1) == 3).mean()
    assert (calls == labels[650:]).mean() > (labels[650:] == 0).mean() - 0.04


@pytest.mark.parametrize("wanted", [0.6, 0.95])
def test_an_operating_point_finds_the_wanted_share_of_new_positives(wanted):
    labels, logits = slides(0, 8000)
    rule = task_for("ab", "a").fit_rule(softmax(logits, axis=1), labels, 0.05, wanted)
    labels, logits = slides(1, 8000)
    calls = np.array([rule.decide(row)[0] for row in softmax(logits, axis=1)])
    assert calls[labels == 1].mean() == pytest.approx(wanted, abs=0.03)


def test_the_roi_threshold_clears_negative_slides():
    assert choose_roi_threshold(np.array([0.65, 0.75, 0.99, 0.99]), np.array([0, 0, 1, 1], bool)) == 0.8
