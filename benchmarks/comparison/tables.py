"""A comparison's figures as Markdown."""

from collections.abc import Sequence

import numpy as np

from napari_mvh.results.evaluation.comparison import MEASURES, Record


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def estimate(found: Record | None, sign: str = "") -> str:
    if not found:
        return ""
    return "{0:{sign}.3f} ({1:{sign}.3f} to {2:{sign}.3f})".format(found["value"], *found["interval"], sign=sign)


def difference(entry: Record, measure: str = "auc") -> str:
    found = entry["differences"].get(measure)
    return f"{estimate(found, '+')}, {found['verdict']}" if found else ""


def fold_mean(entry: Record) -> str:
    return f"{np.mean([auc for auc in entry['fold_auc'] if auc is not None]):.3f}"


def finished(task: Record) -> list[Record]:
    """Prints why the others are missing."""
    for entry in task["entries"]:
        if entry["status"] != "complete":
            print(f"`{entry['name']}`, {entry['status']}: {entry['reason']}\n")
    return [entry for entry in task["entries"] if entry["status"] == "complete"]


def print_comparison(summary: Record) -> None:
    for task in summary["tasks"]:
        entries = finished(task)
        print(f"{task['name']}: {task['slides']} held-out slides. Differences are from `{summary['reference']}`.\n")
        columns = {
            "AUC": lambda e: estimate(e["measures"]["auc"]),
            "Difference": difference,
            **({"Mean of folds": fold_mean} if task["folds"] > 1 else {}),
            "Balanced accuracy": lambda e: f"{e['measures']['balanced_accuracy']['value']:.3f}",
            "Parameters": lambda e: f"{e['parameters']:,}",
            "Kept epoch": lambda e: f"{np.median(e['kept_epochs']):g}",
            "CPU s a fold": lambda e: f"{e['training_cpu_seconds']:.0f}",
        }
        print_table(["Entry", *columns], [[f"`{e['name']}`", *(cell(e) for cell in columns.values())] for e in entries])
        if task["outlined_slides"]:
            _print_localisation(entries)
    counts = ", ".join(f"{MEASURES[name]}: {count}" for name, count in summary["comparisons"].items())
    print(f"Comparisons, corrected by Holm within each measure: {counts or 'none'}.\n")


def _print_localisation(entries: Sequence[Record]) -> None:
    def cells(entry: Record) -> list[str]:
        own = [[estimate(entry["measures"].get(m)), difference(entry, m)] for m in ("own_tile_auc", "own_froc")]
        return [*own[0], *own[1], *(estimate(entry["measures"].get(m)) for m in ("shared_tile_auc", "shared_froc"))]

    header = ["Entry", "Own score", "Tile AUC", "Difference", "FROC", "Difference", "Shared tile AUC", "Shared FROC"]
    print_table(header, [[f"`{entry['name']}`", entry["own_score"], *cells(entry)] for entry in entries])
