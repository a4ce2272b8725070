"""A cohort to a model for each target, its held-out predictions and a report."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_mvh.cohorts.labels import Labels
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.encoders.runtimes.devices import choose_device, why_not_on_the_gpu
from napari_mvh.errors import SettingsError
from napari_mvh.features.bag_cache import BagCache
from napari_mvh.files import file_name
from napari_mvh.models.tasks.interface import Task
from napari_mvh.progress import Event, Notice, Steps, relayed, within
from napari_mvh.results.reports.evaluation_report import write_index
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.training.checkpoint import Checkpoint
from napari_mvh.training.fitting import Fit
from napari_mvh.training.settings import MapStudy, Study
from napari_mvh.workflows.batch.embed_batch import embed_for_training
from napari_mvh.workflows.batch.inputs import gather
from napari_mvh.workflows.study.external import External, check_external
from napari_mvh.workflows.study.feature_checks import named_feature_files
from napari_mvh.workflows.study.fold_runs import FoldRun, run_folds
from napari_mvh.workflows.study.new_cohort import record_of
from napari_mvh.workflows.study.request import read_each_target, write_study
from napari_mvh.workflows.study.study_results import conclude_study
from napari_mvh.workflows.study.train_map import train_map, train_map_on_slides
from napari_mvh.workflows.study.training_data import TrainingData, plan_cohort, prepare

_CHECKPOINTS = ".checkpoints"


@dataclass(frozen=True)
class _Ready:
    """One target, checked."""

    labels: Labels
    study: Study
    data: TrainingData
    external: External | None


def train(features: Path, study: Study | MapStudy) -> Steps[dict[str, Any]]:
    """Write model.mvh, the predictions, metrics.json, report.html and study.yaml, and return the metrics."""
    if isinstance(study, MapStudy):
        metrics = yield from train_map(features, study)
        write_study(features, study)
        return metrics
    targets = _each_target(study)
    return (yield from _train_all(features, named_feature_files(features), study, targets, []))


def train_on_slides(
    folder: Path, study: Study | MapStudy, encoder: EncoderSettings, embedding: EmbeddingSettings
) -> Steps[dict[str, Any]]:
    """Embed the labelled slides of `folder` into `study.out`/features, then train."""
    features = study.out / "features"
    if isinstance(study, MapStudy):
        metrics = yield from train_map_on_slides(folder, study, encoder, embedding)
        write_study(features, study)
        return metrics
    targets = _each_target(study)
    skipped: list[str] = []
    slides = gather([folder], study.out, notes=skipped)
    wanted: dict[str, Path] = {}
    for labels, own in targets:  # refuse before hours of embedding
        cohort, task, _ = plan_cohort(labels, slides, own.design, own.settings)
        _check_task(task, own)
        wanted |= {member.name: member.path for member in cohort.members}
    files, notes = yield from embed_for_training(folder, slides, wanted, features, encoder, embedding)
    return (yield from _train_all(features, files, study, targets, skipped + notes, slides))


def _each_target(study: Study) -> list[tuple[Labels, Study]]:
    """Of several targets, each gets a folder of its own."""
    found = read_each_target(study.table, study.design, study.targets)
    if len(found) == 1:
        return [(labels, replace(study, design=design, targets=())) for labels, design in found]
    taken = {"features", "figures"}
    targets = []
    for labels, design in found:
        folder = file_name(labels.target, "target")
        while folder.casefold() in taken:
            folder += "_"
        taken.add(folder.casefold())
        named = design.model_copy(update={"name": f"{_name_of(study)}-{folder}"})
        # A sensitivity is for the targets that are classes, if there are any.
        skips = labels.kind != "classification" and any(other.kind == "classification" for other, _ in found)
        settings = study.settings.model_copy(update={"sensitivity": None} if skips else {})
        targets.append((labels, replace(study, out=study.out / folder, design=named, settings=settings, targets=())))
    return targets


def _name_of(study: Study) -> str:
    return study.design.name or study.out.resolve().name


def _check_task(task: Task, study: Study) -> None:
    study.method.check_task(task)
    if study.lymph_nodes and not task.is_focal:
        raise SettingsError("--lymph-nodes needs a model that finds lesions. Name the negative label with --negative.")


def _train_all(
    features: Path,
    files: Mapping[str, Path],
    study: Study,
    targets: Sequence[tuple[Labels, Study]],
    notes: list[str],
    slides: Mapping[str, Path] | None = None,
) -> Steps[dict[str, Any]]:
    choose_device(study.design.device)
    bags = BagCache()
    checked = []
    for labels, own in targets:
        data = yield from prepare(labels, files, own.design, own.settings, bags, slides)
        _check_task(data.problem.task, own)
        checked.append(_Ready(labels, own, data, (yield from check_external(labels, own, data))))
    if len(checked) == 1:
        return (yield from _train(features, checked[0], notes))
    if study.model_file.exists():
        yield Notice(f"{study.model_file} is from an earlier run, and stays so.", is_warning=True)
    by_target = {}
    for ready in checked:
        name = ready.labels.target
        metrics = yield from _of_target(name, _train(features, ready, notes))
        by_target[name] = metrics | {"folder": ready.study.out.name}
    write_study(features, study)
    return write_index(study.out, _name_of(study), by_target)


def _of_target(name: str, steps: Steps[dict[str, Any]]) -> Steps[dict[str, Any]]:
    def named(event: Event) -> Event:
        return replace(event, message=f"{event.message} [{name}]") if isinstance(event, Notice) else event

    return within(name, relayed(steps, named))


def _train(features: Path, ready: _Ready, notes: list[str]) -> Steps[dict[str, Any]]:
    study, data = ready.study, ready.data
    notes = notes + data.notes + list(filter(None, [why_not_on_the_gpu(study.design.device)]))
    if data.feature_spec is None:
        notes.append("The features carry no recipe, so the model will analyse feature files but not slides.")
    yield from map(Notice, filter(None, [data.problem.task.introduction, *data.remarks, *notes]))

    folds, seen = yield from run_folds(
        _fold_runs(study, data), partial(record_of, data.learned), study.run.workers, data.tiles
    )
    named = replace(study, design=study.design.model_copy(update={"name": _name_of(study)}))
    metrics = yield from conclude_study(ready.labels, named, data, folds, notes, seen, ready.external)
    write_study(features, study)
    shutil.rmtree(study.out / _CHECKPOINTS, ignore_errors=True)
    return metrics


def _fold_runs(study: Study, data: TrainingData) -> list[FoldRun]:
    method = study.method.suited_to(data.problem)
    device = choose_device(study.design.device)
    run_key = f"{data.digest} {method.model_dump_json()} {study.settings.model_dump_json()}"
    runs = []
    for number, fold in enumerate(data.folds, 1):
        name = f"Fold {number} of {len(data.folds)}" if len(data.folds) > 1 else "Training"
        checkpoint = Checkpoint(study.out.absolute() / _CHECKPOINTS / f"fold-{number}.safetensors", run_key)
        parts = data.bags_of(fold.training), data.bags_of(fold.validation)
        fit = Fit(data.problem, method, study.settings, *parts, name, device, checkpoint)
        lesions = {place: data.lesions[row] for place, row in enumerate(fold.test) if row in data.lesions}
        runs.append(FoldRun(fit, [data.examples[row] for row in fold.test], lesions, data.joins_patients))
    return runs
