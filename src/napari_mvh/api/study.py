"""Training, comparing and evaluating from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Never

from napari_mvh.api.calling import keywords, run
from napari_mvh.cohorts.labels import TableSettings
from napari_mvh.cohorts.outline_classes import OutlineSettings
from napari_mvh.models.registry import DEFAULT_METHOD
from napari_mvh.settings import take_settings
from napari_mvh.training.settings import StudySettings, plan_study
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.study import compare as comparing
from napari_mvh.workflows.study import evaluate as evaluating
from napari_mvh.workflows.study import train as training
from napari_mvh.workflows.study.compare_request import ComparisonSettings, plan_comparison, read_targets


def train(
    features: Path | str,
    labels: Path | str | None,
    out: Path | str,
    method: str = DEFAULT_METHOD,
    *,
    tissue_map: bool = False,
    lymph_nodes: bool = False,
    presets: Sequence[str] = (),
    target: str | None = None,
    split: str | None = None,
    slide_table: Path | str | None = None,
    slide_column: str | None = None,
    patient_column: str | None = None,
    site_column: str | None = None,
    sheet: str | None = None,
    lesion_classes: str | None = None,
    cut_classes: str | None = None,
    ignored_classes: str | None = None,
    object_types: str = "annotation",
    slides: Path | str | None = None,
    coords: Path | str | None = None,
    tile_size: int | None = None,
    device: str = "auto",
    negative: str | None = None,
    folds: int | None = None,
    by_site: bool = False,
    annotations: Path | str | None = None,
    mpp: float | None = None,
    name: str | None = None,
    purpose: str | None = None,
    epochs: int | None = None,
    warmup_epochs: int | None = None,
    patience: int | None = None,
    first_kept_epoch: int | None = None,
    keep_by: Literal["calibrated-loss", "loss", "auc"] | None = None,
    learning_rate: float | None = None,
    final_rate_share: float | None = None,
    weight_decay: float | None = None,
    batch_size: int | None = None,
    averaging: float | None = None,
    max_tiles: int | None = None,
    kept_top_tiles: int | None = None,
    tile_dropout: float | None = None,
    tile_steps: int | None = None,
    annotations_complete: bool | None = None,
    validation_share: float | None = None,
    error_rate: float | None = None,
    seed: int | None = None,
    **settings: bool | float | str,
) -> dict[str, Any]:
    """Train a model, and write it with its report into `out`. Called again, an interrupted training resumes.

    A training setting that is left at None takes the method's default, which `napari-mvh list methods` shows.

    Args:
        features: A folder of feature files.
        labels: A CSV, TSV or xlsx table of slides and their labels. Without one, a tissue map is trained.
        out: The folder to write into.
        method: A name from `list methods`.
        tissue_map: Map the classes that are outlined in `annotations`.
        lymph_nodes: The slides are axillary lymph nodes: the model is to measure deposits, and stage cases.
        presets: Named groups of settings, such as `paper`. Keywords override them.
        target: The column to predict. By default, the one called label, diagnosis or the like.
        split: A column that holds train, val or test; or CLAM's splits file.
        slide_table: A second table that lists each patient's slides, as STAMP uses.
        slide_column: The column of slide names, if it is not found by its title.
        patient_column: The column of patients, if it is not found by its title.
        site_column: The column of sites, if it is not found by its title.
        sheet: The sheet of a workbook to read. By default, the one that it opens on.
        lesion_classes: The classes of outline that are lesions, with commas between. 'unclassified' stands for those
            with no class.
        cut_classes: Further classes of outline that are cut out of the lesions.
        ignored_classes: Classes of outline that are not to be used.
        object_types: The kinds of QuPath's objects that count as outlines, of annotation, detection, tile, cell and
            tmaCore.
        slides: For feature files: the folder of their slides, which gives pixel sizes and something to show the maps
            on.
        coords: For feature files: the folder of CLAM's or TRIDENT's coordinate files, if it is not 'patches' beside
            theirs.
        tile_size: For feature files that do not state it: a tile's width in full-resolution pixels.
        device: auto, cpu, cuda, cuda:N or mps.
        negative: The label that means nothing was found; empty for none. By default, one such as normal or negative.
        folds: Cross-validation folds, grouped by patient. Without this or a split, 5.
        by_site: Also keep each site within one fold, which shows how well the model travels.
        annotations: A folder of outlines named after their slides.
        mpp: Microns per pixel of the slides, for feature files that do not state it.
        name: The model's name. By default, that of the output folder.
        purpose: What the model is for, in one line, shown beside its verdicts.
        epochs: Passes over the training slides. A small cohort is gone over several times in each.
        warmup_epochs: Epochs over which the learning rate rises.
        patience: Stop after this many epochs without a better validation result; 0 never stops early.
        first_kept_epoch: Epochs before this one are not candidates for the model.
        keep_by: The validation figure that chooses the epoch. The plain loss also rises with overconfidence, which is
            mended.
        learning_rate: Peak learning rate of AdamW.
        final_rate_share: Where the cosine decay ends, as a share of the peak.
        weight_decay: AdamW's weight decay.
        batch_size: Slides in each step.
        averaging: Decay of the running average of the weights, which is what gets validated and kept; 0 turns it off.
        max_tiles: Larger bags are sampled to this size in training steps. Validation and analysis always see every
            tile.
        kept_top_tiles: Highest-scoring tiles that a detector's sample always holds, so that it keeps a small lesion.
        tile_dropout: Each training step of a subtyper leaves out a random share of a slide's tiles, up to this.
        tile_steps: Steps in each round of fitting a self-trained tile classifier.
        annotations_complete: On an annotated slide, take tiles outside the annotations as negative. Turn off for
            partial outlines.
        validation_share: Share of the training patients set aside for choosing the epoch, thresholds and calibration.
        error_rate: Share of each class's slides that may get a wrong verdict without being marked uncertain.
        seed: Seeds the folds, the first weights and the order of slides.
        **settings: A method's own settings, such as `experts`. `napari-mvh list methods` shows them.

    Returns:
        What metrics.json holds.
    """
    values = keywords(locals(), besides=("features", "labels", "out", "method", "tissue_map", "lymph_nodes", "presets"))
    design = take_settings(StudySettings, values)
    table = None if labels is None else Path(labels)
    study = plan_study(
        table, Path(out), design, method, presets, values, tissue_map=tissue_map, lymph_nodes=lymph_nodes
    )
    return run(training.train(Path(features), study))


def compare(
    features: Path | str,
    labels: Path | str,
    out: Path | str,
    methods: str | Sequence[str],
    *,
    target: str | Sequence[str] | None = None,
    presets: Sequence[str] = (),
    split: str | None = None,
    slide_table: Path | str | None = None,
    slide_column: str | None = None,
    patient_column: str | None = None,
    site_column: str | None = None,
    sheet: str | None = None,
    lesion_classes: str | None = None,
    cut_classes: str | None = None,
    ignored_classes: str | None = None,
    object_types: str = "annotation",
    slides: Path | str | None = None,
    coords: Path | str | None = None,
    tile_size: int | None = None,
    device: str = "auto",
    negative: str | None = None,
    folds: int | None = None,
    by_site: bool = False,
    annotations: Path | str | None = None,
    mpp: float | None = None,
    name: str | None = None,
    purpose: str | None = None,
    learn_from_annotations: bool = True,
    epochs: int | None = None,
    warmup_epochs: int | None = None,
    patience: int | None = None,
    first_kept_epoch: int | None = None,
    keep_by: Literal["calibrated-loss", "loss", "auc"] | None = None,
    learning_rate: float | None = None,
    final_rate_share: float | None = None,
    weight_decay: float | None = None,
    batch_size: int | None = None,
    averaging: float | None = None,
    max_tiles: int | None = None,
    kept_top_tiles: int | None = None,
    tile_dropout: float | None = None,
    tile_steps: int | None = None,
    annotations_complete: bool | None = None,
    validation_share: float | None = None,
    error_rate: float | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **settings: bool | float | str,
) -> dict[str, Any]:
    """Train several methods on the same folds, and write a page that sets them side by side.

    A training setting that is left at None takes the method's default, which `napari-mvh list methods` shows.

    Args:
        features: A folder of feature files.
        labels: A CSV, TSV or xlsx table of slides and their labels.
        out: The folder to write into.
        methods: Such as "abmil" or "mvh:experts=8". The rest are set against the first.
        target: The columns to predict. By default, the one called label, diagnosis or the like.
        presets: Named groups of settings, such as `paper`. Keywords override them.
        split: A column that holds train, val or test; or CLAM's splits file.
        slide_table: A second table that lists each patient's slides, as STAMP uses.
        slide_column: The column of slide names, if it is not found by its title.
        patient_column: The column of patients, if it is not found by its title.
        site_column: The column of sites, if it is not found by its title.
        sheet: The sheet of a workbook to read. By default, the one that it opens on.
        lesion_classes: The classes of outline that are lesions, with commas between. 'unclassified' stands for those
            with no class.
        cut_classes: Further classes of outline that are cut out of the lesions.
        ignored_classes: Classes of outline that are not to be used.
        object_types: The kinds of QuPath's objects that count as outlines, of annotation, detection, tile, cell and
            tmaCore.
        slides: For feature files: the folder of their slides, which gives pixel sizes and something to show the maps
            on.
        coords: For feature files: the folder of CLAM's or TRIDENT's coordinate files, if it is not 'patches' beside
            theirs.
        tile_size: For feature files that do not state it: a tile's width in full-resolution pixels.
        device: auto, cpu, cuda, cuda:N or mps.
        negative: The label that means nothing was found; empty for none. By default, one such as normal or negative.
        folds: Cross-validation folds, grouped by patient. Without this or a split, 5.
        by_site: Also keep each site within one fold, which shows how well the model travels.
        annotations: A folder of outlines named after their slides.
        mpp: Microns per pixel of the slides, for feature files that do not state it.
        name: The page's title. By default, the name of the output folder.
        purpose: One line to show under the title.
        learn_from_annotations: Let outlines supervise the tile classifier, as in train. Otherwise they only score it.
        epochs: Passes over the training slides. A small cohort is gone over several times in each.
        warmup_epochs: Epochs over which the learning rate rises.
        patience: Stop after this many epochs without a better validation result; 0 never stops early.
        first_kept_epoch: Epochs before this one are not candidates for the model.
        keep_by: The validation figure that chooses the epoch. The plain loss also rises with overconfidence, which is
            mended.
        learning_rate: Peak learning rate of AdamW.
        final_rate_share: Where the cosine decay ends, as a share of the peak.
        weight_decay: AdamW's weight decay.
        batch_size: Slides in each step.
        averaging: Decay of the running average of the weights, which is what gets validated and kept; 0 turns it off.
        max_tiles: Larger bags are sampled to this size in training steps. Validation and analysis always see every
            tile.
        kept_top_tiles: Highest-scoring tiles that a detector's sample always holds, so that it keeps a small lesion.
        tile_dropout: Each training step of a subtyper leaves out a random share of a slide's tiles, up to this.
        tile_steps: Steps in each round of fitting a self-trained tile classifier.
        annotations_complete: On an annotated slide, take tiles outside the annotations as negative. Turn off for
            partial outlines.
        validation_share: Share of the training patients set aside for choosing the epoch, thresholds and calibration.
        error_rate: Share of each class's slides that may get a wrong verdict without being marked uncertain.
        seed: Seeds the folds, the first weights and the order of slides.
        workers: Start this many dask workers here, which share out the cores and the GPUs. 0 works in this very
            process.
        scheduler: Join the dask cluster at this address, such as tcp://host:8786. Its workers must see the same files.
        **settings: A method's own settings, such as `experts`. `napari-mvh list methods` shows them.

    Returns:
        What comparison.json holds.
    """
    values = keywords(locals(), besides=("features", "labels", "out", "methods", "target", "presets"))
    design = take_settings(ComparisonSettings, values)
    where = take_settings(WorkerSettings, values)
    columns = [target] if isinstance(target, str) else target or []
    targets = read_targets(Path(features), Path(labels), design, columns)
    return run(comparing.compare(plan_comparison(targets, methods, presets, values, Path(out)), where))


def evaluate(
    results: Path | str,
    labels: Path | str,
    annotations: Path | str | None = None,
    *,
    target: str | None = None,
    split: str | None = None,
    slide_table: Path | str | None = None,
    slide_column: str | None = None,
    patient_column: str | None = None,
    site_column: str | None = None,
    sheet: str | None = None,
    lesion_classes: str | None = None,
    cut_classes: str | None = None,
    ignored_classes: str | None = None,
    object_types: str = "annotation",
    **settings: Never,
) -> dict[str, Any]:
    """Score stored analyses against known labels, and write the metrics beside them.

    Args:
        results: A folder that `analyse` wrote.
        labels: A CSV, TSV or xlsx table of slides and their labels.
        annotations: A folder of outlines named after their slides, for tile AUC and FROC.
        target: The column to predict. By default, the one called label, diagnosis or the like.
        split: A column that holds train, val or test; or CLAM's splits file.
        slide_table: A second table that lists each patient's slides, as STAMP uses.
        slide_column: The column of slide names, if it is not found by its title.
        patient_column: The column of patients, if it is not found by its title.
        site_column: The column of sites, if it is not found by its title.
        sheet: The sheet of a workbook to read. By default, the one that it opens on.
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
    values = keywords(locals(), besides=("results", "labels", "annotations"))
    outlines = None if annotations is None else Path(annotations)
    classes = take_settings(OutlineSettings, values)
    return run(evaluating.evaluate(Path(results), Path(labels), TableSettings(**values), outlines, classes))
