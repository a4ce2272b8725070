"""Getting a comparison's trials finished."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from napari_mvh.progress import Progress, Steps
from napari_mvh.results.store.trials import TrialResult, read_trial
from napari_mvh.workers.jobs import Crash, Done, WorkerSettings
from napari_mvh.workers.running import run_jobs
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
        yield Progress("Comparing", note=f"Resuming: {len(run_of) - total} of {len(run_of)} trials are finished.")
    if not waiting:
        return failures
    jobs = ((trial, partial(attempt, trial)) for trial in list(waiting.values()) if trial.file in waiting)
    with closing(run_jobs(jobs, workers, device)) as reports:
        for report in reports:
            note = report.note
            if isinstance(report.partial, Done):
                trial = report.partial.key
                result = report.partial.result
                if isinstance(result, Crash):
                    result = Failure(f"Its process ended ({result.cause}), perhaps for want of memory.")
                if isinstance(result, TrialResult):
                    result.save(trial.file)
                else:
                    failures[trial.file] = result
                    note = f"{trial.fit.name} failed. {result.reason}"
                for settled in [trial] if isinstance(result, TrialResult) else run_of[trial.file]:
                    waiting.pop(settled.file, None)
            yield Progress("Comparing:", total - len(waiting), total, note, detail=report.stage)
    return failures
