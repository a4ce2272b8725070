"""Confidence intervals, and tests of whether a difference is significant."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from napari_mvh.arrays import Floats
from napari_mvh.metrics.resampling import point_estimate

LEVEL = 0.05
_DIGITS = 12
"""Differences are rounded, so that sums taken in another order still tie."""


def interval(resampled: Floats) -> list[float] | None:
    """Return the 95% percentile confidence interval, from the resamples in which the metric is defined."""
    known = resampled[np.isfinite(resampled)]
    return np.percentile(known, [2.5, 97.5]).tolist() if len(known) else None


def with_intervals(resampled: Mapping[str, Floats]) -> dict[str, Any]:
    """Return each metric by its name, and the confidence intervals under `intervals`. An undefined one is None."""
    figures = {name: point_estimate(values) for name, values in resampled.items()}
    return figures | {"intervals": {name: interval(values[1:]) for name, values in resampled.items()}}


def bootstrap_p(differences: Floats) -> float:
    """Return a two-sided p-value: twice the share of the resamples on the rarer side of zero.

    A tie counts for both sides, and the result is never 0.
    """
    known = differences[np.isfinite(differences)].round(_DIGITS)
    rarer = min(np.count_nonzero(known <= 0), np.count_nonzero(known >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (len(known) + 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's correction, which bounds the chance of any false positive among all the tests."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    # The smallest of n is multiplied by n, the next by n − 1, and none may fall below one before it.
    factors = np.arange(len(order), 0, -1)
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * factors)
    return corrected.clip(max=1).tolist()


def wilcoxon(differences: Floats) -> tuple[float, float]:
    """Return the two-sided signed-rank test's p, and the smallest p that this many untied differences could give."""
    untied = differences.round(_DIGITS)
    untied = untied[untied != 0]
    if len(untied) < 2:
        return 1.0, 1.0
    return float(stats.wilcoxon(untied).pvalue), 2 / 2 ** len(untied)
