"""A cohort to a model, its held-out predictions and a report."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_mvh.arrays import Floats
from napari_mvh.cohorts.cohort import classes_of
from napari_mvh.cohorts.labels import Labels, choose_negative, read_labels
from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.encoders.catalogue.lookup import EncoderSettings
from napari_mvh.encoders.runtimes.devices import choose_device, why_not_on_the_gpu
from napari_mvh.errors import SettingsError
from napari_mvh.files import write_csv, write_json
from napari_mvh.models.model import Model
from napari_mvh.models.size_rules import AXILLA
from napari_mvh.models.tasks.interface import Task
from napari_mvh.models.tasks.registry import task_for
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.evaluation.held_out import Evaluation, Verdict, locate
from napari_mvh.results.reports.evaluation_report import write_report
from napari_mvh.results.settings import EmbeddingSettings
from napari_mvh.training.checkpoint import Checkpoint
from napari_mvh.training.cross_validation import assemble, fit_and_calibrate
from napari_mvh.training.disc_fitting import fit_disc
from napari_mvh.training.fitting import Fit
from napari_mvh.training.settings import MapStudy, Study, StudySettings
from napari_mvh.training.tile_pool import summarise_features
from napari_mvh.workflows.batch.inputs import gather
from napari_mvh.workflows.extraction.embed import embed_for_training
from napari_mvh.workflows.origins import contents_of
from napari_mvh.workflows.study.train_map import train_map, train_map_on_slides
from napari_mvh.workflows.study.training_data import TrainingData, named_feature_files, plan_cohort, prepare

_CHECKPOINTS = ".checkpoints"


@dataclass
class _HeldOut:
    evaluation: Evaluation
    folds: list[int] = field(default_factory=list)
    expert_loads: dict[str, Floats] = field(default_factory=dict)


def train(features: Path, study: Study | MapStudy) -> Steps[dict[str, Any]]:
    """Write model.mvh, predictions.csv, metrics.json and report.html, and return the metrics."""
    if isinstance(study, MapStudy):
        return (yield from train_map(features, study))
    labels = read_labels(study.table, study.design)
    return (yield from _train(labels, named_feature_files(features), study, []))


def train_on_slides(
    folder: Path, study: Study | MapStudy, encoder: EncoderSettings, embedding: EmbeddingSettings
) -> Steps[dict[str, Any]]:
    """Embed the labelled slides of `folder` into `study.out`/features, then train."""
    if isinstance(study, MapStudy):
        return (yield from train_map_on_slides(folder, study, encoder, embedding))
    labels = read_labels(study.table, study.design)
    skipped: list[str] = []
    slides = gather([folder], study.out, notes=skipped)
    cohort = plan_cohort(labels, slides, study.design, study.settings)  # refuse before hours of embedding
    classes = classes_of(cohort.members, labels.path)
    task = task_for(classes, choose_negative(classes, study.design.negative, labels.path))
    study.method.check_task(task)
    _check_staging(task, study)
    wanted = {member.name: member.path for member in cohort.members}
    files, notes = yield from embed_for_training(folder, slides, wanted, study.out / "features", encoder, embedding)
    return (yield from _train(labels, files, study, skipped + notes, slides))


def _train(
    labels: Labels, files: Mapping[str, Path], study: Study, notes: list[str], slides: Mapping[str, Path] | None = None
) -> Steps[dict[str, Any]]:
    device = choose_device(study.design.device)
    data = yield from prepare(labels, files, study.design, study.settings, sources=slides)
    task = data.problem.task
    _check_staging(task, study)
    notes = notes + data.notes + list(filter(None, [why_not_on_the_gpu(study.design.device)]))
    if data.identity is None:
        notes.append("The features carry no recipe, so the model will analyse feature files but not slides.")
    for note in (task.introduction, *data.remarks, *notes):
        yield Progress("Checking features", 1, 1, note)

    held_out = _HeldOut(Evaluation(task, warnings=notes, left_out=data.cohort.left_out))
    members = []
    run_key = f"{data.digest} {study.method.model_dump_json()} {study.settings.model_dump_json()}"
    for number, fold in enumerate(data.folds, 1):
        name = f"Fold {number} of {len(data.folds)}" if len(data.folds) > 1 else "Training"
        training, validation = ([data.examples[row] for row in rows] for rows in (fold.training, fold.validation))
        checkpoint = Checkpoint(study.out / _CHECKPOINTS / f"fold-{number}.safetensors", run_key)
        fit = Fit(data.problem, study.method, study.settings, training, validation, name, device, checkpoint)
        members.append((yield from fit_and_calibrate(fit)))
        yield from _predict(assemble(members[-1:]), data, number, name, held_out)
    for note in task.calibration_warnings([member.labels for member in members], study.settings.error_rate):
        notes.append(note)
        yield Progress("Writing the results", note=note)

    yield Progress("Writing the results")
    metrics = held_out.evaluation.metrics() | {"method": study.method.method, "training": study.settings.model_dump()}
    model = assemble(members, data.identity)
    model.familiarity = yield from summarise_features(members[0].fit.training, members[0].fit.validation)
    disc = yield from fit_disc(members[0].network, members[0].fit.training)
    model.describe(**_description(labels, data, study, metrics), disc=disc)
    model.save(study.model_file)
    _write_predictions(study.out / "predictions.csv", data, held_out)
    write_json(study.out / "metrics.json", metrics)
    card = model.card.model_dump()
    curves = [member.curve for member in members]
    write_report(study.report_file, held_out.evaluation, metrics, card, curves, held_out.expert_loads)
    shutil.rmtree(study.out / _CHECKPOINTS, ignore_errors=True)
    return metrics


def _check_staging(task: Task, study: Study) -> None:
    if study.lymph_nodes and not task.is_focal:
        raise SettingsError("--lymph-nodes needs a model that finds lesions. Name the negative label with --negative.")


def _predict(model: Model, data: TrainingData, number: int, name: str, held_out: _HeldOut) -> Steps[None]:
    rows = data.folds[number - 1].test
    choices = []
    for done, row in enumerate(rows):
        example = data.examples[row]
        yield Progress(f"{name}: held-out slides", done, len(rows))
        bag = example.load()
        output = model.predict(bag)
        held_out.folds.append(number)
        held_out.evaluation.verdicts.append(
            Verdict(
                example.name, example.patient, example.label, output.probabilities, output.class_index, output.uncertain
            )
        )
        choices += [] if output.experts is None else [output.experts[-1]]
        if row in data.lesions and bag.layout is not None:
            scores = output.tile_scores[:, data.problem.task.findings]
            held_out.evaluation.located.append(locate(data.lesions[row], bag.layout, scores))
    if choices:
        counts = np.bincount(np.concatenate(choices), minlength=model.method.expert_count)
        held_out.expert_loads[name] = counts / counts.sum()


def _description(labels: Labels, data: TrainingData, study: Study, metrics: Mapping[str, Any]) -> dict[str, Any]:
    learned = {row for fold in data.folds for row in (*fold.training, *fold.validation)}
    members = [data.cohort.members[row] for row in learned]
    return {
        "name": study.design.name or study.out.resolve().name,
        "purpose": study.design.purpose
        or f"{data.problem.task.purpose} ('{labels.target}') on slides like its {len(learned)} training slides.",
        "validation": _validation_line(data.folds, study.design, metrics),
        "size_rules": AXILLA if study.lymph_nodes else None,
        "extractor": data.extractor,
        "seen": SeenPatients.of([member.known_as(contents_of(member.path)) for member in members]),
    }


def _validation_line(folds: Sequence[object], design: StudySettings, metrics: Mapping[str, Any]) -> str:
    if metrics["auc"] is None:
        return "Not validated: no slides of two classes were held out."
    scheme = "the given split" if design.split else f"{len(folds)} folds by {'site' if design.by_site else 'patient'}"
    low, high = metrics["intervals"]["auc"]
    return (
        f"AUC {metrics['auc']:.2f} (95% interval {low:.2f} to {high:.2f}) on {metrics['slides']} held-out slides, "
        f"{scheme}; not tested on another cohort."
    )


def _write_predictions(path: Path, data: TrainingData, held_out: _HeldOut) -> None:
    classes = data.problem.task.classes
    patients = {member.name: member.row.patient or member.name for member in data.cohort.members}
    header = ["slide", "patient", "fold", "label", "prediction", "uncertain", *(f"p_{name}" for name in classes)]
    rows = [
        (
            v.name,
            patients[v.name],
            fold,
            classes[v.label],
            classes[v.class_index],
            str(v.uncertain).lower(),
            *v.probabilities,
        )
        for v, fold in zip(held_out.evaluation.verdicts, held_out.folds, strict=True)
    ]
    write_csv(path, header, sorted(rows))
