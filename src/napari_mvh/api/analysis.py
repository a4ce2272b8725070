"""Analysing slides from Python."""

from pathlib import Path
from typing import Literal, Never

from napari_mvh.api.calling import Paths, as_paths, keywords, run
from napari_mvh.features.feature_files import is_feature_file
from napari_mvh.features.placement import ImportSettings
from napari_mvh.models.catalogue import DEFAULT_MODEL, find_model
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.settings import AnalysisSettings
from napari_mvh.results.store.result_store import ResultStore
from napari_mvh.results.store.summary import Outcome
from napari_mvh.settings import take_settings
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.analysis.request import ModelFile, Request, analyse_slide
from napari_mvh.workflows.batch.analyse_batch import analyse_batch
from napari_mvh.workflows.extraction.imported import slides_for


def analyse(
    slide: Path | str,
    model: Path | str = DEFAULT_MODEL,
    *,
    out: Path | str | None = None,
    min_tissue_share: float = 0.2,
    min_std: float = 0.01,
    remove_ink: bool = True,
    device: str = "auto",
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto",
    runtime: Literal["auto", "onnx", "torch"] = "auto",
    allow_remote_code: bool = False,
    mpp: float | None = None,
    encoder_folder: Path | str | None = None,
    threshold: float | None = None,
    max_rois: int = 100,
    grad_cam: bool = False,
    heatmap: bool = False,
    budget: float = 1.0,
    fast: bool = False,
    slides: Path | str | None = None,
    coords: Path | str | None = None,
    tile_size: int | None = None,
    **settings: Never,
) -> Analysis:
    """Analyse one slide.

    Args:
        slide: A slide or a feature file.
        model: A name from `list models`, a model file, or the folder that `train` wrote.
        out: A folder for the slide's result files. A review there gives its corrections, and a result there that is up
            to date is returned as it is.
        min_tissue_share: Tiles with a smaller share of tissue are left out. Fat counts as tissue.
        min_std: Tiles whose pixels have a smaller standard deviation, on a scale of 0 to 1, are left out as
            featureless.
        remove_ink: Leave out pen ink of any colour. Turn this off if smooth tissue, such as a pool of colloid, is taken
            for ink.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: Of the encoder: auto is fp16 on a GPU and fp32 on the CPU; int8 is faster on the CPU, and slightly
            less exact.
        runtime: What runs the encoder: auto is onnx (ONNX Runtime) on the CPU, and torch on a GPU.
        allow_remote_code: Run Python code that comes with the encoder, if it needs any. That code could do anything on
            this computer.
        mpp: Microns per pixel of the slide, in place of what its file states.
        encoder_folder: A folder with the encoder's files, for a computer that cannot reach Hugging Face.
        threshold: Score from which a region is an ROI. By default, the model's own.
        max_rois: Only this many of the best ROIs are kept; of a tissue map, this many for each class.
        grad_cam: Also compute Grad-CAM for the verdict.
        heatmap: Also write heatmap.ome.tif: the finest scores, with a channel for each class.
        budget: Stop after this share of the tissue, taking the most promising tiles first.
        fast: Take a quick look at every tile, and skip those that it clears. It may miss the smallest deposits.
        slides: For feature files: the folder of their slides, which gives pixel sizes and something to show the maps
            on.
        coords: For feature files: the folder of CLAM's or TRIDENT's coordinate files, if it is not 'patches' beside
            theirs.
        tile_size: For feature files that do not state it: a tile's width in full-resolution pixels.
        **settings: There are no others. A misspelt keyword raises `MvhError`.

    Returns:
        The verdict, tile scores and ROIs.
    """
    values = keywords(locals(), besides=("slide", "model", "out"))
    imports = take_settings(ImportSettings, values)
    chosen = AnalysisSettings(**values)
    source = Path(slide)
    paired_slide = slides_for({source.name: source}, imports).get(source.name) if is_feature_file(source) else None
    request = Request(source, ModelFile.read(find_model(model)), chosen, imports, paired_slide)
    return run(analyse_slide(request, None if out is None else ResultStore(Path(out))))


def analyse_many(
    inputs: Paths,
    out: Path | str,
    model: Path | str = DEFAULT_MODEL,
    *,
    min_tissue_share: float = 0.2,
    min_std: float = 0.01,
    remove_ink: bool = True,
    device: str = "auto",
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto",
    runtime: Literal["auto", "onnx", "torch"] = "auto",
    allow_remote_code: bool = False,
    mpp: float | None = None,
    encoder_folder: Path | str | None = None,
    threshold: float | None = None,
    max_rois: int = 100,
    grad_cam: bool = False,
    heatmap: bool = False,
    budget: float = 1.0,
    fast: bool = False,
    slides: Path | str | None = None,
    coords: Path | str | None = None,
    tile_size: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cases: Path | str | None = None,
    **settings: Never,
) -> list[Outcome]:
    """Analyse many slides, as the command `analyse` does. Called again, it resumes.

    Args:
        inputs: Slides or feature files, folders of them, or files that list them.
        out: The folder to write into.
        model: A name from `list models`, a model file, or the folder that `train` wrote.
        min_tissue_share: Tiles with a smaller share of tissue are left out. Fat counts as tissue.
        min_std: Tiles whose pixels have a smaller standard deviation, on a scale of 0 to 1, are left out as
            featureless.
        remove_ink: Leave out pen ink of any colour. Turn this off if smooth tissue, such as a pool of colloid, is taken
            for ink.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: Of the encoder: auto is fp16 on a GPU and fp32 on the CPU; int8 is faster on the CPU, and slightly
            less exact.
        runtime: What runs the encoder: auto is onnx (ONNX Runtime) on the CPU, and torch on a GPU.
        allow_remote_code: Run Python code that comes with the encoder, if it needs any. That code could do anything on
            this computer.
        mpp: Microns per pixel of the slide, in place of what its file states.
        encoder_folder: A folder with the encoder's files, for a computer that cannot reach Hugging Face.
        threshold: Score from which a region is an ROI. By default, the model's own.
        max_rois: Only this many of the best ROIs are kept; of a tissue map, this many for each class.
        grad_cam: Also compute Grad-CAM for the verdict.
        heatmap: Also write heatmap.ome.tif: the finest scores, with a channel for each class.
        budget: Stop after this share of the tissue, taking the most promising tiles first.
        fast: Take a quick look at every tile, and skip those that it clears. It may miss the smallest deposits.
        slides: For feature files: the folder of their slides, which gives pixel sizes and something to show the maps
            on.
        coords: For feature files: the folder of CLAM's or TRIDENT's coordinate files, if it is not 'patches' beside
            theirs.
        tile_size: For feature files that do not state it: a tile's width in full-resolution pixels.
        workers: Start this many dask workers here, which share out the cores and the GPUs. 0 works in this very
            process.
        scheduler: Join the dask cluster at this address, such as tcp://host:8786. Its workers must see the same files.
        cases: Also write cases.csv, with the slides grouped by "folders", by a pattern in their names such as
            "{case}_*", or by a table with the columns slide and case.
        **settings: There are no others. A misspelt keyword raises `MvhError`.

    Returns:
        An outcome for each slide. One that failed has the status "failed" and an `error`.
    """
    values = keywords(locals(), besides=("inputs", "out", "model", "cases"))
    imports = take_settings(ImportSettings, values)
    where = take_settings(WorkerSettings, values)
    chosen = AnalysisSettings(**values)
    rule = None if cases is None else str(cases)
    return run(analyse_batch(as_paths(inputs), Path(out), find_model(model), chosen, imports, where, rule))
