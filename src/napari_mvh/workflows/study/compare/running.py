"""Runs a comparison: trains several methods, or settings of one, on the same folds of one or more tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from napari_mvh.errors import CohortError, MvhError, StorageError
from napari_mvh.features.bag_cache import BagCache
from napari_mvh.files import digest_of
from napari_mvh.models.examples import targets_of
from napari_mvh.models.tasks.calibration import slides_for_guarantee
from napari_mvh.models.tasks.interface import Conclusion
from napari_mvh.progress import Notice, Progress, Steps
from napari_mvh.results.evaluation import comparison as figures
from napari_mvh.results.evaluation.caveats import is_confounded, site_alone
from napari_mvh.results.evaluation.comparison import Record, TaskFigures
from napari_mvh.results.evaluation.figures import MIN_PATIENTS, worded
from napari_mvh.results.evaluation.held_out import Evaluation
from napari_mvh.results.evaluation.trials import FORMAT_VERSION, TrialResult, read_trial
from napari_mvh.results.evaluation.verdicts import Verdict, write_records
from napari_mvh.results.reports.comparison_report import write_comparison
from napari_mvh.training.fitting import Fit
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.study.compare.request import Comparison, ComparisonEntry, Target
from napari_mvh.workflows.study.compare.scheduling import finish_trials
from napari_mvh.workflows.study.compare.trial import Trial
from napari_mvh.workflows.study.inputs.design import check_sensitivity
from napari_mvh.workflows.study.inputs.feature_checks import named_feature_files
from napari_mvh.workflows.study.inputs.study_file import write_study_file
from napari_mvh.workflows.study.inputs.training_data import TrainingData, prepare

_ERROR_RATE = 0.05


@dataclass(frozen=True)
class Run:
    """The trials of one entry on one task."""

    entry: ComparisonEntry
    trials: list[Trial]
    obstacle: str = ""
    """The reason why the method cannot be used on this task, if there is one."""


def compare(request: Comparison, workers: WorkerSettings) -> Steps[Record]:
    """Write comparison.html, .csv and .json and predictions.csv, and return the content of the JSON file.

    Trials that an earlier run finished are not repeated.
    """
    tasks = yield from plan_runs(request)
    runs = [run for _, _, own in tasks for run in own]
    for run in (run for run in runs if run.obstacle):
        yield Notice(f"{run.entry.name} is left out. {run.obstacle}")
    failures = yield from finish_trials([run.trials for run in runs], workers, request.targets[0].design.device)

    resamples = figures.resamples_for(len(tasks) * (len(request.entries) - 1))
    records = []
    predictions = list[Record]()
    for target, data, own in tasks:
        records.append((yield from _summarise(target, data, own, failures, resamples, predictions)))
    yield Progress("Writing the results")
    design = request.targets[0].design
    summary = {
        "format_version": figures.FORMAT_VERSION,
        "name": design.name or request.out.resolve().name,
        "purpose": design.purpose,
        "reference": request.entries[0].name,
        "resamples": resamples,
        "comparisons": figures.mark_differences(records),
        "tasks": records,
        "wilcoxon": figures.across_tasks(records),
        "settings": {
            e.name: {"method": e.method.model_dump(), "training": e.settings.model_dump()} for e in request.entries
        },
    }
    write_records(request.out / "predictions.csv", predictions)
    write_comparison(request.out, summary)
    if request.asked is not None:
        write_study_file(request.out, "compare", request.asked)
    return summary


def plan_runs(request: Comparison) -> Steps[list[tuple[Target, TrainingData, list[Run]]]]:
    """Plan every trial. Every task is checked before any is trained."""
    bags = BagCache()
    tasks = []
    for target in request.targets:
        data = yield from _prepare(target, request, bags)
        tasks.append((target, data, list(_plan(target, data, request))))
    return tasks


def _prepare(target: Target, request: Comparison, bags: BagCache) -> Steps[TrainingData]:
    data = yield from prepare(target.labels, named_feature_files(target.features), target.design, request.folding, bags)
    if len({data.examples[row].label for fold in data.folds for row in fold.test}) < 2:
        cause = f"holds out no slides of two classes of '{target.labels.target}', so there is nothing to compare on."
        raise CohortError(f"{cause} Mark some as test, or use folds.", target.labels.path)
    for note in (data.problem.task.introduction, *data.remarks, *data.notes):
        yield Notice(f"{target.name}: {note}")
    if target.design.learn_from_annotations:
        return data
    return replace(data, examples=[replace(example, tile_labels=None) for example in data.examples])


def _plan(target: Target, data: TrainingData, request: Comparison) -> Iterator[Run]:
    folds = []
    for fold in data.folds:
        parts = [data.bags_of(rows) for rows in (fold.training, fold.validation, fold.test)]
        supervised = any(example.tile_labels is not None for example in parts[0] + parts[1])
        fold_key = digest_of(FORMAT_VERSION, version("napari-mvh"), data.checksum, fold, supervised)
        folds.append((parts, data.lesions_in(fold), fold_key))
    for entry in request.entries:
        if obstacle := _obstacle(entry, data):
            yield Run(entry, [], obstacle)
            continue
        method = entry.method.suited_to(data.problem)
        trials = []
        for number, ((training, validation, test), lesions, fold_key) in enumerate(folds, 1):
            name = f"{entry.name} on {target.name}" + (f", fold {number} of {len(folds)}" if folds[1:] else "")
            fit = Fit(data.problem, method, entry.settings, training, validation, name, target.design.device)
            trials.append(Trial(fit, test, lesions, fold_key, data.lesions_checksum, request.trials_folder))
        yield Run(entry, trials)


def _obstacle(entry: ComparisonEntry, data: TrainingData) -> str:
    try:
        entry.method.check_task(data.problem.task)
        check_sensitivity(data.problem.task, entry.settings.sensitivity)
        entry.method.check_coordinates(present=data.problem.has_coordinates)
    except MvhError as error:
        return str(error)
    return ""


def _summarise(
    target: Target,
    data: TrainingData,
    runs: Sequence[Run],
    failures: Mapping[Path, str],
    resamples: int,
    predictions: list[Record],
) -> Steps[Record]:
    rows = [row for fold in data.folds for row in fold.test]
    bags = [bag for fold in data.folds for bag in data.bags_of(fold.test)]
    patients = [bag.patient for bag in bags]
    outlined = np.flatnonzero([row in data.lesions for row in rows])
    task = data.problem.task
    scorer = TaskFigures(outlined, resamples)
    fewest = figures.fewest_patients(task, patients, targets_of(bags))
    entries = []
    for done, run in enumerate(runs):
        yield Progress(f"Resampling the patients of {target.name}", done, len(runs))
        record: Record = {"status": "not applicable", "reason": run.obstacle}
        if failed := [failures[trial.file] for trial in run.trials if trial.file in failures]:
            record = {"status": "failed", "reason": failed[0]}
        elif run.trials:
            results = [_stored(trial) for trial in run.trials]
            held_out = evaluation_of(data, results)
            record = {"status": "complete", **scorer.of_entry(held_out, results, reference=done == 0)}
            names = {"task": target.name, "entry": run.entry.name}
            predictions += (names | row for row in held_out.slides.records(of_patients=data.joins_patients))
        entries.append({"name": run.entry.name, **record})
    return {
        "name": target.name,
        "task": task.kind,
        "measure": task.primary_metric.key,
        "classes": list(task.probability_names),
        "negative": task.negative_name,
        "slides": len(rows),
        "patients": len(set(patients)),
        "folds": len(data.folds),
        "outlined_slides": len(outlined),
        "warnings": data.notes + list(_warnings(target, data, fewest, entries[0])),
        "left_out": data.cohort.left_out,
        "entries": entries,
    }


def evaluation_of(data: TrainingData, results: Sequence[TrialResult]) -> Evaluation:
    """Pool one entry's held-out predictions over the folds."""
    verdicts = [
        Verdict(data.members_by_bag[bag.name], bag.label, Conclusion(*answer), result.rule, fold.name)
        for fold, result in zip(data.folds, results, strict=True)
        for bag, *answer in zip(
            data.bags_of(fold.test), result.probabilities, result.calls, result.uncertain, strict=True
        )
    ]
    return Evaluation(data.problem.task, verdicts)


def _stored(trial: Trial) -> TrialResult:
    if (result := read_trial(trial.file)) is None:
        raise StorageError("was removed or damaged during the comparison. Run it again.", trial.file)
    return result


def _warnings(target: Target, data: TrainingData, fewest_patients: int, reference: Record) -> Iterator[str]:
    if reference["status"] != "complete":
        yield f"The first entry, {reference['name']}, has no results here, so nothing is compared with it."
    if fewest_patients < MIN_PATIENTS:
        yield (
            f"One class has only {fewest_patients} held-out patients. With fewer than {MIN_PATIENTS}, "
            "the confidence intervals are too narrow and no difference is tested."
        )
    task = data.problem.task
    key, title, _ = task.primary_metric
    alone = site_alone(task, data.cohort.members)
    own = {key: reference["measures"][key]["value"]} if key in reference.get("measures", {}) else {}
    if alone is not None and is_confounded(task, alone, own):
        yield f"The site alone predicts the label: {worded(alone, key, title)}. Trust only folds by site (--by-site)."
    validated = [targets_of(data.bags_of(fold.validation)) for fold in data.folds]
    if task.is_score:
        yield from task.calibration_warnings(validated, _ERROR_RATE)
    elif (fewest := min(np.bincount(targets).min() for targets in validated)) < slides_for_guarantee(_ERROR_RATE):
        yield (
            f"Epochs and calibration rest on as few as {fewest} validation slides of a class. That adds noise to "
            "accuracy and ECE, and to AUC over several folds; comparison.json has each fold's own AUC."
        )
    if target.design.annotations is not None and not data.problem.task.is_focal:
        yield "Without a negative class no lesions are marked, so tile AUC and FROC are not given."
    learned = {row for fold in data.folds for row in (*fold.training, *fold.validation)}
    if data.lesions and any(data.examples[row].tile_labels is not None for row in learned):
        yield (
            "The tile classifiers learned from outlines, which attention and Grad-CAM cannot. "
            "To compare them on equal terms, pass --no-learn-from-annotations."
        )
