"""Runs those trials of a comparison that are not finished yet, and saves their results."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from napari_mvh.progress import Notice, Progress, Steps
from napari_mvh.results.evaluation.trials import TrialResult, read_trial
from napari_mvh.workers.choosing import pool_for
from napari_mvh.workers.jobs import Crash, JobDone, JobReport, WorkerSettings
from napari_mvh.workflows.study.compare.trial import Trial, attempt


def finish_trials(runs: Sequence[Sequence[Trial]], workers: WorkerSettings, device: str) -> Steps[dict[Path, str]]:
    """Run and save each trial that has no file yet, and return the reason for each failure by the trial's file.

    A run is the folds of one entry, and is given up when one of them fails. Failures are not saved, so that the next
    call tries them again.
    """
    run_of = {trial.file: run for run in runs for trial in run}
    waiting = {trial.file: trial for run in runs for trial in run if read_trial(trial.file) is None}
    total = len(waiting)
    failures = dict[Path, str]()
    if total < len(run_of):
        yield Notice(f"Resuming: {len(run_of) - total} of {len(run_of)} trials are finished.")
    if not waiting:
        return failures
    jobs = ((trial, partial(attempt, trial)) for trial in list(waiting.values()) if trial.file in waiting)
    detail = ""
    with closing(pool_for(workers, device).run(jobs)) as events:
        for event in events:
            match event:
                case JobDone(trial, TrialResult() as result):
                    result.save(trial.file)
                    waiting.pop(trial.file, None)
                case JobDone(trial, failure):
                    failures[trial.file] = _describe(failure) if isinstance(failure, Crash) else failure
                    yield Notice(f"{trial.fit.name} failed. {failures[trial.file]}")
                    for given_up in run_of[trial.file]:
                        waiting.pop(given_up.file, None)
                case JobReport(_, Notice() as notice):
                    yield notice
                case JobReport(_, Progress(stage)) | Progress(stage):
                    detail = stage
            yield Progress("Comparing:", total - len(waiting), total, detail)
    return failures


def _describe(crash: Crash) -> str:
    return crash.cause if crash.error else f"Its worker ended ({crash.cause}). Memory may have run out."
