"""A batch's summary.csv, which several runs on one folder share."""

import csv
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_mvh.files import inert, taking_turns, write_csv
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.composition import is_measurement, measurements

SUMMARY_FILE = "summary.csv"
_COLUMNS = ["slide", "status", "prediction", "error", "uncertain", "model"]


@dataclass(frozen=True)
class Outcome:
    """What became of one slide of a batch."""

    name: str
    status: str
    prediction: str | None = None
    probabilities: Mapping[str, float] | None = None
    uncertain: bool = True
    warnings: Sequence[str] = ()
    error: str = ""
    model: str = ""
    measurements: Mapping[str, float] = field(default_factory=dict)
    """A tissue map's areas and ratio, by their columns."""
    traceback: str = field(default="", repr=False, compare=False)
    """Of the error, for a bug report."""

    @classmethod
    def of(cls, name: str, analysis: Analysis) -> "Outcome":
        verdict = (analysis.prediction, analysis.probabilities, analysis.uncertain)
        remarks = (analysis.warnings, analysis.error)
        return cls(name, analysis.status, *verdict, *remarks, analysis.card.name, measurements(analysis))


def update_summary(folder: Path, outcomes: Iterable[Outcome], classes: Sequence[str]) -> None:
    """Replace these slides' rows, and keep the others and any column that a person has added.

    Without `classes`, the outcomes have no verdicts.
    """
    with taking_turns(folder):
        titles, rows = _read(folder / SUMMARY_FILE)
        added = [
            title for title in titles if not (title in _COLUMNS or title.startswith("p_") or is_measurement(title))
        ]
        for outcome in outcomes:
            key = _as_written(outcome.name)
            before = rows.get(key, {})
            rows[key] = {title: before.get(title) for title in added} | _row(outcome, classes)
        shares = [f"p_{name}" for name in classes]
        others = (title for title in titles if title.startswith("p_") and title not in shares)
        shares += [title for title in others if any(row.get(title) for row in rows.values())]
        filled = {title for row in rows.values() for title, cell in row.items() if title and cell not in (None, "")}
        measured = sorted(filter(is_measurement, filled))
        own = [*_COLUMNS[:3], *shares, *_COLUMNS[3:], *measured] if shares else ["slide", "status", "error"]
        header = [*own, *added]
        write_csv(folder / SUMMARY_FILE, header, (list(map(rows[name].get, header)) for name in sorted(rows, key=str)))


def _row(outcome: Outcome, classes: Sequence[str]) -> dict[str, object]:
    row: dict[str, object] = {"slide": outcome.name, "status": outcome.status, "error": outcome.error}
    if classes:
        row |= {"prediction": outcome.prediction, "uncertain": str(outcome.uncertain).lower(), "model": outcome.model}
    row |= outcome.measurements
    return row | {f"p_{name}": share for name, share in (outcome.probabilities or {}).items()}


def _read(path: Path) -> tuple[list[str], dict[object, dict[str, object]]]:
    """A summary's titles and rows. Another file of that name, or ours in a spreadsheet's dialect, is set aside."""
    with suppress(OSError, ValueError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        table = csv.DictReader(file)
        titles = list(table.fieldnames or [])
        if titles[:2] == _COLUMNS[:2]:
            return titles, {row["slide"]: dict(row) for row in table}
    with suppress(OSError):
        path.rename(path.with_stem(f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S')}"))
    return [], {}


def _as_written(name: str) -> object:
    return inert(name.encode(errors="replace").decode())
