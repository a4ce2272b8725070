"""The statistics of a study, against statsmodels, SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import survdiff

from napari_mvh.metrics.resampling import Resamples
from napari_mvh.metrics.survival import hazard_ratio, kaplan_meier, log_rank_p


@pytest.fixture(params=[1, 40], ids=["many ties", "few ties"])
def followed(request):
    """Risks, and the times and events that they lead to."""
    rng = np.random.default_rng(request.param)
    risks = rng.normal(size=150).round(1)
    happens, leaves = rng.exponential(np.exp(-0.7 * risks)), rng.exponential(1.5, 150)
    return np.ceil(4 * request.param * np.minimum(happens, leaves)), happens <= leaves, risks


def each_resample(count, patients=None):
    """Resamples, and for each the rows that it drew."""
    resamples = Resamples(patients or list(map(str, range(count))), 3)
    return resamples, [np.repeat(range(count), own[resamples.patient_of].astype(int)) for own in resamples.counts]


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_kaplan_meier_and_its_band(followed):
    times, events, _ = followed
    curve = kaplan_meier(times, events)
    theirs = stats.ecdf(stats.CensoredData.right_censored(times, ~events)).sf
    band = theirs.confidence_interval(method="log-log")
    np.testing.assert_allclose(curve.survival, theirs.evaluate(curve.times))
    inside = (curve.survival > 0) & (curve.survival < 1)
    for ours, side in ((curve.low, band.low), (curve.high, band.high)):
        np.testing.assert_allclose(ours[inside], side.evaluate(curve.times)[inside], atol=1e-6)


def test_the_log_rank_test_and_the_hazard_ratios(followed):
    times, events, risks = followed
    assert log_rank_p(times, events, risks > 0.9) == pytest.approx(survdiff(times, events, risks > 0.9)[1], rel=1e-5)
    for values in (risks, (risks > 0) * 1.0):
        theirs = PHReg(times, values[:, None], events, ties="efron").fit()
        expected = (*np.exp([*theirs.params, *theirs.conf_int()[0]]), *theirs.pvalues)
        assert hazard_ratio(times, events, values) == pytest.approx(expected, rel=1e-4)


def test_groups_that_cannot_be_compared_give_no_figure():
    times, group = np.arange(8.0), np.arange(8) < 4
    assert hazard_ratio(times, group, group * 1.0) is None  # nobody in the other group has an event
    assert hazard_ratio(times, group, np.ones(8)) is None
    assert log_rank_p(times, group, np.ones(8, bool)) is None


def test_concordance_counts_the_pairs_whose_order_is_known(followed):
    times, events, risks = followed
    resamples, drawn = each_resample(150)
    for rows, ours in zip(drawn, resamples.concordance(times, events, risks), strict=True):
        pairs = [(a, b) for a in rows[events[rows]] for b in rows if (times[a], 0) < (times[b], not events[b])]
        assert ours == pytest.approx(np.mean([(risks[a] > risks[b]) + (risks[a] == risks[b]) / 2 for a, b in pairs]))
    uncensored = resamples.concordance(times, np.ones(150, bool), risks)[0]
    assert uncensored == pytest.approx((1 + stats.somersd(-times, risks).statistic) / 2)


def test_decisions_agreement_and_correlation_in_each_resample():
    rng = np.random.default_rng(0)
    grades = rng.integers(0, 4, 120)
    scores = (grades + rng.normal(size=120)).round(1)
    calls, positive, called = scores.round().clip(0, 3).astype(int), grades > 1, scores > 1
    resamples, drawn = each_resample(120, [str(row // 2) for row in range(120)])
    ours = resamples.decisions(positive, called, scores) | {
        "kappa": resamples.quadratic_kappa(grades, calls),
        "r": resamples.correlation(grades + 1e6, scores),
        "r2": resamples.explained_share(grades * 1.0, scores),
    }
    for number, rows in enumerate(drawn):
        assert {name: values[number] for name, values in ours.items()} == pytest.approx(
            {
                "sensitivity": metrics.recall_score(positive[rows], called[rows]),
                "specificity": metrics.recall_score(~positive[rows], ~called[rows]),
                "ppv": metrics.precision_score(positive[rows], called[rows]),
                "npv": metrics.precision_score(~positive[rows], ~called[rows]),
                "auprc": metrics.average_precision_score(positive[rows], scores[rows]),
                "kappa": metrics.cohen_kappa_score(grades[rows], calls[rows], weights="quadratic"),
                "r": stats.pearsonr(grades[rows], scores[rows]).statistic,
                "r2": metrics.r2_score(grades[rows], scores[rows]),
            }
        )
