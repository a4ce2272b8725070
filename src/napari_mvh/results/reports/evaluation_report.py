"""An evaluation as one self-contained HTML page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from napari_mvh.arrays import Floats
from napari_mvh.metrics.history import Curve
from napari_mvh.results.evaluation.held_out import Evaluation
from napari_mvh.results.reports import plots
from napari_mvh.results.reports.pages import write_page

_FIGURES = {
    "auc": ("AUC", "0.5 is chance and 1 is perfect."),
    "accuracy": ("Accuracy", "Share of slides with the right verdict."),
    "balanced_accuracy": ("Balanced accuracy", "The same, with every class counting equally."),
    "ece": ("Calibration error (ECE)", "How far stated probabilities are from the truth; 0 is best."),
    "uncertain_share": ("Marked uncertain", "Share of slides on which the model would not commit."),
    "accuracy_when_sure": ("Accuracy when not uncertain", "On the remaining slides."),
    "tile_auc": ("Tile AUC", "Of the heatmap, against the annotations."),
    "froc": ("FROC", "Share of lesions found, averaged over 0.25 to 8 false positives a slide."),
}


def write_report(
    path: Path,
    evaluation: Evaluation,
    metrics: Mapping[str, Any],
    model: Mapping[str, Any],
    curves: Sequence[Curve] = (),
    expert_loads: Mapping[str, Floats] | None = None,
) -> None:
    """Write an evaluation's page. `model` holds the card's name, purpose, validation and method."""
    figures: dict[str, Figure | None] = {}
    if evaluation.verdicts:
        figures["ROC curve of each class against the rest"] = plots.roc(evaluation)
        figures["Calibration: on the dotted line, probabilities mean what they say"] = plots.calibration(evaluation)
        figures["Confusion matrix"] = plots.confusion(evaluation)
        figures["FROC curve"] = plots.froc(evaluation)
    if curves:
        caption = "Loss curves: training dotted, validation solid; a dot marks the kept epoch"
        figures[caption] = plots.loss_curves(curves)
    if expert_loads:
        figures["Expert load on held-out tiles. Experts are not tissue types"] = plots.expert_loads(expert_loads)
    write_page(
        path,
        "evaluation_report.html",
        model=model,
        metrics=metrics,
        figures={key: text for key, text in _FIGURES.items() if metrics.get(key) is not None},
        pictures={caption: plots.as_data_url(figure) for caption, figure in figures.items() if figure is not None},
    )
