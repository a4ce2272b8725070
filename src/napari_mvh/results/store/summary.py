"""A batch's summary.csv, which several runs on one folder share, and which people edit in a spreadsheet."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_mvh.cohorts.tables import column_key, read_table
from napari_mvh.errors import CohortError, DiskFullError, StorageError
from napari_mvh.files import inert, keep_a_copy, remove, taking_turns, write_csv
from napari_mvh.progress import Event
from napari_mvh.results.analysis import NO_BETTER_THAN_CHANCE, Analysis
from napari_mvh.results.composition import measurement_columns, measurements

SUMMARY_FILE = "summary.csv"
WAITING_FILE = "summary-waiting.csv"
"""It holds the rows that could not be entered yet, because the summary was open in a spreadsheet."""
_COLUMNS = ["slide", "status", "prediction", "error", "uncertain", "model"]
_SKIPPED = "tiles_skipped"
_OF_SOME_MODELS = {
    "risk": "risk_score",
    "value": "estimate",
    "low": "estimate_low",
    "high": "estimate_high",
    "guessing": "model_caution",
    "skipped": _SKIPPED,
}
_NUMBER = re.compile(r"-?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_ROUNDING = 0.002

_Column = tuple[str, int]
"""A title, and how many columns before it have the same one."""
_Row = dict[_Column, object]


@dataclass(frozen=True)
class Outcome(Event):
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
    estimate: Mapping[str, float] = field(default_factory=dict)
    """A survival model's `risk`, or a measurement's `value` with its `low` and `high`."""
    is_guessing: bool = False
    """Whether validation could not tell the model from chance."""
    tiles_skipped: int = 0
    """By fast screening."""
    traceback: str = field(default="", repr=False, compare=False)
    """Of the error, for a bug report."""
    kept: "Outcome | None" = field(default=None, repr=False)
    """After a failure, the earlier result that still stands."""

    @classmethod
    def of(cls, name: str, analysis: Analysis) -> "Outcome":
        verdict = (analysis.prediction, analysis.probabilities, analysis.uncertain)
        remarks = (analysis.warnings, analysis.error)
        figures = (measurements(analysis), analysis.estimate)
        cautions = (analysis.card.is_guessing, analysis.tiles_skipped)
        return cls(name, analysis.status, *verdict, *remarks, analysis.card.name, *figures, *cautions)


def update_summary(folder: Path, outcomes: Iterable[Outcome], classes: Sequence[str] | None) -> list[str]:
    """Replace these slides' rows, and keep all else that is there. Returns notices for the user.

    `classes` are those that have probabilities. It is None where the outcomes have no verdicts.
    """
    path = folder / SUMMARY_FILE
    with taking_turns(folder):
        waiting = _Summary(folder / WAITING_FILE, classes)
        for outcome in outcomes:
            waiting.enter(_row(outcome, classes))
        try:
            summary = _Summary(path, classes)
            for row in waiting.rows:
                summary.enter(row)
            summary.write()
        except StorageError as error:
            if isinstance(error, DiskFullError) or not path.is_file():
                raise
            waiting.write()
            cause = f"{path} cannot be written. Is it open in a spreadsheet?"
            return [f"{cause} The new rows are in {WAITING_FILE}, until a run finds it closed."]
        remove(folder / WAITING_FILE)
        return summary.notices


def _row(outcome: Outcome, classes: Sequence[str] | None) -> _Row:
    result = outcome.kept or outcome
    error = f"This is an earlier result. The latest run failed: {outcome.error}" if outcome.kept else outcome.error
    row: dict[str, object] = {
        "slide": outcome.name.encode(errors="replace").decode(),
        "status": result.status,
        "error": error,
    }
    if classes is not None:
        row |= {_OF_SOME_MODELS[name]: value for name, value in result.estimate.items()}
        row |= {_OF_SOME_MODELS["guessing"]: NO_BETTER_THAN_CHANCE} if result.is_guessing else {}
        row |= {_SKIPPED: result.tiles_skipped} if result.tiles_skipped else {}
        row |= {"prediction": result.prediction, "uncertain": str(result.uncertain).lower(), "model": result.model}
    row |= {**result.measurements, **{f"p_{name}": share for name, share in (result.probabilities or {}).items()}}
    return {(title, 0): cell for title, cell in row.items()}


class _Summary:
    """The table, in which it knows the columns that runs wrote from those that a person added."""

    def __init__(self, path: Path, classes: Sequence[str] | None) -> None:
        self._path = path
        self._has_verdicts = classes is not None
        self._classes = classes or ()
        self.notices: list[str] = []
        self._columns, self.rows = self._read()
        self._shares = dict.fromkeys((f"p_{name}", 0) for name in self._classes)
        self._own = {(title, 0) for title in (_COLUMNS if self._has_verdicts else ("slide", "status", "error"))}
        self._named: dict[object, list[_Row]] = {}
        self._shares |= dict.fromkeys(column for row in self.rows for column in self._probabilities_in(row))
        for row in self.rows:
            self._named.setdefault(row["slide", 0], []).append(row)
            for column in (*self._shares, *self._measured):
                # In a count, a comma groups the thousands.
                if column[0] != _SKIPPED and _NUMBER.fullmatch(cell := str(row.get(column))):
                    row[column] = cell.replace(",", ".")

    @property
    def _measured(self) -> list[_Column]:
        areas = measurement_columns([title.removeprefix("p_") for title, _ in self._shares])
        return [(title, 0) for title in (*areas, *_OF_SOME_MODELS.values())]

    def enter(self, new: _Row) -> None:
        new = {column: cell for column, cell in new.items() if cell not in (None, "")}
        self._shares |= dict.fromkeys(column for column in new if column[0].startswith("p_"))
        new["slide", 0] = inert(new["slide", 0])
        name = str(new["slide", 0]).strip()  # as reading leaves it
        if name not in self._named:
            self._named[name] = self._renamed_by_a_spreadsheet(name)
        if not self._named[name]:
            self._named[name].append({})
            self.rows += self._named[name]
        stale = (*self._own, *self._shares, *self._measured) if self._has_verdicts else self._own
        for row in self._named[name]:
            row |= dict.fromkeys(stale) | new

    def write(self) -> None:
        filled = {column for row in self.rows for column, cell in row.items() if cell not in (None, "")}
        shares = [column for column in self._shares if column in filled or column[0][2:] in self._classes]
        measured = sorted(column for column in self._measured if column in filled)
        fixed = [(title, 0) for title in _COLUMNS]
        has_verdicts = self._has_verdicts or shares or measured
        own = [*fixed[:3], *shares, *fixed[3:], *measured] if has_verdicts else [*fixed[:2], fixed[3]]
        gone = {*own, *self._shares, *self._measured}
        header = [*own, *(column for column in self._columns if column not in gone and (column[0] or column in filled))]
        rows = sorted(self.rows, key=lambda row: (not row["slide", 0], str(row["slide", 0])))
        write_csv(self._path, [title for title, _ in header], (list(map(row.get, header)) for row in rows))

    def _probabilities_in(self, row: _Row) -> list[_Column]:
        """The columns of a row that some model filled, which are side by side and add up to 1."""

        def total(columns: Iterable[_Column]) -> float:
            return sum(float(str(row[column]).replace(",", ".")) for column in columns)

        numeric = [key for key, cell in row.items() if key[0].startswith("p_") and _NUMBER.fullmatch(str(cell))]
        if self._shares and set(self._shares) <= set(numeric) and abs(total(self._shares) - 1) < _ROUNDING:
            return []
        runs = (numeric[start:end] for start in range(len(numeric)) for end in range(len(numeric), start + 1, -1))
        return next((run for run in runs if abs(total(run) - 1) < _ROUNDING), [])

    def _renamed_by_a_spreadsheet(self, name: str) -> list[_Row]:
        """The rows of a slide such as 007, which a spreadsheet has taken for the number 7."""
        number = name.lstrip("0") or "0"
        is_another_slide = (
            any(self._path.with_name(number + suffix).exists() for suffix in ("", ".h5")) if name.isdigit() else True
        )
        return [] if is_another_slide else self._named.pop(number, [])

    def _read(self) -> tuple[list[_Column], list[_Row]]:
        if not self._path.is_file() or not self._path.stat().st_size:
            return [], []
        try:
            table = read_table(self._path, _COLUMNS[:2], verbatim=True)
            for title in _COLUMNS[:2]:
                table.require(title)
        except CohortError as error:
            if isinstance(error.__cause__, OSError):
                raise StorageError(str(error)) from error
            self._keep_a_copy(f"is not a summary that can be added to ({str(error).removeprefix(f'{self._path}: ')})")
            return [], []
        if any(map(any, list(table.top_rows.values())[:-1])):
            self._keep_a_copy("has lines above its header, which a summary cannot keep")
        ours = (*_COLUMNS, _SKIPPED, *(f"p_{name}" for name in self._classes))
        respelled = {column_key(title): title for title in ours if title not in table.header}
        titles = [respelled.get(column_key(title), title) for title in table.header]
        columns = [(title, titles[:place].count(title)) for place, title in enumerate(titles)]
        return columns, [dict(zip(columns, row, strict=True)) for row in table.rows.values()]

    def _keep_a_copy(self, cause: str) -> None:
        self.notices.append(f"{self._path} {cause}. It is kept as {keep_a_copy(self._path).name}.")
