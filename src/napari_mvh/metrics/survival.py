"""Survival statistics. A patient without an event is censored, which means that only a lower bound is known."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from napari_mvh.arrays import Floats, Integers, Mask

_Z_95 = 1.959964
_LARGEST_LOG_RATIO = 10.0


class KaplanMeier(NamedTuple):
    """A survival curve, with a row for each time at which a patient had an event or was censored."""

    times: Floats
    at_risk: Integers
    events: Integers
    survival: Floats
    low: Floats
    high: Floats


class HazardRatio(NamedTuple):
    ratio: float
    low: float
    high: float
    p: float


def _counts(times: Floats, events: Mask, at: Floats) -> tuple[Integers, Integers]:
    """Count the patients at risk just before each of the times `at`, and those who had the event at that time."""
    happened = np.sort(times[events])
    at_risk = len(times) - np.searchsorted(np.sort(times), at)
    return at_risk, np.searchsorted(happened, at, "right") - np.searchsorted(happened, at)


def cumulative_hazard(times: Floats, events: Mask) -> Floats:
    """Return the Nelson-Aalen estimate of the cumulative hazard at each patient's own time."""
    distinct, place = np.unique(times, return_inverse=True)
    at_risk, happened = _counts(times, events, distinct)
    return np.cumsum(happened / at_risk)[place]


def kaplan_meier(times: Floats, events: Mask) -> KaplanMeier:
    """Estimate the survival curve, with Greenwood's 95% band on the log-log scale, which stays between 0 and 1."""
    distinct = np.unique(times)
    at_risk, happened = _counts(times, events, distinct)
    survival = np.cumprod(1 - happened / at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.sqrt(np.cumsum(happened / (at_risk * (at_risk - happened)))) / -np.log(survival)
    factor = np.exp(_Z_95 * np.where(np.isfinite(spread), spread, 0))
    return KaplanMeier(distinct, at_risk, happened, survival, survival**factor, survival ** (1 / factor))


def log_rank_p(times: Floats, events: Mask, in_group: Mask) -> float | None:
    """Return the log-rank test's p for a group against the rest, or None if no event fell while both were at risk."""
    distinct = np.unique(times[events])
    at_risk, happened = _counts(times, events, distinct)
    own_at_risk, own_happened = _counts(times[in_group], events[in_group], distinct)
    share = own_at_risk / at_risk
    variance = (happened * share * (1 - share) * (at_risk - happened) / np.maximum(at_risk - 1, 1)).sum()
    return float(special.chdtrc(1, (own_happened - happened * share).sum() ** 2 / variance)) if variance else None


def hazard_ratio(times: Floats, events: Mask, values: Floats) -> HazardRatio | None:
    """Fit a Cox model of one variable, with Efron's rule for ties and Wald's confidence interval.

    Returns None if the ratio is not finite.
    """
    order = np.argsort(times, kind="stable")
    times, events, values = times[order], events[order], values[order] - values.mean()
    _, first, tie_of, tied = np.unique(times[events], return_index=True, return_inverse=True, return_counts=True)
    starts = np.searchsorted(times, times[events])
    # Of d tied events, the k-th sees a risk set that has already lost k/d of each of them.
    lost = (np.arange(len(starts)) - first[tie_of]) / tied[tie_of]

    def slope_and_curvature(log_ratio: float) -> tuple[float, float]:
        weights = np.exp(log_ratio * values)
        total, linear, square = (
            np.cumsum(terms[::-1])[::-1][starts] - lost * np.bincount(tie_of, terms[events])[tie_of]
            for terms in (weights, weights * values, weights * values**2)
        )
        return (values[events] - linear / total).sum(), (square / total - (linear / total) ** 2).sum()

    if not events.any() or not np.ptp(values):
        return None
    limit = _LARGEST_LOG_RATIO / np.ptp(values) * max(1, np.ptp(values) / values.std() / 2)
    if not slope_and_curvature(-limit)[0] > 0 > slope_and_curvature(limit)[0]:
        return None
    best = optimize.brentq(lambda log_ratio: slope_and_curvature(log_ratio)[0], -limit, limit)
    error = slope_and_curvature(best)[1] ** -0.5
    ratio, low, high = np.exp(np.clip(best + _Z_95 * error * np.array([0, -1, 1]), -700, 700)).tolist()
    return HazardRatio(ratio, low, high, float(2 * special.ndtr(-abs(best) / error)))
