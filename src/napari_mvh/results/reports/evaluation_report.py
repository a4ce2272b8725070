"""Writes an evaluation's metrics, predictions and charts, and a self-contained page that shows them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_mvh.files import write_json
from napari_mvh.results.evaluation.held_out import FORMAT_VERSION, Evaluation
from napari_mvh.results.reports import measures, plots
from napari_mvh.results.reports.charts import Chart, write_charts
from napari_mvh.results.reports.methods_text import Draft
from napari_mvh.results.reports.pages import write_page
from napari_mvh.results.reports.survival_plot import p_value, survival_curves

METRICS_FILE = "metrics.json"
MODEL_FILE = "model.mvh"
PATIENTS_FILE = "patient_predictions.csv"
PREDICTIONS_FILE = "predictions.csv"
REPORT_FILE = "report.html"


def write_evaluation(
    out: Path,
    evaluation: Evaluation,
    metrics: Mapping[str, Any],
    model: Mapping[str, Any],
    lead: Sequence[str],
    more_charts: Sequence[Chart] = (),
    methods: Draft | None = None,
) -> None:
    """Write the files into `out`. `model` holds the card's name and method, and `lead` the lines under the title."""
    evaluation.slides.write(out / PREDICTIONS_FILE)
    evaluation.patients.write(out / PATIENTS_FILE, of_patients=True)
    pictures = write_charts(out, [*_charts(evaluation), *more_charts])
    groups = {"fold": metrics["by_fold"], "site": metrics["by_site"]}
    write_page(
        out / REPORT_FILE,
        "evaluation_report.html",
        model=model,
        lead=lead,
        metrics=metrics,
        primary_metric=evaluation.task.primary_metric,
        groups=[(title, own) for title, own in (*groups.items(), *metrics["by_subgroup"].items()) if len(own) > 1],
        measures=measures,
        p_value=p_value,
        pictures=pictures,
        methods=methods,
    )
    write_json(out / METRICS_FILE, metrics)


def _charts(evaluation: Evaluation) -> Iterator[Chart]:
    verdicts = evaluation.leading
    task = evaluation.task
    if not len(verdicts):
        return
    if task.has_probabilities:
        yield from (plots.roc(verdicts), plots.precision_recall(verdicts), plots.calibration(verdicts))
        yield plots.confusion(task.verdicts, evaluation.figures["confusion"])
    else:
        yield survival_curves(verdicts, evaluation.figures) if task.is_of_patients else plots.estimates(verdicts)
    yield from filter(None, [plots.froc(evaluation.hits)])


def write_index(out: Path, name: str, targets: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Write the page of a run with several targets, each of which has its own folder, and return its metrics."""
    warnings = [f"{target}: {warning}" for target, own in targets.items() for warning in own["warnings"]]
    metrics = {"format_version": FORMAT_VERSION, "targets": targets, "warnings": warnings}
    write_page(out / REPORT_FILE, "targets_report.html", name=name, targets=targets)
    write_json(out / METRICS_FILE, metrics)
    return metrics
