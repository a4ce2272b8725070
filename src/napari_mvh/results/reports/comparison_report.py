"""Writes a comparison as a self-contained page, a CSV table and a JSON file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_mvh.files import write_csv, write_json
from napari_mvh.results.evaluation.comparison import MEASURES, SLIDE_MEASURES, TESTED, TILE_MEASURES, Record
from napari_mvh.results.reports import comparison_plots
from napari_mvh.results.reports.charts import Chart, write_charts
from napari_mvh.results.reports.pages import write_page

PAGE = "comparison.html"
_COSTS = ("parameters", "training_seconds", "tile_classifier_seconds", "prediction_seconds")
_MIN_SPOKES = 3


def write_comparison(folder: Path, summary: Record) -> None:
    write_json(folder / "comparison.json", summary)
    _write_table(folder / "comparison.csv", summary["tasks"])
    sections = [_section(number, task) for number, task in enumerate(summary["tasks"], 1)]
    radars = _radars(summary["tasks"], summary["reference"])
    charts = [section["chart"] for section in sections if section["chart"]]
    write_page(
        folder / PAGE,
        "comparison.html",
        summary=summary,
        sections=sections,
        radars=radars,
        pictures={picture.name: picture.url for picture in write_charts(folder, [*charts, *radars])},
        titles=MEASURES,
        unequal_training=_unequal_training(summary["settings"]),
    )


def _finished(task: Record) -> list[Record]:
    return [entry for entry in task["entries"] if entry["status"] == "complete"]


def _section(number: int, task: Record) -> Record:
    finished = _finished(task)
    compared = [entry for entry in finished if entry["differences"]]
    measures = [
        name
        for name in TESTED
        if any(name in e["differences"] and e["differences"][name]["verdict"] != "identical" for e in compared)
    ]
    return {
        "task": task,
        "finished": finished,
        "slide_measures": [name for name in SLIDE_MEASURES if any(name in entry["measures"] for entry in finished)],
        "tile_measures": [name for name in TILE_MEASURES if any(name in entry["measures"] for entry in finished)],
        "compared": compared,
        "compared_measures": measures,
        "chart": _differences(number, task, compared, measures) if measures else None,
    }


def _differences(number: int, task: Record, compared: Sequence[Record], measures: Sequence[str]) -> Chart:
    rows = [
        [task["name"], entry["name"], name, found["value"], *(found["interval"] or (None, None)), found["verdict"]]
        for entry in compared
        for name, found in entry["differences"].items()
    ]
    header = ["task", "entry", "measure", "difference", "low", "high", "verdict"]
    return Chart(f"differences-{number}", "", comparison_plots.differences(compared, measures), header, rows)


def _radars(tasks: Sequence[Record], reference: str) -> list[Chart]:
    """Draw the radar charts.

    The spokes are the tasks, as in MVH-MIL's paper, or the metrics if there are too few tasks.
    """

    def value(entry: Record, measure: str) -> float:
        found = entry.get("measures", {}).get(measure, {"value": np.nan})["value"]
        return 1 - found if measure == "ece" else found

    charts = {}
    if len(tasks) >= _MIN_SPOKES:
        by_entry = zip(*(task["entries"] for task in tasks), strict=True)
        leading = [task["measure"] for task in tasks]
        values = {entries[0]["name"]: list(map(value, entries, leading)) for entries in by_entry}
        caption = f"{' or '.join(dict.fromkeys(MEASURES[name] for name in leading))} on each task"
        charts[caption] = [task["name"] for task in tasks], values
    else:
        for task in tasks:
            measures = [name for name in MEASURES if any(name in entry["measures"] for entry in _finished(task))]
            measures = [name for name in measures if name != "mae"]  # It does not lie between 0 and 1.
            values = {entry["name"]: [value(entry, name) for name in measures] for entry in _finished(task)}
            spokes = ["1 − ECE" if name == "ece" else MEASURES[name] for name in measures]
            charts[f"The measures on '{task['name']}'"] = spokes, values
    drawn = []
    for number, (caption, (spokes, values)) in enumerate(charts.items(), 1):
        known = {name: own for name, own in values.items() if np.isfinite(own).any()}
        if known and len(spokes) >= _MIN_SPOKES:
            figure = comparison_plots.radar(spokes, known, reference)
            rows = [[name, *own] for name, own in known.items()]
            drawn.append(Chart(f"radar-{number}", caption, figure, ["entry", *spokes], rows))
    return drawn


def _unequal_training(settings: Record) -> list[str]:
    first, *others = (entry["training"] for entry in settings.values())
    return [name for name in first if any(other[name] != first[name] for other in others)]


def _write_table(path: Path, tasks: Sequence[Record]) -> None:
    rows = [_row(task, entry) for task in tasks for entry in task["entries"]]
    header = list(dict.fromkeys(title for row in sorted(rows, key=len, reverse=True) for title in row))
    write_csv(path, header, ([row.get(title) for title in header] for row in rows))


def _row(task: Record, entry: Record) -> Record:
    row = {"task": task["name"], "entry": entry["name"], "status": entry["status"], "reason": entry.get("reason")}
    differences = {f"{name}_difference": found for name, found in entry.get("differences", {}).items()}
    for name, found in (entry.get("measures", {}) | differences).items():
        low, high = found["interval"] or (None, None)
        row |= {name: found["value"], f"{name}_low": low, f"{name}_high": high}
        row |= {f"{name}_{key}": found[key] for key in ("p", "corrected_p", "verdict") if key in found}
    return row | {name: entry[name] for name in ("own_score", *_COSTS) if name in entry}
