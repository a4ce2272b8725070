"""Kaplan-Meier curves by risk group."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_mvh.metrics.survival import kaplan_meier
from napari_mvh.models.tasks.survival import times_and_events
from napari_mvh.results.evaluation.figures import Figures
from napari_mvh.results.evaluation.verdicts import Verdicts
from napari_mvh.results.reports.charts import Chart, colour

_COLOURS = (colour(2), colour(5))
_HEADER = ("group", "time", "at_risk", "events", "survival", "low", "high")


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def survival_curves(patients: Verdicts, figures: Figures) -> Chart:
    figure = Figure((4.4, 3.9), layout="constrained")
    axes, counts = figure.subplots(2, sharex=True, height_ratios=[7, 1])
    times, events = times_and_events(patients.targets)
    ticks = [tick for tick in MaxNLocator(5).tick_values(0, times.max()) if 0 <= tick <= times.max()]
    rows = []
    for group, name in enumerate(patients.task.verdicts):
        own = patients.calls == group
        shade = _COLOURS[group]
        for tick in ticks:
            counts.text(tick, group, (times[own] >= tick).sum(), ha="center", va="center", color=shade, fontsize=8)
        if not own.any():
            continue
        curve = kaplan_meier(times[own], events[own])
        x, (y, low, high) = np.r_[0, curve.times], (np.r_[1, values] for values in curve[3:])
        axes.step(x, y, where="post", color=shade, label=name)
        axes.fill_between(x, low, high, step="post", color=shade, alpha=0.15, linewidth=0)
        is_censored = np.isin(curve.times, times[own & ~events])
        axes.plot(curve.times[is_censored], curve.survival[is_censored], "|", color=shade, markersize=4, mew=0.6)
        rows += [[name, *row] for row in zip(*curve, strict=True)]
    axes.set(ylim=(0, 1.02), ylabel="Share without an event", xticks=ticks)
    axes.set_title("\n".join(_statistics(figures)), fontsize=9)
    axes.tick_params(labelbottom=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    counts.set(ylim=(1.6, -0.6), yticks=[], xlabel="Time, in the table's unit")
    counts.set_ylabel("At risk", fontsize=8)
    counts.tick_params(bottom=False, labelbottom=False)
    counts.spines[:].set_visible(False)
    caption = "Kaplan-Meier curves with 95% bands. The groups are split at the validation median; ticks mark censoring"
    return Chart("kaplan-meier", caption, figure, _HEADER, rows)


def _statistics(figures: Figures) -> list[str]:
    lines = []
    if figures["hazard_ratio"] is not None:
        low, high = figures["intervals"]["hazard_ratio"]
        lines.append(f"Hazard ratio {figures['hazard_ratio']:.2f} ({low:.2f} to {high:.2f})")
    if figures["log_rank_p"] is not None:
        lines.append(f"Log-rank {p_value(figures['log_rank_p'])}")
    return lines
