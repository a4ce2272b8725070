"""Evaluating and recalibrating from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Never

from napari_mvh.api.calling import keywords, run
from napari_mvh.cohorts.outline_classes import OutlineSettings
from napari_mvh.cohorts.targets import OutcomeSettings
from napari_mvh.models.catalogue import find_model
from napari_mvh.settings import take_settings
from napari_mvh.training.settings import RecalibrationSettings
from napari_mvh.workflows.study import evaluate as evaluating
from napari_mvh.workflows.study import recalibrate as recalibrating


def evaluate(
    results: Path | str,
    labels: Path | str,
    annotations: Path | str | None = None,
    *,
    out: Path | str | None = None,
    target: str | None = None,
    split: str | None = None,
    slide_table: Path | str | None = None,
    slide_column: str | None = None,
    patient_column: str | None = None,
    site_column: str | None = None,
    sheet: str | None = None,
    time: str | None = None,
    event: str | None = None,
    subgroup: str | Sequence[str] | None = None,
    lesion_classes: str | None = None,
    cut_classes: str | None = None,
    ignored_classes: str | None = None,
    object_types: str = "annotation",
    **settings: Never,
) -> dict[str, Any]:
    """Score stored analyses against known labels, and write the metrics and a report.

    Args:
        results: A folder that `analyse` wrote.
        labels: A CSV, TSV or xlsx table of slides and their labels.
        annotations: A folder of outlines named after their slides, for tile AUC and FROC.
        out: The folder to write into. By default, `results`.
        target: The column to predict. By default, the one called label, diagnosis or the like.
        split: A column that holds train, val or test; or CLAM's splits file.
        slide_table: A second table that lists each patient's slides, as STAMP uses.
        slide_column: The column of slide names, if it is not found by its title.
        patient_column: The column of patients, if it is not found by its title.
        site_column: The column of sites, if it is not found by its title.
        sheet: The sheet of a workbook to read. By default, the one that it opens on.
        time: For survival: the column of times to the event, or to the end of follow-up.
        event: For survival: the column that holds 1 for an event, and 0 for none.
        subgroup: A column by whose values the figures are also given, such as sex or scanner. There may be several.
        lesion_classes: The classes of outline that are lesions, with commas between. 'unclassified' stands for those
            with no class.
        cut_classes: Further classes of outline that are cut out of the lesions.
        ignored_classes: Classes of outline that are not to be used.
        object_types: The kinds of QuPath's objects that count as outlines, of annotation, detection, tile, cell and
            tmaCore.
        **settings: There are no others. A misspelt keyword raises `MvhError`.

    Returns:
        What metrics.json holds.
    """
    values = keywords(locals(), besides=("results", "labels", "annotations", "out"))
    outlines, folder = (None if path is None else Path(path) for path in (annotations, out))
    classes = take_settings(OutlineSettings, values)
    return run(evaluating.evaluate(Path(results), Path(labels), OutcomeSettings(**values), outlines, classes, folder))


def recalibrate(
    features: Path | str,
    labels: Path | str,
    model: Path | str,
    out: Path | str,
    *,
    target: str | None = None,
    split: str | None = None,
    slide_table: Path | str | None = None,
    slide_column: str | None = None,
    patient_column: str | None = None,
    site_column: str | None = None,
    sheet: str | None = None,
    time: str | None = None,
    event: str | None = None,
    subgroup: str | Sequence[str] | None = None,
    slides: Path | str | None = None,
    coords: Path | str | None = None,
    tile_size: int | None = None,
    device: str = "auto",
    sensitivity: float | None = None,
    name: str | None = None,
    **settings: Never,
) -> dict[str, Any]:
    """Write a copy of a model whose probabilities and thresholds are fitted to another hospital's slides.

    Args:
        features: A folder of feature files.
        labels: A CSV, TSV or xlsx table of slides and their labels.
        model: A name from `list models`, a model file, or the folder that `train` wrote.
        out: The folder to write into.
        target: The column to predict. By default, the one called label, diagnosis or the like.
        split: A column that holds train, val or test; or CLAM's splits file.
        slide_table: A second table that lists each patient's slides, as STAMP uses.
        slide_column: The column of slide names, if it is not found by its title.
        patient_column: The column of patients, if it is not found by its title.
        site_column: The column of sites, if it is not found by its title.
        sheet: The sheet of a workbook to read. By default, the one that it opens on.
        time: For survival: the column of times to the event, or to the end of follow-up.
        event: For survival: the column that holds 1 for an event, and 0 for none.
        subgroup: A column by whose values the figures are also given, such as sex or scanner. There may be several.
        slides: For feature files: the folder of their slides, which gives pixel sizes and something to show the maps
            on.
        coords: For feature files: the folder of CLAM's or TRIDENT's coordinate files, if it is not 'patches' beside
            theirs.
        tile_size: For feature files that do not state it: a tile's width in full-resolution pixels.
        device: auto, cpu, cuda, cuda:N or mps.
        sensitivity: Set the verdict's threshold so that this share of the positive slides is found. By default, the
            model's own.
        name: The model's name. By default, that of the output folder.
        **settings: There are no others. A misspelt keyword raises `MvhError`.

    Returns:
        What metrics.json holds: cross-validated figures, and under `before` those of the model as it was.
    """
    values = keywords(locals(), besides=("features", "labels", "model", "out"))
    places = (Path(features), Path(labels), find_model(model), Path(out))
    return run(recalibrating.recalibrate(*places, RecalibrationSettings(**values)))
