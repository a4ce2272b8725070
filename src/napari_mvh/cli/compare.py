"""The `compare` command."""

from typing import Annotated, Any

import typer

from napari_mvh.cli.options import Assignments, Features, LabelTable, Out, Presets, Seed, parse_assignments, with_flags
from napari_mvh.cli.printing import run, tell
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.study.compare_request import ComparisonSettings, plan_comparison, read_targets

_METHODS_HELP = "Methods or settings of one, as in abmil,mvh,mvh:experts=8:top_k=4. The rest are set against the first."


@with_flags
def compare(
    features: Features,
    labels: LabelTable,
    methods: Annotated[str, typer.Option(metavar="A,B,...", help=_METHODS_HELP)],
    out: Out,
    design: ComparisonSettings,
    workers: WorkerSettings,
    target: Annotated[list[str] | None, typer.Option(help="A column to predict. Repeat it for several tasks.")] = None,
    seed: Seed = 0,
    preset: Presets = None,
    assignments: Assignments = None,
) -> None:
    """Train several methods on the same folds, and write one page that compares them. An interrupted run resumes."""
    values = {"seed": seed, **parse_assignments(assignments or [])}
    request = plan_comparison(read_targets(features, labels, design, target or []), methods, preset or [], values, out)
    from napari_mvh.results.reports.comparison_report import PAGE
    from napari_mvh.workflows.study import compare as comparing

    summary = run(comparing.compare(request, workers))
    typer.echo("task\tentry\tauc\tinterval\tdifference\tverdict")
    for task in summary["tasks"]:
        for entry in task["entries"]:
            typer.echo("\t".join([task["name"], entry["name"], *_cells(entry)]))
    tell(f"Wrote {out / PAGE}.")
    statuses = {entry["status"] for task in summary["tasks"] for entry in task["entries"]}
    if "failed" in statuses or "complete" not in statuses:
        raise typer.Exit(1)


def _cells(entry: dict[str, Any]) -> list[str]:
    if entry["status"] != "complete":
        return ["", "", "", entry["status"]]
    auc = entry["measures"]["auc"]
    difference = entry["differences"].get("auc")
    against = [f"{difference['value']:+.3f}", difference["verdict"]] if difference else ["", ""]
    return [f"{auc['value']:.3f}", "{:.3f} to {:.3f}".format(*auc["interval"]), *against]
