"""Data goes to standard output; progress, warnings and errors go to standard error."""

import sys
import time
from collections.abc import Mapping
from typing import Any, TypeVar

import typer
from rich import progress as bars
from rich.console import Console

from napari_mvh.cli.verbosity import keep_traceback
from napari_mvh.progress import Event, Notice, Progress, Steps, TimeLeft, finish
from napari_mvh.results.analysis import NO_BETTER_THAN_CHANCE
from napari_mvh.results.cases.staging import Case
from napari_mvh.results.cases.wording import case_answer
from napari_mvh.results.store.summary import Outcome
from napari_mvh.results.wording import duration, percent
from napari_mvh.workflows.batch.cases import CaseStaged

T = TypeVar("T")

_SECONDS_BETWEEN_LOG_LINES = 10
_HEADLINE_METRICS = (
    *("c_index", "pearson_r", "auc", "accuracy", "balanced_accuracy", "ece", "tile_auc", "froc"),
    *("sensitivity", "specificity", "ppv", "npv", "auprc", "quadratic_kappa", "mae", "hazard_ratio"),
)


def tell(message: str) -> None:
    typer.echo(message, file=sys.stderr)


def run(steps: Steps[T]) -> T:
    """Run some work with a progress bar, or with an occasional line when standard error is a log."""
    console = Console(stderr=True)
    time_left = TimeLeft()
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn())
    last_line = time.monotonic()
    options = {"transient": True, "redirect_stdout": sys.stdout.isatty(), "disable": not console.is_terminal}
    with bars.Progress(*columns, console=console, **options) as display:  # type: ignore[arg-type]
        bar = display.add_task("")

        def show(progress: Progress) -> None:
            nonlocal last_line
            seconds = time_left.seconds(progress)
            text = progress.text + ("" if seconds is None else f", {duration(seconds)} left")
            display.update(bar, description=text, completed=progress.done, total=progress.total or 1)
            if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
                last_line = time.monotonic()
                tell(text)

        def on_event(event: Event) -> None:
            match event:
                case Progress():
                    show(event)
                case Notice():
                    tell(event.text)
                case Outcome():
                    print_outcome(event)
                case CaseStaged(case):
                    tell_case(case)

        return finish(steps, on_event)


def print_outcome(outcome: Outcome) -> None:
    cells = [outcome.name, outcome.status]
    if outcome.prediction is not None:
        estimate = ", ".join(f"{name} {value:.3g}" for name, value in outcome.estimate.items())
        if not outcome.is_calibrated:
            estimate = "no probability"
        cells += [outcome.prediction, estimate or percent((outcome.probabilities or {})[outcome.prediction])]
        cells += ["uncertain"] * outcome.uncertain + [NO_BETTER_THAN_CHANCE.lower()] * outcome.is_guessing
    typer.echo("\t".join(cells), file=sys.stdout)
    for warning in outcome.warnings:
        tell(f"Warning: {outcome.name}: {warning}")
    if outcome.traceback:
        keep_traceback(outcome.traceback)
    if outcome.error:
        tell(f"Error: {outcome.error}")


def tell_case(case: Case) -> None:
    """Print a case's line to standard error, so that standard output stays a table of slides."""
    tell(f"Case {case.name}: {case_answer(case)}")
    for warning in case.warnings:
        tell(f"Warning: case {case.name}: {warning}")


def print_metrics(metrics: Mapping[str, Any], prefix: str = "") -> None:
    if "targets" in metrics:
        for target, own in metrics["targets"].items():
            print_metrics(own, f"{target}\t")
        return
    if "external" in metrics:
        print_metrics(metrics["external"], f"{prefix}external_")
    for name in _HEADLINE_METRICS:
        if metrics.get(name) is not None:
            interval = metrics["intervals"].get(name)
            span = "\t{:.3f} to {:.3f}".format(*interval) if interval else ""
            typer.echo(f"{prefix}{name}\t{metrics[name]:.3f}{span}")
    if not metrics["slides"]:
        tell("Warning: no slide was held out, so there are no metrics.")
