"""Turns a label table and feature files into checked examples and folds, so that nothing is refused mid-training."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import median

import shapely
from scipy.cluster.hierarchy import DisjointSet

from napari_mvh.cohorts.cohort import Cohort, Member, match_cohort
from napari_mvh.cohorts.folds import Fold
from napari_mvh.cohorts.labels import Labels
from napari_mvh.cohorts.names import first_few
from napari_mvh.cohorts.private_records import recall_patients
from napari_mvh.encoders.adapters.adapter_file import parse_adapter
from napari_mvh.errors import CohortError, FeatureError
from napari_mvh.features.adapters import collect_adapter
from napari_mvh.features.bag_cache import BagCache
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.files import digest_of
from napari_mvh.models.aggregator import Problem
from napari_mvh.models.examples import UNKNOWN, Example
from napari_mvh.models.tasks.interface import Task
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.settings import StudySettings, TrainingSettings
from napari_mvh.workflows.extraction.imported import hints_in_cohort, slides_for
from napari_mvh.workflows.origins import slide_keys_of
from napari_mvh.workflows.study.inputs.annotations import Annotations
from napari_mvh.workflows.study.inputs.design import choose_folds, choose_task
from napari_mvh.workflows.study.inputs.feature_checks import BagFacts, CheckedFeatures, check_features
from napari_mvh.workflows.study.inputs.patient_bags import check_joinable, join_patients


@dataclass(frozen=True)
class TrainingData:
    labels: Labels
    cohort: Cohort
    examples: list[Example]
    folds: list[Fold]
    problem: Problem
    feature_spec: FeatureSpec | None
    usual: BagFacts
    """The facts of a typical feature file."""
    tiles: int
    lesions: dict[int, shapely.Geometry]
    """For a detector, the outlined lesions of each held-out slide where they are known, by the slide's row."""
    notes: list[str]
    checksum: str
    """It changes with any feature, label or fold."""
    lesions_checksum: str
    """It changes with any of `lesions`, and with the positions of those slides' tiles."""
    remarks: list[str]
    """Messages for the user that, unlike `notes`, are not warnings."""
    joins_patients: bool

    @cached_property
    def members_by_bag(self) -> dict[str, Member]:
        """The member behind each name that `bags_of` gives. For a patient's bag, this is their first slide."""
        return {member.patient if self.joins_patients else member.name: member for member in self.cohort.members[::-1]}

    @property
    def learned(self) -> list[Member]:
        """The slides that some fold learns from, or validates on."""
        rows = {row for fold in self.folds for row in (*fold.training, *fold.validation)}
        return [self.cohort.members[row] for row in sorted(rows)]

    def bags_of(self, rows: Sequence[int]) -> list[Example]:
        """Return the bags that the model learns from: these slides or, with patient bags, their patients."""
        slides = [self.examples[row] for row in rows]
        return join_patients(slides, self.problem.task) if self.joins_patients else slides

    def lesions_in(self, fold: Fold) -> dict[int, shapely.Geometry]:
        """Return the known lesions of a fold's held-out slides, by each slide's index among them."""
        return {index: self.lesions[row] for index, row in enumerate(fold.test) if row in self.lesions}


def feature_spec_with_adapter(feature_spec: FeatureSpec | None, files: Mapping[str, Path]) -> FeatureSpec | None:
    """Give the feature specification access to its adapter, which lies beside the feature files."""
    folder = Path(os.path.commonpath([path.parent for path in files.values()]))
    return feature_spec and collect_adapter(feature_spec, folder)


def plan_cohort(
    labels: Labels, files: Mapping[str, Path], study: StudySettings, settings: TrainingSettings
) -> tuple[Cohort, Task, list[Fold]]:
    """Match the table to the files and choose the task and the folds. This makes every check that needs no features."""
    cohort = match_cohort(labels, files)
    if study.split:
        cohort = cohort.without([m for m in cohort.members if m.row.part is None], "Rows in no part of the split")
    if study.fold_column:
        cohort = cohort.without([m for m in cohort.members if not m.row.fold], "Rows in no fold")
    task = choose_task(labels, cohort.members, study, settings)
    return cohort, task, choose_folds(labels, cohort.members, task, study, settings)


def prepare(
    labels: Labels,
    files: Mapping[str, Path],
    study: StudySettings,
    settings: TrainingSettings,
    bags: BagCache | None = None,
    sources: Mapping[str, Path] | None = None,
) -> Steps[TrainingData]:
    """Check the cohort and its features, and read its annotations.

    `sources` holds the slides, if the features have just been made from them.
    """
    cohort, task, folds = plan_cohort(labels, files, study, settings)
    slides = slides_for(files, study)
    checked = yield from check_features(
        labels, cohort, lambda m: hints_in_cohort(study, study.mpp, slides.get(m.name)), bags
    )
    if checked.cohort.members != cohort.members:
        task = choose_task(labels, checked.cohort.members, study, settings)
        folds = choose_folds(labels, checked.cohort.members, task, study, settings)
    cohort, usual, notes = checked.cohort, checked.usual, checked.notes
    if (grouped := _with_copies_joined(checked)) != cohort.members:
        try:
            folds = choose_folds(labels, grouped, task, study, settings)
        except CohortError:  # The table's own split separates them, or too few patients would be left.
            notes.append("Slides with identical features could not be kept in one fold, which inflates the metrics.")
    examples = checked.examples(task)
    if study.patient_bags:
        check_joinable(cohort.members, task, labels.path)
    # A missing adapter must be noticed now, because the model cannot be saved without it.
    feature_spec = feature_spec_with_adapter(usual.feature_spec, files)
    if feature_spec is not None and feature_spec.adapter is not None:
        notes += _seen_by_adapter(feature_spec, cohort.members, [row for fold in folds for row in fold.test])
    lesions = {}
    placings = []
    remarks = list(labels.remarks)
    held_out = {row for fold in folds for row in fold.test}
    if study.annotations is not None:
        annotations = Annotations(
            study.annotations, cohort.members, task, study, {**files, **(sources or {}), **slides}
        )
        remarks.append(annotations.summary)
        notes += annotations.notes
        for row, (member, facts) in enumerate(checked.facts.items()):
            yield Progress("Reading annotations", row, len(examples))
            if (layout := facts.layout) is None or facts.in_microns:
                raise FeatureError(f"cannot be matched with annotations. {' '.join(facts.notes)}", member.path)
            complete = settings.annotations_complete
            tile_labels = annotations.tile_labels(member.name, layout, complete=complete, unknown=UNKNOWN)
            examples[row] = replace(examples[row], tile_labels=tile_labels)
            if row in held_out and task.is_focal and (outlined := annotations.lesions(member.name, layout)) is not None:
                lesions[row] = outlined
                placings.append(digest_of(row, outlined.wkb, layout.coords.min(0), layout.tile_size, layout.pixel_um))
    content = [
        (facts.checksum, example.label, None if example.tile_labels is None else example.tile_labels.tolist())
        for facts, example in zip(checked.facts.values(), examples, strict=True)
    ]
    tile_counts = [facts.tiles for facts in checked.facts.values()]
    return TrainingData(
        labels=labels,
        cohort=cohort,
        examples=examples,
        folds=folds,
        problem=Problem(task, usual.width, round(median(tile_counts)), checked.has_coordinates),
        feature_spec=feature_spec,
        usual=usual,
        tiles=sum(tile_counts),
        lesions=lesions,
        notes=notes,
        checksum=digest_of(content, folds, task, study.patient_bags),
        lesions_checksum=digest_of(placings),
        remarks=remarks,
        joins_patients=study.patient_bags,
    )


def _seen_by_adapter(feature_spec: FeatureSpec, members: Sequence[Member], held_out: Sequence[int]) -> list[str]:
    card = parse_adapter(feature_spec.adapter_content())
    record = recall_patients(card.seen, str(feature_spec.adapter))
    known = [member.known_as(slide_keys_of(member.path)) for member in members]
    seen = record.among(known)
    # The shipped model's adapter learned from public tiles, and records nothing.
    notes = [] if card.objective == "supervised" else record.unchecked(known, "adapter")
    if names := sorted(members[row].name for row in held_out if seen[row]):
        warning = f"The adapter was trained on tiles of {len(names)} held-out slides or their patients"
        notes.append(f"{warning}, which can inflate the metrics: {first_few(names, 6)}.")
    return notes


def _with_copies_joined(checked: CheckedFeatures) -> list[Member]:
    """Give one patient's name to all patients who share a copy of a slide, so that they share a fold."""
    members = checked.cohort.members
    joined = DisjointSet(member.patient for member in members)
    owners: dict[str, str] = {}
    for member in members:
        joined.merge(owners.setdefault(checked.facts[member].checksum, member.patient), member.patient)
    names = {member.patient: member.row.patient or member.name for member in members}
    return [
        replace(m, row=replace(m.row, patient=names[joined[m.patient]])) if joined.subset_size(m.patient) > 1 else m
        for m in members
    ]
