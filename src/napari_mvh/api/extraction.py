"""Embedding slides and adapting encoders from Python."""

from pathlib import Path
from typing import Literal, Never

from napari_mvh.api.calling import Paths, as_paths, keywords, log, run
from napari_mvh.cohorts.labels import TableSettings
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.encoders.runtimes.triton_guard import keep_triton_from_mesa
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.results.store.summary import Outcome
from napari_mvh.settings import take_settings
from napari_mvh.training.adaptation.settings import AdaptationSettings
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.adapt.adaptation_inputs import Adaptation
from napari_mvh.workflows.batch import embed_batch as embedding


def embed(
    slides: Paths,
    out: Path | str,
    *,
    model: Path | str | None = None,
    encoder: Path | str = "dinov2-small-half",
    tile_px: int | None = None,
    tile_mpp: float | None = None,
    layer: int | None = None,
    pooling: Literal["cls", "mean", "cls+mean", "pooler"] | None = None,
    stain: Literal["none", "macenko", "reinhard"] | None = None,
    min_tissue_share: float = 0.2,
    min_std: float = 0.01,
    remove_ink: bool = True,
    device: str = "auto",
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto",
    runtime: Literal["auto", "onnx", "torch"] = "auto",
    allow_remote_code: bool = False,
    mpp: float | None = None,
    encoder_folder: Path | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **settings: Never,
) -> list[Outcome]:
    """Write each slide's tile features to an HDF5 file. Called again, it resumes.

    Args:
        slides: Slides, folders of slides, or files that list them.
        out: The folder to write into.
        model: Make the features that this model needs, in place of choosing an encoder.
        encoder: A name from 'list encoders', a Hugging Face name, a folder with a model's files, or a file from
            'adapt'.
        tile_px: Side of a tile, in pixels. By default the encoder's own, which is mostly 224.
        tile_mpp: Microns per pixel of a tile. By default the encoder's own, which is mostly 0.5.
        layer: Stop after this many blocks or stages of the encoder.
        pooling: The class token (cls), the mean over patches (mean), both (cls+mean), or the model's own pooling
            (pooler).
        stain: Normalise each slide's colours first: macenko, reinhard, or none.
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
        workers: Start this many dask workers here, which share out the cores and the GPUs. 0 works in this very
            process.
        scheduler: Join the dask cluster at this address, such as tcp://host:8786. Its workers must see the same files.
        **settings: There are no others. A misspelt keyword raises `MvhError`.

    Returns:
        An outcome for each slide. One that failed has the status "failed" and an `error`.
    """
    values = keywords(locals(), besides=("slides", "out", "model"))
    recipe = take_settings(EncoderSettings, values)
    where = take_settings(WorkerSettings, values)
    chosen = EmbeddingSettings(**values)
    skipped: list[str] = []
    found = embedding.name_slides(as_paths(slides), Path(out), skipped)
    for note in skipped:
        log.warning("%s", note)
    feature_spec = run(embedding.resolve_feature_spec(recipe, chosen, model))
    return run(embedding.embed_slides(found, Path(out), feature_spec, chosen, where))


def adapt(
    inputs: Paths,
    out: Path | str,
    *,
    labels: Path | str | None = None,
    encoder: Path | str = "dinov2-small-half",
    tile_px: int | None = None,
    tile_mpp: float | None = None,
    layer: int | None = None,
    pooling: Literal["cls", "mean", "cls+mean", "pooler"] | None = None,
    stain: Literal["none", "macenko", "reinhard"] | None = None,
    objective: Literal["dino", "mae", "simclr"] = "dino",
    tuning: Literal["adapter", "full", "scratch"] | None = None,
    tiles_per_slide: int | None = None,
    epochs: float = 10,
    batch_size: int = 32,
    learning_rate: float | None = None,
    bottleneck: int | None = None,
    scale: float | None = None,
    stain_jitter: float = 1.0,
    local_crops: int = 4,
    prototypes: int = 4096,
    teacher_momentum: float | None = None,
    seed: int = 0,
    min_tissue_share: float = 0.2,
    min_std: float = 0.01,
    remove_ink: bool = True,
    device: str = "auto",
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto",
    runtime: Literal["auto", "onnx", "torch"] = "auto",
    allow_remote_code: bool = False,
    mpp: float | None = None,
    encoder_folder: Path | str | None = None,
    target: str | None = None,
    split: str | None = None,
    slide_table: Path | str | None = None,
    slide_column: str | None = None,
    patient_column: str | None = None,
    site_column: str | None = None,
    sheet: str | None = None,
    **settings: Never,
) -> list[float]:
    """Adapt an encoder to a lab's slides, without labels. Called again, it resumes.

    Args:
        inputs: Slides or pictures of tiles, or folders of them.
        out: The adapter file to write.
        labels: A table whose `split` keeps all but the training slides out.
        encoder: A name from 'list encoders', a Hugging Face name, a folder with a model's files, or a file from
            'adapt'.
        tile_px: Side of a tile, in pixels. By default the encoder's own, which is mostly 224.
        tile_mpp: Microns per pixel of a tile. By default the encoder's own, which is mostly 0.5.
        layer: Stop after this many blocks or stages of the encoder.
        pooling: The class token (cls), the mean over patches (mean), both (cls+mean), or the model's own pooling
            (pooler).
        stain: Normalise each slide's colours first: macenko, reinhard, or none.
        objective: dino (student and teacher), mae (masked pixels; needs an MAE encoder) or simclr (contrast).
        tuning: What trains: adapter (a ViT stays frozen), full (all weights) or scratch. By default adapter, if it is a
            ViT.
        tiles_per_slide: Tiles that are drawn from each slide. By default 50, or 200 for mae.
        epochs: Passes over the tiles.
        batch_size: Tiles in a step. Lower it if memory runs out.
        learning_rate: At its peak. By default 5e-4 (mae: 1e-3) for each 256 tiles of a batch, and a fifth of that in
            full tuning.
        bottleneck: Width inside an adapter. By default 32, or 64 for mae.
        scale: Weight of an adapter's output. By default 10, or 1 for mae.
        stain_jitter: Strength of the random changes of stain and colour; 0 for none.
        local_crops: dino: small views of a tile, besides the two large ones.
        prototypes: dino: outputs of the head.
        teacher_momentum: dino: by default it grows with the run's length, up to 0.9995.
        seed: Seeds the choice of tiles and the training.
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
        target: The column to predict. By default, the one called label, diagnosis or the like.
        split: A column that holds train, val or test; or CLAM's splits file.
        slide_table: A second table that lists each patient's slides, as STAMP uses.
        slide_column: The column of slide names, if it is not found by its title.
        patient_column: The column of patients, if it is not found by its title.
        site_column: The column of sites, if it is not found by its title.
        sheet: The sheet of a workbook to read. By default, the one that it opens on.
        **settings: There are no others. A misspelt keyword raises `MvhError`.

    Returns:
        The loss of each step.
    """
    values = keywords(locals(), besides=("inputs", "out", "labels"))
    keep_triton_from_mesa()
    from napari_mvh.workflows.adapt import adapting  # its libraries take seconds to load

    recipe = take_settings(EncoderSettings, values)
    columns = take_settings(TableSettings, values)
    schedule = take_settings(AdaptationSettings, values)
    table = None if labels is None else Path(labels)
    request = Adaptation(as_paths(inputs), Path(out), recipe, schedule, EmbeddingSettings(**values), table, columns)
    return run(adapting.adapt(request))
