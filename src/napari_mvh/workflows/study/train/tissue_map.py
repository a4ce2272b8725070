"""Trains a tissue map from outlines of its classes, tests it on held-out slides and writes a report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.model_selection import GroupKFold

from napari_mvh.arrays import Floats, Integers
from napari_mvh.cohorts.folds import site_groups
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.seen import SeenPatients
from napari_mvh.errors import CohortError
from napari_mvh.files import write_csv, write_json
from napari_mvh.metrics.tissue_classes import tile_class_metrics
from napari_mvh.models.familiarity import Familiarity
from napari_mvh.models.patient_record import write_record
from napari_mvh.models.tasks.tissue_mapping import TissueMapping
from napari_mvh.progress import Notice, Progress, Steps
from napari_mvh.results.evaluation.held_out import FORMAT_VERSION
from napari_mvh.results.reports.evaluation_report import METRICS_FILE, MODEL_FILE, PREDICTIONS_FILE, REPORT_FILE
from napari_mvh.results.reports.pages import write_page
from napari_mvh.training.linear_model import LinearClassifier, calibration_scale
from napari_mvh.workflows.origins import slide_keys_of
from napari_mvh.workflows.study.inputs.feature_checks import NO_RECIPE
from napari_mvh.workflows.study.inputs.training_data import feature_spec_with_adapter
from napari_mvh.workflows.study.train.outlined_tiles import OutlinedSlide, gather_outlined
from napari_mvh.workflows.study.train.request import MapStudy, model_name, write_study

_DEFAULT_FOLDS = 5
_UNCALIBRATED_SCALE = 0.1

_HeldOut = tuple[int, OutlinedSlide, Floats]
"""A fold's number, one of its held-out slides, and the scores of that slide's tiles."""


def train_map(
    files: Mapping[str, Path], study: MapStudy, notes: list[str], sources: Mapping[str, Path]
) -> Steps[dict[str, Any]]:
    """Write model.mvh, predictions.csv, metrics.json, report.html and study.yaml, and return the metrics."""
    slides = yield from gather_outlined(files, study, notes, sources)
    classes = _classes_in(slides)
    learned = [slide for slide in slides if slide.member.row.part != "test"]
    if missing := sorted(set(classes) - set(_classes_in(learned))):
        raise CohortError(f"leaves no outline of {first_few(missing)} for training. Change the split.", study.table)
    folds = _test_parts(slides, study)
    held_out = yield from _cross_validate(slides, folds, classes, notes)
    calibrating = held_out
    if study.design.split:  # Nothing may be fitted to the test slides of a given split.
        patients = [slide.member.patient for slide in learned]
        calibrating = yield from _cross_validate(learned, _folds_of(patients, None, study), classes, [])
    scale = _scale(calibrating, classes)
    held_out = [(fold, slide, softmax(scale * logits, axis=1)) for fold, slide, logits in held_out]
    recipe = slides[0].tiles.recipe
    task = TissueMapping(tuple(classes))
    if recipe is None:
        notes.append(NO_RECIPE)
    for note in (task.introduction, *notes):
        yield Notice(note)

    metrics = _metrics(held_out, classes) | {"warnings": notes}
    feature_spec = feature_spec_with_adapter(recipe.feature_spec if recipe else None, files)
    model = _fit(learned).scaled(scale).as_model(task, feature_spec)
    model.familiarity = Familiarity.of_slides([s.tiles for s in learned], [s.member.patient for s in learned])
    model.describe(
        name=model_name(study),
        purpose=study.design.purpose or f"{task.purpose} on slides like its {len(learned)} training slides.",
        validation=_validation_line(metrics),
        extractor=slides[0].tiles.extractor,
        seen=SeenPatients.of([slide.member.known_as(slide_keys_of(slide.member.path)) for slide in learned]),
    )
    model.save(study.out / MODEL_FILE)
    write_record(study.out / MODEL_FILE, model.card.digest, model.card.seen)
    _write_predictions(study.out / PREDICTIONS_FILE, held_out, classes)
    write_json(study.out / METRICS_FILE, metrics)
    write_page(study.out / REPORT_FILE, "map_report.html", model=model.card, metrics=metrics)
    write_study(study)
    return metrics


def _classes_in(slides: Sequence[OutlinedSlide]) -> list[str]:
    return sorted({name for slide in slides for name in slide.classes}, key=str.casefold)


def _labels(slides: Sequence[OutlinedSlide], classes: Sequence[str]) -> Integers:
    return np.array([classes.index(name) for slide in slides for name in slide.classes], int)


def _fit(slides: Sequence[OutlinedSlide]) -> LinearClassifier:
    features = np.concatenate([slide.tiles.features for slide in slides])
    return LinearClassifier.from_many(features, _labels(slides, _classes_in(slides)))


def _cross_validate(
    slides: Sequence[OutlinedSlide], folds: Sequence[Sequence[int]], classes: Sequence[str], notes: list[str]
) -> Steps[list[_HeldOut]]:
    """Score each fold's held-out tiles. Logits are −inf for a class that the fold's training slides lack."""
    held_out = []
    for number, tested in enumerate(folds, 1):
        yield Progress("Testing on held-out slides", number - 1, len(folds))
        rest = [slide for row, slide in enumerate(slides) if row not in tested]
        known = _classes_in(rest)
        if unseen := sorted(set(classes) - set(known)):
            effect = "which lowers the metrics" if len(known) > 1 else "and is not in the metrics"
            notes.append(f"Fold {number} had no other slide to learn {first_few(unseen)} from, {effect}.")
        if len(known) < 2:
            continue
        classifier = _fit(rest)
        for slide in (slides[row] for row in tested):
            logits = np.full((len(slide.tiles), len(classes)), -np.inf)
            logits[:, [classes.index(name) for name in known]] = classifier.logits(slide.tiles.features)
            held_out.append((number, slide, logits))
    return held_out


def _scale(held_out: Sequence[_HeldOut], classes: Sequence[str]) -> float:
    labels = _labels([slide for _, slide, _ in held_out], classes)
    logits = np.concatenate([np.empty((0, len(classes))), *(logits for *_, logits in held_out)])
    learnable = np.isfinite(logits[np.arange(len(labels)), labels])
    return calibration_scale(logits[learnable], labels[learnable]) if learnable.any() else _UNCALIBRATED_SCALE


def _test_parts(slides: Sequence[OutlinedSlide], study: MapStudy) -> list[list[int]]:
    """List each fold's held-out rows. A patient's tiles are so alike that they must all be in one fold."""
    members = [slide.member for slide in slides]
    design = study.design
    source = study.table or study.outlines
    if design.split:
        tested = [row for row, member in enumerate(members) if member.row.part == "test"]
        others = {member.patient for member in members if member.row.part != "test"}
        if leaks := [members[row].row for row in tested if members[row].patient in others]:
            raise CohortError(
                f"has patients on both sides of the split, which inflates the metrics: {first_few(leaks)}.", source
            )
        return [tested] if tested else []
    groups = site_groups(members, source) if design.by_site else [member.patient for member in members]
    if design.folds and design.folds > len(set(groups)):
        kind = "separate sites" if design.by_site else "patients"
        raise CohortError(f"has {len(set(groups))} outlined {kind}, too few for the folds. Use fewer.", source)
    return _folds_of(groups, design.folds, study)


def _folds_of(groups: Sequence[str], count: int | None, study: MapStudy) -> list[list[int]]:
    count = count or min(_DEFAULT_FOLDS, len(set(groups)))
    if count < 2:
        return []
    folds = GroupKFold(count, shuffle=True, random_state=study.seed).split(groups, groups=groups)
    return [tested.tolist() for _, tested in folds]


def _metrics(held_out: Sequence[_HeldOut], classes: Sequence[str]) -> dict[str, Any]:
    slides = [slide for _, slide, _ in held_out]
    scores = np.concatenate([np.empty((0, len(classes))), *(scores for *_, scores in held_out)])
    return {
        "format_version": FORMAT_VERSION,
        **tile_class_metrics(_labels(slides, classes), scores, classes),
        "intervals": {},
        "slides": len(slides),
        "patients": len({slide.member.patient for slide in slides}),
    }


def _validation_line(metrics: Mapping[str, Any]) -> str:
    if not metrics["slides"]:
        return "Not validated: no patient could be held out."
    return (
        f"Balanced accuracy {metrics['balanced_accuracy']:.2f} on {metrics['tiles']:,} outlined tiles of "
        f"{metrics['slides']} held-out slides; not tested outside the outlines, nor on another cohort."
    )


def _write_predictions(path: Path, held_out: Sequence[_HeldOut], classes: list[str]) -> None:
    rows = []
    for fold, slide, scores in held_out:
        assert slide.tiles.layout is not None
        for corner, label, score in zip(slide.tiles.layout.coords.tolist(), slide.classes, scores, strict=True):
            rows.append([slide.member.name, fold, *corner, label, classes[score.argmax()], *score.round(6)])
    write_csv(path, ["slide", "fold", "x", "y", "label", "prediction", *(f"p_{name}" for name in classes)], rows)
