"""Whether a difference is more than noise."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from napari_mvh.arrays import Floats

LEVEL = 0.05
_DIGITS = 12
"""Differences are rounded, so that sums taken in another order still tie."""


def interval(resampled: Floats) -> list[float] | None:
    """The middle 95% of the values that are known."""
    known = resampled[np.isfinite(resampled)]
    return np.percentile(known, [2.5, 97.5]).tolist() if len(known) else None


def with_intervals(resampled: Mapping[str, Floats]) -> dict[str, Any]:
    """Each figure by its name, and under `intervals` theirs. One that the slides cannot give is None."""
    figures = {name: float(values[0]) if np.isfinite(values[0]) else None for name, values in resampled.items()}
    return figures | {"intervals": {name: interval(values[1:]) for name, values in resampled.items()}}


def bootstrap_p(differences: Floats) -> float:
    """A two-sided p-value: twice the share of resamples on the rarer side of zero.

    A tie counts against either side, and the result is never 0.
    """
    known = differences[np.isfinite(differences)].round(_DIGITS)
    rarer = min(np.count_nonzero(known <= 0), np.count_nonzero(known >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (len(known) + 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false finding among all of them stays under the level."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    # The smallest of n is multiplied by n, the next by n − 1, and none may fall below one before it.
    factors = np.arange(len(order), 0, -1)
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * factors)
    return corrected.clip(max=1).tolist()


def wilcoxon(differences: Floats) -> tuple[float, float]:
    """The two-sided signed-rank test's p, and the least that so many untied differences could have given."""
    untied = differences.round(_DIGITS)
    untied = untied[untied != 0]
    if len(untied) < 2:
        return 1.0, 1.0
    return float(stats.wilcoxon(untied).pvalue), 2 / 2 ** len(untied)
