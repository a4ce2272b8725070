"""Saved analyses against a label table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_mvh.cohorts.camelyon16 import is_test_slide
from napari_mvh.cohorts.cohort import Cohort, Member, match_cohort
from napari_mvh.cohorts.labels import Labels, TableSettings, read_labels
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.outline_classes import OutlineSettings, class_key
from napari_mvh.errors import CohortError, StorageError
from napari_mvh.files import find_whole, write_json
from napari_mvh.models.tasks.interface import Task
from napari_mvh.models.tasks.registry import task_for
from napari_mvh.progress import Progress, Steps
from napari_mvh.results.evaluation.held_out import Evaluation, Located, Verdict, locate
from napari_mvh.results.reports.evaluation_report import write_report
from napari_mvh.results.store.result_files import RESULT_FILE, StoredResult
from napari_mvh.results.store.snapshot import SNAPSHOT_FILE, slide_of
from napari_mvh.workflows.origins import with_earlier_keys
from napari_mvh.workflows.study.annotations import Annotations


def evaluate(
    results: Path,
    table: Path,
    settings: TableSettings,
    annotations: Path | None,
    outlines: OutlineSettings | None = None,
) -> Steps[dict[str, Any]]:
    """Write metrics.json and report.html into `results`, and return the metrics."""
    folders = {file.parent.relative_to(results).as_posix(): file.parent for file in find_whole(results, RESULT_FILE)}
    if not folders:
        raise StorageError("holds no results. Give the folder that 'analyse --out' wrote.", results)
    labels = read_labels(table, settings)
    if labels.is_camelyon16:
        labels = _for_test_set(labels, folders)
    slides = _slides_of(folders)
    cohort = match_cohort(labels, folders, slides)
    if settings.split:
        cohort = cohort.without([m for m in cohort.members if m.row.part != "test"], "Rows outside the test split")
    if not cohort.members:
        raise CohortError("gives no label for any slide that is to be evaluated.", table)
    stored = {member.name: StoredResult.read(member.path) for member in cohort.members}
    model = _one_model(stored, results)
    task = task_for(model["classes"], model["negative"], model.get("kind"))
    cohort = _in_models_spelling(cohort, task.classes, table)
    truth = None if annotations is None else Annotations(annotations, cohort.members, task, outlines, folders | slides)
    if truth is not None:
        yield Progress("Evaluating", note=truth.summary)
    notes = labels.notes + cohort.notes() + ([] if truth is None else truth.notes)

    held_out = Evaluation(task, warnings=notes, left_out=dict(cohort.left_out))
    everything = Evaluation(task)
    seen = _seen_in_training(cohort.members, stored)
    undecided = []
    unlocated = []
    for done, member in enumerate(cohort.members):
        yield Progress("Evaluating", done, len(cohort.members))
        result = stored[member.name]
        if result.status != "complete":
            undecided.append(f"{member.name} ({result.status})")
        _add_verdict(everything, member, result)
        if member.name in seen:
            continue
        _add_verdict(held_out, member, result)
        if truth is not None and task.is_focal:
            located = _locate(member, result, truth, task)
            held_out.located += [] if located is None else [located]
            unlocated += [member.name] if located is None or located.hits is None else []
    if unlocated:
        held_out.left_out["Slides not in FROC"] = unlocated
        notes.append(f"Not in FROC, for want of full outlines, tile scores or a pixel size: {first_few(unlocated)}.")
    if undecided:
        held_out.left_out["Slides with no final verdict"] = undecided
        notes.append(
            f"{len(undecided)} slides have no final verdict and are not in the slide figures: {first_few(undecided)}."
        )
    if seen:
        held_out.left_out["Patients seen in training"] = list(seen)
        notes.append(
            f"The model has seen the patients of {len(seen)} slides in training, so they are left out: "
            f"{first_few(seen)}."
        )
    if truth is not None and not task.is_focal:
        notes.append("The model has no negative class and marks no lesions, so tile AUC and FROC are not given.")
    metrics = held_out.metrics() | ({} if truth is None else {"outlines": truth.summary})
    if seen:
        flattering = everything.metrics()
        metrics["including_seen_patients"] = {key: flattering[key] for key in ("slides", *flattering["intervals"])}
    write_json(results / "metrics.json", metrics)
    write_report(results / "report.html", held_out, metrics, model)
    return metrics


def _slides_of(folders: Mapping[str, Path]) -> dict[str, Path]:
    """Where each analysed slide was, as far as its result says."""
    slides = {}
    for name, folder in folders.items():
        with suppress(StorageError):
            slides[name], _ = slide_of(folder / SNAPSHOT_FILE)
    return slides


def _seen_in_training(members: Sequence[Member], stored: Mapping[str, StoredResult]) -> dict[str, Member]:
    slides = [member.known_as(with_earlier_keys([stored[member.name].content_key])) for member in members]
    seen = stored[members[0].name].seen.among(slides)
    return {member.name: member for member, is_seen in zip(members, seen, strict=True) if is_seen}


def _for_test_set(labels: Labels, folders: Mapping[str, Path]) -> Labels:
    """The rows to evaluate.

    CAMELYON16's table lists the training slides too, whose absence would hide that of a test slide.
    """
    analysed = [member.name for member in match_cohort(labels, folders).members]
    if not (training := [name for name in analysed if not is_test_slide(name)]):
        return replace(labels, rows=[row for row in labels.rows if is_test_slide(row.slide)])
    note = (
        f"{len(training)} slides are of CAMELYON16's training set, where PatchCamelyon's training tiles come from, "
        f"so these are not the test set's figures: {first_few(training)}."
    )
    return replace(labels, notes=[*labels.notes, note])


def _one_model(stored: dict[str, StoredResult], results: Path) -> dict[str, Any]:
    (first_name, first), *others = stored.items()
    if odd := [name for name, result in others if result.model != first.model]:
        raise StorageError(
            f"mixes models: {first_few(odd)} came from another than {first_name}. Analyse again.", results
        )
    return first.model


def _in_models_spelling(cohort: Cohort, classes: Sequence[str], table: Path) -> Cohort:
    spelling = {class_key(name): name for name in classes}
    if odd := [f"'{m.row.label}' in {m.row}" for m in cohort.members if class_key(m.row.label) not in spelling]:
        raise CohortError(
            f"has labels that the model ({first_few(classes)}) does not know: {first_few(odd, 6)}.", table
        )
    members = [replace(m, row=replace(m.row, label=spelling[class_key(m.row.label)])) for m in cohort.members]
    return replace(cohort, members=members)


def _add_verdict(evaluation: Evaluation, member: Member, result: StoredResult) -> None:
    classes = list(evaluation.classes)
    if result.status == "complete" and result.prediction is not None:
        probabilities = np.array([result.probabilities[name] for name in classes])
        label = evaluation.task.encode(member.row.label)
        call = classes.index(result.prediction)
        evaluation.verdicts.append(Verdict(member.name, member.patient, label, probabilities, call, result.uncertain))


def _locate(member: Member, result: StoredResult, truth: Annotations, task: Task) -> Located | None:
    if (tiles := result.tiles()) is None:
        return None
    layout, scores = tiles
    lesions = truth.lesions(member.name, layout)
    return None if lesions is None else locate(lesions, layout, scores[:, task.findings])
