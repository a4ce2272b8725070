"""Training and comparing from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from napari_mvh.api.calling import changed_keywords, run
from napari_mvh.models.registry import DEFAULT_METHOD
from napari_mvh.workflows.study import compare as comparing
from napari_mvh.workflows.study import train as training
from napari_mvh.workflows.study.compare_request import request_comparison
from napari_mvh.workflows.study.request import plan_training
from napari_mvh.workflows.study.study_file import with_study_file


def train(
    features: Path | str | None = None,
    labels: Path | str | None = None,
    out: Path | str | None = None,
    method: str = DEFAULT_METHOD,
    *,
    config: Path | str | None = None,
    target: str | Sequence[str] | None = None,
    tissue_map: bool = False,
    lymph_nodes: bool = False,
    presets: Sequence[str] = (),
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
    lesion_classes: str | None = None,
    cut_classes: str | None = None,
    ignored_classes: str | None = None,
    object_types: str = "annotation",
    task: Literal["classification", "regression", "ordinal", "survival"] | None = None,
    order: str | None = None,
    negative: str | None = None,
    positive: str | None = None,
    folds: int | None = None,
    fold_column: str | None = None,
    by_site: bool = False,
    patient_bags: bool = False,
    annotations: Path | str | None = None,
    mpp: float | None = None,
    name: str | None = None,
    purpose: str | None = None,
    external_features: Path | str | None = None,
    external_labels: Path | str | None = None,
    workers: int | None = None,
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
    sensitivity: float | None | None = None,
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
        config: A study.yaml, as each run writes one. Arguments that differ from their defaults override it.
        target: The columns to predict. By default, the one called label, diagnosis or the like.
        tissue_map: Map the classes that are outlined in `annotations`.
        lymph_nodes: The slides are axillary lymph nodes: the model is to measure deposits, and stage cases.
        presets: Named groups of settings, such as `paper`. Keywords override them.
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
        lesion_classes: The classes of outline that are lesions, with commas between. 'unclassified' stands for those
            with no class.
        cut_classes: Further classes of outline that are cut out of the lesions.
        ignored_classes: Classes of outline that are not to be used.
        object_types: The kinds of QuPath's objects that count as outlines, of annotation, detection, tile, cell and
            tmaCore.
        task: classification, regression, ordinal or survival. By default, what the column's cells suggest.
        order: An ordinal target's grades from the lowest up, with commas between, if their names do not show it.
        negative: The label that means nothing was found; empty for none. By default, one such as normal or negative.
        positive: Without a negative label: the label whose sensitivity is meant.
        folds: Cross-validation folds, grouped by patient. Without this or a split, 5.
        fold_column: A column that says which fold each slide is held out in.
        by_site: Also keep each site within one fold, which shows how well the model travels.
        patient_bags: Join each patient's slides into one bag, and learn from those.
        annotations: A folder of outlines named after their slides.
        mpp: Microns per pixel of the slides, for feature files that do not state it.
        name: The model's name. By default, that of the output folder.
        purpose: What the model is for, in one line, shown beside its verdicts.
        external_features: A folder of feature files from elsewhere, on which the finished model is tested.
        external_labels: The table of those slides, with the same target column.
        workers: Train this many folds side by side. By default, as many as the cores and memory allow.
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
        sensitivity: Set the verdict's threshold, on validation slides, so that this share of the positive slides is
            found.
        seed: Seeds the folds, the first weights and the order of slides.
        **settings: A method's own settings, such as `experts`. `napari-mvh list methods` shows them.

    Returns:
        What metrics.json holds.
    """
    values = with_study_file(config, changed_keywords(train, locals()))
    return run(training.train(*plan_training(values)))


def compare(
    features: Path | str | None = None,
    labels: Path | str | None = None,
    out: Path | str | None = None,
    methods: str | Sequence[str] | None = None,
    *,
    config: Path | str | None = None,
    target: str | Sequence[str] | None = None,
    presets: Sequence[str] = (),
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
    lesion_classes: str | None = None,
    cut_classes: str | None = None,
    ignored_classes: str | None = None,
    object_types: str = "annotation",
    task: Literal["classification", "regression", "ordinal", "survival"] | None = None,
    order: str | None = None,
    negative: str | None = None,
    positive: str | None = None,
    folds: int | None = None,
    fold_column: str | None = None,
    by_site: bool = False,
    patient_bags: bool = False,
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
    sensitivity: float | None | None = None,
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
        config: A study.yaml, as each run writes one. Arguments that differ from their defaults override it.
        target: The columns to predict. By default, the one called label, diagnosis or the like.
        presets: Named groups of settings, such as `paper`. Keywords override them.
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
        lesion_classes: The classes of outline that are lesions, with commas between. 'unclassified' stands for those
            with no class.
        cut_classes: Further classes of outline that are cut out of the lesions.
        ignored_classes: Classes of outline that are not to be used.
        object_types: The kinds of QuPath's objects that count as outlines, of annotation, detection, tile, cell and
            tmaCore.
        task: classification, regression, ordinal or survival. By default, what the column's cells suggest.
        order: An ordinal target's grades from the lowest up, with commas between, if their names do not show it.
        negative: The label that means nothing was found; empty for none. By default, one such as normal or negative.
        positive: Without a negative label: the label whose sensitivity is meant.
        folds: Cross-validation folds, grouped by patient. Without this or a split, 5.
        fold_column: A column that says which fold each slide is held out in.
        by_site: Also keep each site within one fold, which shows how well the model travels.
        patient_bags: Join each patient's slides into one bag, and learn from those.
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
        sensitivity: Set the verdict's threshold, on validation slides, so that this share of the positive slides is
            found.
        seed: Seeds the folds, the first weights and the order of slides.
        workers: Start this many dask workers here, which share out the cores and the GPUs. 0 works in this very
            process.
        scheduler: Join the dask cluster at this address, such as tcp://host:8786. Its workers must see the same files.
        **settings: A method's own settings, such as `experts`. `napari-mvh list methods` shows them.

    Returns:
        What comparison.json holds.
    """
    values = with_study_file(config, changed_keywords(compare, locals()))
    return run(comparing.compare(*request_comparison(values)))
