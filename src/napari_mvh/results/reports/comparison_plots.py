"""The charts of a comparison."""

import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from napari_mvh.results.evaluation.comparison import MEASURES, Record
from napari_mvh.results.reports.charts import colour, plain

_PANELS_IN_A_ROW = 4
_VERDICT_COLOURS = {"higher": colour(2), "lower": colour(5)}


def differences(entries: Sequence[Record], measures: Sequence[str]) -> Figure:
    """Plot the entries' differences from the reference, a panel for each metric. Significant ones are in colour."""
    figure = Figure((2.4 + 2.8 * len(measures), 0.9 + 0.24 * len(entries)), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, measure in zip(panels, measures, strict=True):
        axes.axvline(0, color="black", linewidth=0.8)
        for row, entry in enumerate(entries):
            if (difference := entry["differences"].get(measure)) and difference["interval"]:
                shade = _VERDICT_COLOURS.get(difference["verdict"], "grey")
                axes.plot(difference["interval"], [row, row], color=shade)
                axes.plot(difference["value"], row, "o", color=shade, markersize=5)
        axes.set_title(MEASURES[measure], fontsize=9)
        axes.locator_params(axis="x", nbins=5)
        axes.tick_params(labelsize=8, left=False)
        axes.spines[["top", "right", "left"]].set_visible(False)
    panels[0].set_yticks(range(len(entries)), [_label(entry["name"], 44, 1) for entry in entries])
    panels[0].set_ylim(len(entries) - 0.4, -0.6)
    return figure


def radar(spokes: Sequence[str], values: Mapping[str, Sequence[float]], reference: str) -> Figure:
    """Plot a radar chart for each entry, over the reference's outline. NaN leaves a gap.

    All spokes share one scale from 0.5 or less to 1. A scale that was stretched to the entries would exaggerate noise.
    """
    centre = min(0.5, math.floor(10 * np.nanmin(list(values.values()))) / 10)
    columns = min(_PANELS_IN_A_ROW, len(values))
    rows = math.ceil(len(values) / columns)
    figure = Figure((3.0 * columns, 2.7 * rows), layout="constrained")
    angles = np.pi / 2 - np.linspace(0, 2 * np.pi, len(spokes) + 1)
    directions = np.c_[np.cos(angles), np.sin(angles)]

    def corners(scores: Sequence[float]) -> list[np.ndarray]:
        return list(directions.T * (np.r_[scores, scores[0]] - centre) / (1 - centre))

    for index, (name, own) in enumerate(values.items(), 1):
        axes = figure.add_subplot(rows, columns, index, aspect="equal", xlim=(-1.7, 1.7), ylim=(-1.4, 1.4))
        axes.set_axis_off()
        axes.set_title(_label(name, 32, 2), fontsize=9, fontweight="bold")
        for level in (centre, (centre + 1) / 2, 1.0):
            x, y = corners([level] * len(spokes))
            axes.plot(x, y, color="0.85", linewidth=0.7)
            axes.text(0.05, y[0] - 0.04, f"{level:g}", fontsize=6, color="0.4", va="top")
        for spoke, (x, y) in zip(spokes, directions, strict=False):
            axes.plot([0, x], [0, y], color="0.85", linewidth=0.7)
            side = "center" if abs(x) < 0.3 else "left" if x > 0 else "right"
            axes.text(1.08 * x, 1.2 * y, _label(spoke, 12, 3), fontsize=7, ha=side, va="center")
        if reference in values:
            axes.plot(*corners(values[reference]), "--", color="0.3", linewidth=1)
        axes.plot(*corners(own), "o-", color=colour(2), markersize=3, linewidth=1.3)
        if np.isfinite(own).all():
            axes.fill(*corners(own), color=colour(2), alpha=0.12)
    return figure


def _label(text: str, width: int, lines: int) -> str:
    if lines == 1:
        return plain(text if len(text) <= width else f"{text[: width // 3]}…{text[-2 * width // 3 :]}")
    return plain("\n".join(textwrap.wrap(text, width, max_lines=lines, placeholder="…")))
