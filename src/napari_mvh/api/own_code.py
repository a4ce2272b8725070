"""Models, cohorts and embeddings for a user's own code."""

from pathlib import Path
from typing import Literal, Never

from napari_mvh.api.calling import keywords, run
from napari_mvh.encoders.runtimes.devices import choose_device
from napari_mvh.models.catalogue import find_model
from napari_mvh.models.model import Model
from napari_mvh.models.module import SlideModel
from napari_mvh.training.dataset import CohortDataset
from napari_mvh.training.settings import PoolingOptions, StudySettings
from napari_mvh.workflows.study import loading, pooling


def load_model(model: Path | str, device: str = "cpu") -> SlideModel:
    """Load a trained model as a `torch.nn.Module`, in evaluation mode.

    Args:
        model: A name from `list models`, a model file, or the folder that `train` wrote.
        device: auto, cpu, cuda, cuda:N or mps.

    Returns:
        A module from a bag's features to its calibrated answer.
    """
    return SlideModel(Model.load(find_model(model), choose_device(device))).eval()


def load_cohort(
    features: Path | str,
    labels: Path | str,
    *,
    target: str | None = None,
    slide_table: Path | str | None = None,
    slide_column: str | None = None,
    patient_column: str | None = None,
    sheet: str | None = None,
    time: str | None = None,
    event: str | None = None,
    coords: Path | str | None = None,
    tile_size: int | None = None,
    task: Literal["classification", "regression", "ordinal", "survival"] | None = None,
    order: str | None = None,
    patient_bags: bool = False,
    **settings: Never,
) -> CohortDataset:
    """Match a table to feature files and check both, as `train` does.

    Args:
        features: A folder of feature files.
        labels: A CSV, TSV or xlsx table of slides and their labels.
        target: The column to predict. By default, the one called label, diagnosis or the like.
        slide_table: A second table that lists each patient's slides, as STAMP uses.
        slide_column: The column of slide names, if it is not found by its title.
        patient_column: The column of patients, if it is not found by its title.
        sheet: The sheet of a workbook to read. By default, the one that it opens on.
        time: For survival: the column of times to the event, or to the end of follow-up.
        event: For survival: the column that holds 1 for an event, and 0 for none.
        coords: For feature files: the folder of CLAM's or TRIDENT's coordinate files, if it is not 'patches' beside
            theirs.
        tile_size: For feature files that do not state it: a tile's width in full-resolution pixels.
        task: classification, regression, ordinal or survival. By default, what the column's cells suggest.
        order: An ordinal target's grades from the lowest up, with commas between, if their names do not show it.
        patient_bags: Join each patient's slides into one bag, and learn from those.
        **settings: There are no others. A misspelt keyword raises `MvhError`.

    Returns:
        A `torch.utils.data.Dataset` of bags and their targets.
    """
    values = keywords(locals(), besides=("features", "labels"))
    return run(loading.load_cohort(Path(features), Path(labels), StudySettings(**values)))


def pool(
    features: Path | str,
    out: Path | str,
    model: Path | str | None = None,
    labels: Path | str | None = None,
    *,
    slide_table: Path | str | None = None,
    slide_column: str | None = None,
    patient_column: str | None = None,
    site_column: str | None = None,
    sheet: str | None = None,
    slides: Path | str | None = None,
    coords: Path | str | None = None,
    tile_size: int | None = None,
    device: str = "auto",
    **settings: Never,
) -> pooling.Embeddings:
    """Write one embedding for each slide and each patient, as feature files that `train` takes.

    Args:
        features: A folder of feature files.
        out: The folder to write into.
        model: The model whose pooled vectors are wanted. By default, the mean of the tiles' features.
        labels: A table of slides and their patients, for an embedding of each patient too.
        slide_table: A second table that lists each patient's slides, as STAMP uses.
        slide_column: The column of slide names, if it is not found by its title.
        patient_column: The column of patients, if it is not found by its title.
        site_column: The column of sites, if it is not found by its title.
        sheet: The sheet of a workbook to read. By default, the one that it opens on.
        slides: For feature files: the folder of their slides, which gives pixel sizes and something to show the maps
            on.
        coords: For feature files: the folder of CLAM's or TRIDENT's coordinate files, if it is not 'patches' beside
            theirs.
        tile_size: For feature files that do not state it: a tile's width in full-resolution pixels.
        device: auto, cpu, cuda, cuda:N or mps.
        **settings: There are no others. A misspelt keyword raises `MvhError`.

    Returns:
        `slides` and `patients`, each a dictionary from a name to a vector.
    """
    values = keywords(locals(), besides=("features", "out", "model", "labels"))
    model_file = None if model is None else find_model(model)
    table = None if labels is None else Path(labels)
    return run(pooling.pool(Path(features), Path(out), model_file, table, PoolingOptions(**values)))
