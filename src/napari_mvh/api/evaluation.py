"""The Python functions that evaluate and recalibrate a model."""

from pathlib import Path
from typing import Any, Unpack

from napari_mvh.api.calling import optional_path, run
from napari_mvh.api.keywords import EvaluateKeywords, RecalibrateKeywords, with_keywords
from napari_mvh.cohorts.outline_classes import OutlineSettings
from napari_mvh.cohorts.targets import OutcomeSettings
from napari_mvh.models.catalogue import find_model
from napari_mvh.settings import take_settings
from napari_mvh.training.settings import RecalibrationSettings
from napari_mvh.workflows.study.evaluate import evaluating, recalibrating


@with_keywords(OutcomeSettings, OutlineSettings)
def evaluate(
    results: Path | str,
    labels: Path | str,
    annotations: Path | str | None = None,
    *,
    out: Path | str | None = None,
    **settings: Unpack[EvaluateKeywords],
) -> dict[str, Any]:
    """Score stored analyses against known labels, and write the metrics and a report.

    Args:
        results: A folder that `analyse` wrote.
        labels: A CSV, TSV or xlsx table of slides and their labels.
        annotations: A folder of outlines named after their slides, for tile AUC and FROC.
        out: The folder to write into. By default, `results`.
        **settings: Named as the flags of `napari-mvh evaluate`. A misspelt keyword raises `MvhError`.

    Returns:
        The content of metrics.json.
    """
    values: dict[str, Any] = dict(settings)
    outlines, folder = optional_path(annotations), optional_path(out)
    classes = take_settings(OutlineSettings, values)
    return run(evaluating.evaluate(Path(results), Path(labels), OutcomeSettings(**values), outlines, classes, folder))


@with_keywords(RecalibrationSettings)
def recalibrate(
    features: Path | str,
    labels: Path | str,
    model: Path | str,
    out: Path | str,
    **settings: Unpack[RecalibrateKeywords],
) -> dict[str, Any]:
    """Write a copy of a model whose probabilities and thresholds are fitted to another hospital's slides.

    Args:
        features: A folder of feature files.
        labels: A CSV, TSV or xlsx table of slides and their labels.
        model: A name from `list models`, a model file, or the folder that `train` wrote.
        out: The folder to write into.
        **settings: Named as the flags of `napari-mvh recalibrate`. A misspelt keyword raises `MvhError`.

    Returns:
        The content of metrics.json: cross-validated metrics, and under `before` those of the original model.
    """
    values: dict[str, Any] = dict(settings)
    places = (Path(features), Path(labels), find_model(model), Path(out))
    return run(recalibrating.recalibrate(*places, RecalibrationSettings(**values)))
