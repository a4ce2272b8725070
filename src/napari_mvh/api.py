"""The package's Python functions: each runs a workflow to its end. Settings are keywords, named as the flags are."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from napari_mvh.cohorts.labels import TableSettings
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.encoders.runtimes.triton_guard import keep_triton_from_mesa
from napari_mvh.features.feature_files import is_feature_file
from napari_mvh.features.placement import ImportSettings
from napari_mvh.models.catalogue import DEFAULT_MODEL, find_model
from napari_mvh.models.registry import DEFAULT_METHOD
from napari_mvh.progress import Steps, finish
from napari_mvh.results.analysis import Analysis
from napari_mvh.results.review import Review, read_if_sound
from napari_mvh.results.settings import AnalysisSettings, EmbeddingSettings
from napari_mvh.results.store.slide_folder import save_case
from napari_mvh.results.store.summary import Outcome
from napari_mvh.settings import take_settings
from napari_mvh.training.adaptation.settings import AdaptationSettings
from napari_mvh.training.settings import StudySettings, plan_study
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.adapt.adaptation_inputs import Adaptation
from napari_mvh.workflows.analysis import analyse as analysing
from napari_mvh.workflows.batch.analyse_batch import analyse_batch
from napari_mvh.workflows.extraction import embed as embedding
from napari_mvh.workflows.extraction.imported import slides_for
from napari_mvh.workflows.study import compare as comparing
from napari_mvh.workflows.study import evaluate as evaluating
from napari_mvh.workflows.study import train as training
from napari_mvh.workflows.study.compare_request import ComparisonSettings, plan_comparison, read_targets

T = TypeVar("T")

_log = logging.getLogger("napari_mvh")


def _run(task: Steps[T]) -> T:
    return finish(task, lambda progress: _log.info("%s", progress.note) if progress.note else None)


def _paths(given: Path | str | Iterable[Path | str]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | Path) else given)]


def analyse(
    slide: Path | str, model: Path | str = DEFAULT_MODEL, *, out: Path | str | None = None, **settings: Any
) -> Analysis:
    """Analyse one slide or feature file. With `out`, its result files are written into that folder."""
    imports, source = take_settings(ImportSettings, settings), Path(slide)
    chosen = AnalysisSettings(**settings)
    loaded, shown_on = analysing.load_model(find_model(model), chosen), None
    if is_feature_file(source):
        shown_on = slides_for({source.name: source}, imports).get(source.name)
    review = Review() if out is None else read_if_sound(Path(out), shown_on or source)
    if is_feature_file(source):
        analysis = _run(analysing.analyse_features(source, loaded, chosen, imports, shown_on))
    else:
        analysis = _run(analysing.analyse(source, loaded, chosen, edits=review.tissue_edits))
    if out is not None:
        save_case(analysis, Path(out), review)
    return analysis


def analyse_many(
    inputs: Path | str | Iterable[Path | str], out: Path | str, model: Path | str = DEFAULT_MODEL, **settings: Any
) -> list[Outcome]:
    """Do what the command `analyse` does. A slide that fails has the status "failed" and an `error`."""
    imports, workers = take_settings(ImportSettings, settings), take_settings(WorkerSettings, settings)
    return _run(
        analyse_batch(_paths(inputs), Path(out), find_model(model), AnalysisSettings(**settings), imports, workers)
    )


def embed(
    slides: Path | str | Iterable[Path | str], out: Path | str, *, model: Path | str | None = None, **settings: Any
) -> list[Outcome]:
    """Write a feature file for each slide, by default or as `model` needs. One that fails has an `error`."""
    encoder, workers = take_settings(EncoderSettings, settings), take_settings(WorkerSettings, settings)
    chosen = EmbeddingSettings(**settings)
    found = embedding.name_slides(_paths(slides), Path(out))
    identity = _run(embedding.resolve_identity(encoder, chosen, model))
    return _run(embedding.embed_slides(found, Path(out), identity, chosen, workers))


def adapt(
    inputs: Path | str | Iterable[Path | str], out: Path | str, *, labels: Path | str | None = None, **settings: Any
) -> list[float]:
    """Adapt an encoder on slides or tile pictures, write the adapter to `out`, and return the loss of each step."""
    keep_triton_from_mesa()
    from napari_mvh.workflows.adapt import adapting  # its libraries take seconds to load

    encoder, columns = take_settings(EncoderSettings, settings), take_settings(TableSettings, settings)
    training = take_settings(AdaptationSettings, settings)
    table = None if labels is None else Path(labels)
    request = Adaptation(_paths(inputs), Path(out), encoder, training, EmbeddingSettings(**settings), table, columns)
    return _run(adapting.adapt(request))


def train(
    features: Path | str,
    labels: Path | str | None,
    out: Path | str,
    method: str = DEFAULT_METHOD,
    *,
    tissue_map: bool = False,
    presets: Sequence[str] = (),
    **settings: Any,
) -> dict[str, Any]:
    """Train on a folder of feature files, write the model and its report into `out`, and return the metrics.

    With `tissue_map`, or without `labels`, the model maps the classes of the outlines in `annotations`.
    """
    design = take_settings(StudySettings, settings)
    table = None if labels is None else Path(labels)
    study = plan_study(table, Path(out), design, method, presets, settings, tissue_map=tissue_map)
    return _run(training.train(Path(features), study))


def compare(
    features: Path | str,
    labels: Path | str,
    out: Path | str,
    methods: str | Sequence[str],
    *,
    target: str | Sequence[str] | None = None,
    presets: Sequence[str] = (),
    **settings: Any,
) -> dict[str, Any]:
    """Train methods such as "abmil" or "mvh:experts=8" on the same folds, and set each against the first.

    Writes the page and its tables into `out`, and returns what comparison.json holds.
    """
    design, workers = take_settings(ComparisonSettings, settings), take_settings(WorkerSettings, settings)
    targets = read_targets(Path(features), Path(labels), design, [target] if isinstance(target, str) else target or [])
    return _run(comparing.compare(plan_comparison(targets, methods, presets, settings, Path(out)), workers))


def evaluate(
    results: Path | str, labels: Path | str, annotations: Path | str | None = None, **settings: Any
) -> dict[str, Any]:
    """Score a folder of analyses against a label table, write the metrics there, and return them."""
    folder = None if annotations is None else Path(annotations)
    return _run(evaluating.evaluate(Path(results), Path(labels), TableSettings(**settings), folder))
