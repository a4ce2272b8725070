"""Training and testing the folds of a study, several at once where there are cores for it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import psutil
import shapely
import torch

from napari_mvh.arrays import Floats
from napari_mvh.errors import WorkerError
from napari_mvh.models.examples import Example
from napari_mvh.models.model import Model
from napari_mvh.models.tasks.interface import Conclusion
from napari_mvh.progress import MainProgress, Progress, Steps
from napari_mvh.results.evaluation.held_out import Located, locate
from napari_mvh.training.cross_validation import Calibrated, assemble, fit_and_calibrate
from napari_mvh.training.fitting import Fit
from napari_mvh.workers.jobs import Crash, Job, JobDone, JobReport
from napari_mvh.workers.pool import Pool, ThisProcess
from napari_mvh.workers.supervisor import Supervisor
from napari_mvh.workflows.study.patient_bags import join_patients

T = TypeVar("T")

_BYTES_FOR_A_HELPER = 2 << 30
_TILES_WORTH_A_HELPER = 5000


@dataclass(frozen=True)
class FoldRun:
    fit: Fit
    test: Sequence[Example]
    lesions: Mapping[int, shapely.Geometry]
    """By place in `test`, where they are known."""
    joins_patients: bool


@dataclass
class Answers:
    """What a model made of some slides."""

    conclusions: list[Conclusion] = field(default_factory=list)
    joined: dict[str, Conclusion] = field(default_factory=dict)
    """By patient, for their slides as one bag."""
    located: list[Located] = field(default_factory=list)
    expert_load: Floats | None = None


def answers_of(
    model: Model,
    slides: Sequence[Example],
    stage: str,
    lesions: Mapping[int, shapely.Geometry] | None = None,
    *,
    joins_patients: bool = False,
) -> Steps[Answers]:
    answers = Answers()
    choices = []
    for place, example in enumerate(slides):
        yield Progress(stage, place, len(slides))
        bag = example.load()
        output = model.predict(bag)
        answers.conclusions.append(Conclusion(output.probabilities, output.class_index, output.uncertain))
        choices += [] if output.experts is None else [output.experts[-1]]
        if lesions and place in lesions and bag.layout is not None:
            answers.located.append(locate(lesions[place], bag.layout, output.tile_scores[:, model.card.task.findings]))
    for patient in join_patients(slides, model.card.task) if joins_patients else []:
        yield Progress(stage, len(slides), len(slides))
        output = model.predict(patient.load())
        answers.joined[patient.name] = Conclusion(output.probabilities, output.class_index, output.uncertain)
    if choices:
        counts = np.bincount(np.concatenate(choices), minlength=model.method.expert_count)
        answers.expert_load = counts / counts.sum()
    return answers


def run_fold(run: FoldRun) -> Steps[tuple[Calibrated, Answers]]:
    member = yield from fit_and_calibrate(run.fit)
    stage = f"{run.fit.name}: held-out slides"
    answers = yield from answers_of(assemble([member]), run.test, stage, run.lesions, joins_patients=run.joins_patients)
    return member, answers


def run_folds(
    runs: Sequence[FoldRun], last_job: Callable[[], Steps[T]], workers: int | None, tiles: int
) -> Steps[tuple[list[tuple[Calibrated, Answers]], T]]:
    """Run the folds, and one more job for whichever process is free first.

    Without `workers`, there are as many processes as cores and memory allow, unless the folds share a GPU or are brief.
    """
    cores = torch.get_num_threads()
    if workers is None:
        is_worth_it = torch.device(runs[0].fit.device).type == "cpu" and tiles >= _TILES_WORTH_A_HELPER
        workers = min(cores, psutil.virtual_memory().available // _BYTES_FOR_A_HELPER) if is_worth_it else 1
    workers = max(1, min(workers, len(runs)))
    threads = max(1, cores // workers)
    pool = Pool([ThisProcess()])
    for _ in range(workers - 1):
        pool.add(Supervisor(threads), _warm_up)
    torch.set_num_threads(threads)
    try:
        stage = f"Training {len(runs)} folds, {workers} at a time" if workers > 1 else None
        *results, last = yield from _results_of([*(partial(run_fold, run) for run in runs), last_job], pool, stage)
        return results, last
    finally:
        torch.set_num_threads(cores)


def _results_of(jobs: Sequence[Job], pool: Pool, stage: str | None) -> Steps[list[Any]]:
    """Return the jobs' results in their order. With `stage`, their progress is added up and shown under that name."""
    results: list[Any] = [None] * len(jobs)
    shares = [0.0] * len(jobs)
    with closing(pool.run(enumerate(jobs))) as events:
        for event in events:
            match event:
                case JobDone(_, Crash(cause, error)):
                    raise error or WorkerError(f"A process ended while it trained a fold ({cause}).")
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


def _warm_up() -> Steps[None]:
    yield Progress("Starting")
    torch.optim.AdamW([torch.zeros(1)])  # a process's first optimiser spends seconds on imports
