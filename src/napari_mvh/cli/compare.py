"""The `compare` command."""

from typing import Annotated, Any

import typer

from napari_mvh.cli import options
from napari_mvh.cli.options import study_values, with_study_flags
from napari_mvh.cli.printing import run, tell
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.study.compare.request import ComparisonSettings, request_comparison

_METHODS_HELP = "Methods or their settings, as in abmil,mvh,mvh:experts=8:top_k=4. Each is compared with the first."


@with_study_flags(ComparisonSettings, WorkerSettings)
def compare(
    context: typer.Context,
    features: options.StudyFeatures = None,
    labels: options.StudyTable = None,
    methods: Annotated[str | None, typer.Option(metavar="A,B,...", help=_METHODS_HELP)] = None,
    out: options.StudyOut = None,
    config: options.Config = None,
    target: options.Targets = None,
    sensitivity: options.Sensitivity = None,
    seed: options.Seed = 0,
    preset: options.Presets = None,
    assignments: options.Assignments = None,
    **_: Any,
) -> None:
    """Train several methods on the same folds, and write one page that compares them. An interrupted run resumes."""
    request, workers = request_comparison(study_values(context))
    from napari_mvh.results.reports.comparison_report import PAGE
    from napari_mvh.workflows.study.compare import running

    summary = run(running.compare(request, workers))
    measures = "/".join(dict.fromkeys(task["measure"] for task in summary["tasks"]))
    typer.echo(f"task\tentry\t{measures}\tinterval\tdifference\tverdict")
    for task in summary["tasks"]:
        for entry in task["entries"]:
            typer.echo("\t".join([task["name"], entry["name"], *_cells(entry, task["measure"])]))
    tell(f"Wrote {request.out / PAGE}.")
    statuses = {entry["status"] for task in summary["tasks"] for entry in task["entries"]}
    if "failed" in statuses or "complete" not in statuses:
        raise typer.Exit(1)


def _cells(entry: dict[str, Any], measure: str) -> list[str]:
    if entry["status"] != "complete" or measure not in entry["measures"]:
        return ["", "", "", entry["status"]]
    found = entry["measures"][measure]
    difference = entry["differences"].get(measure)
    against = [f"{difference['value']:+.3f}", difference["verdict"]] if difference else ["", ""]
    return [f"{found['value']:.3f}", "{:.3f} to {:.3f}".format(*found["interval"]), *against]
