"""Getting a comparison's trials finished."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from napari_mvh.progress import Notice, Progress, Steps
from napari_mvh.results.store.trials import TrialResult, read_trial
from napari_mvh.workers.choosing import pool_for
from napari_mvh.workers.jobs import Crash, JobDone, JobReport, WorkerSettings
from napari_mvh.workflows.study.compare_trial import Failure, Trial, attempt


def finish_trials(runs: Sequence[Sequence[Trial]], workers: WorkerSettings, device: str) -> Steps[dict[Path, Failure]]:
    """Save each trial that has no file yet. A run is the folds of one entry, and is given up when one of them fails.

    Returns the failures by file. They are not saved, so that the next call tries them again.
    """
    run_of = {trial.file: run for run in runs for trial in run}
    waiting = {trial.file: trial for run in runs for trial in run if read_trial(trial.file) is None}
    total = len(waiting)
    failures = dict[Path, Failure]()
    if total < len(run_of):
        yield Notice(f"Resuming: {len(run_of) - total} of {len(run_of)} trials are finished.")
    if not waiting:
        return failures
    jobs = ((trial, partial(attempt, trial)) for trial in list(waiting.values()) if trial.file in waiting)
    doing = ""
    with closing(pool_for(workers, device).run(jobs)) as events:
        for event in events:
            match event:
                case JobDone(trial, TrialResult() as result):
                    result.save(trial.file)
                    waiting.pop(trial.file, None)
                case JobDone(trial, result):
                    failures[trial.file] = _failure(result) if isinstance(result, Crash) else result
                    yield Notice(f"{trial.fit.name} failed. {failures[trial.file].reason}")
                    for given_up in run_of[trial.file]:
                        waiting.pop(given_up.file, None)
                case JobReport(_, Notice() as notice):
                    yield notice
                case JobReport(_, Progress(stage)) | Progress(stage):
                    doing = stage
            yield Progress("Comparing:", total - len(waiting), total, doing)
    return failures


def _failure(crash: Crash) -> Failure:
    return Failure(crash.cause if crash.error else f"Its process ended ({crash.cause}). Memory may have run out.")
