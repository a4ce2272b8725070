"""Trains and tests the folds of a study, several at once if the computer has the cores and the memory."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import psutil
import shapely
import torch

from napari_mvh.arrays import Floats
from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.encoders.runtimes.devices import choose_device
from napari_mvh.errors import WorkerError
from napari_mvh.models.examples import Example
from napari_mvh.models.model import Model
from napari_mvh.models.tasks.interface import Conclusion
from napari_mvh.progress import MainProgress, Progress, Steps
from napari_mvh.results.evaluation.held_out import Located, locate
from napari_mvh.training.checkpoint import Checkpoint
from napari_mvh.training.cross_validation import Calibrated, assemble, fit_and_calibrate
from napari_mvh.training.fitting import Fit, warm_up
from napari_mvh.workers.jobs import Crash, Job, JobDone, JobReport
from napari_mvh.workers.pool import Pool, ThisProcess
from napari_mvh.workers.supervisor import Supervisor
from napari_mvh.workflows.study.inputs.new_cohort import record_seen
from napari_mvh.workflows.study.inputs.patient_bags import join_patients
from napari_mvh.workflows.study.inputs.training_data import TrainingData
from napari_mvh.workflows.study.train.request import Study

CHECKPOINTS = ".checkpoints"
_BYTES_PER_WORKER = 2 << 30
_MIN_TILES_FOR_WORKERS = 5000
"""A smaller cohort is trained before another process would have started."""


@dataclass
class Predictions:
    """A model's predictions for some slides."""

    conclusions: list[Conclusion] = field(default_factory=list)
    joined: dict[str, Conclusion] = field(default_factory=dict)
    """For each patient, the prediction for all their slides joined into one bag."""
    located: list[Located] = field(default_factory=list)
    expert_load: Floats | None = None


TrainedFold = tuple[Calibrated, Predictions]


def predict_held_out(
    model: Model, slides: Sequence[Example], stage: str, lesions: Mapping[int, shapely.Geometry], joins_patients: bool
) -> Steps[Predictions]:
    """Predict each slide, and locate the `lesions`, which are keyed by their slide's index."""
    found = Predictions()
    choices = []
    for index, example in enumerate(slides):
        yield Progress(stage, index, len(slides))
        bag = example.load()
        output = model.predict(bag)
        found.conclusions.append(Conclusion(output.probabilities, output.class_index, output.uncertain))
        choices += [] if output.experts is None else [output.experts[-1]]
        if index in lesions and bag.layout is not None:
            found.located.append(locate(lesions[index], bag.layout, output.tile_scores[:, model.card.task.findings]))
    for patient in join_patients(slides, model.card.task) if joins_patients else []:
        yield Progress(stage, len(slides), len(slides))
        output = model.predict(patient.load())
        found.joined[patient.name] = Conclusion(output.probabilities, output.class_index, output.uncertain)
    if choices:
        counts = np.bincount(np.concatenate(choices), minlength=model.method.expert_count)
        found.expert_load = counts / counts.sum()
    return found


def train_fold(
    fit: Fit, test: Sequence[Example], lesions: Mapping[int, shapely.Geometry], joins_patients: bool
) -> Steps[TrainedFold]:
    fitted = yield from fit_and_calibrate(fit)
    stage = f"{fit.name}: held-out slides"
    return fitted, (yield from predict_held_out(assemble([fitted]), test, stage, lesions, joins_patients))


def train_folds(study: Study, data: TrainingData) -> Steps[tuple[list[TrainedFold], SeenPatients]]:
    """Train each fold. The first worker to be free also makes the record of the training slides, which reads them."""
    method = study.method.suited_to(data.problem)
    device = choose_device(study.design.device)
    run_key = f"{data.checksum} {method.model_dump_json()} {study.settings.model_dump_json()}"
    jobs: list[Job] = []
    for number, fold in enumerate(data.folds, 1):
        name = f"Fold {number} of {len(data.folds)}" if len(data.folds) > 1 else "Training"
        checkpoint = Checkpoint(study.out.absolute() / CHECKPOINTS / f"fold-{number}.safetensors", run_key)
        parts = data.bags_of(fold.training), data.bags_of(fold.validation)
        fit = Fit(data.problem, method, study.settings, *parts, name, device, checkpoint)
        test = [data.examples[row] for row in fold.test]
        jobs.append(partial(train_fold, fit, test, data.lesions_in(fold), data.joins_patients))

    cores = torch.get_num_threads()
    if (workers := study.run.workers) is None:
        is_worth_it = device.type == "cpu" and data.tiles >= _MIN_TILES_FOR_WORKERS
        workers = min(cores, psutil.virtual_memory().available // _BYTES_PER_WORKER) if is_worth_it else 1
    workers = max(1, min(workers, len(jobs)))
    threads = max(1, cores // workers)
    pool = Pool([ThisProcess()])
    for _ in range(workers - 1):
        pool.add(Supervisor(threads), _start_worker)
    torch.set_num_threads(threads)
    try:
        stage = f"Training {len(jobs)} folds, {workers} at a time" if workers > 1 else None
        *folds, seen = yield from _run_jobs([*jobs, partial(record_seen, data.learned)], pool, stage)
        return folds, seen
    finally:
        torch.set_num_threads(cores)


def _run_jobs(jobs: Sequence[Job], pool: Pool, stage: str | None) -> Steps[list[Any]]:
    """Return the jobs' results in their order. With `stage`, their progress is added up and shown under that name."""
    results: list[Any] = [None] * len(jobs)
    shares = [0.0] * len(jobs)
    with closing(pool.run(enumerate(jobs))) as events:
        for event in events:
            match event:
                case JobDone(_, Crash(cause, error)):
                    raise error or WorkerError(f"A worker ended while it trained a fold ({cause}).")
                case JobDone(number, result):
                    results[number] = result
                    shares[number] = 1
                case JobReport(number, MainProgress(done=done, total=total)) if stage:
                    shares[number] = done / total
                case JobReport(_, inner) if not (stage and isinstance(inner, Progress)):
                    yield inner
            if stage:
                yield Progress(stage, sum(shares), len(jobs))
    return results


def _start_worker() -> Steps[None]:
    yield Progress("Starting")
    warm_up()
