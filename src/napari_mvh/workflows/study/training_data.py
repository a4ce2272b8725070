"""From a label table and feature files to checked examples and folds. Every refusal comes before any training."""

import hashlib
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import shapely

from napari_mvh.cohorts.cohort import Cohort, Member, classes_of, match_cohort
from napari_mvh.cohorts.folds import Fold, given_fold, make_folds
from napari_mvh.cohorts.labels import Labels, choose_negative
from napari_mvh.cohorts.names import first_few
from napari_mvh.encoders.adapters.adapter_file import parse_adapter
from napari_mvh.errors import FeatureError, SlideError
from napari_mvh.features.adapters import collect_adapter
from napari_mvh.features.bag import Bag, Layout
from napari_mvh.features.bag_cache import BagCache
from napari_mvh.features.feature_files import find_feature_files
from napari_mvh.features.recipe import Identity
from napari_mvh.files import digest_of
from napari_mvh.models.aggregator import Problem
from napari_mvh.models.examples import UNKNOWN, Example
from napari_mvh.models.tasks.registry import task_for
from napari_mvh.progress import Progress, Steps
from napari_mvh.training.settings import StudySettings, TrainingSettings
from napari_mvh.workflows.extraction.imported import hints_for, slides_for
from napari_mvh.workflows.study.annotations import Annotations

_DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class TrainingData:
    cohort: Cohort
    examples: list[Example]
    folds: list[Fold]
    problem: Problem
    identity: Identity | None
    extractor: str
    has_coordinates: bool
    """Whether every slide has them."""
    lesions: dict[int, shapely.Geometry]
    """By row, for the held-out slides of a detector whose lesions are known."""
    notes: list[str]
    digest: str
    """Changes with any feature, label or fold."""
    lesions_digest: str
    """Changes with any of `lesions`, and with where their slides' tiles lie."""
    remarks: tuple[str, ...] = ()
    """What to tell the user besides `notes`, which are warnings."""


@dataclass(frozen=True)
class _Surveyed:
    width: int
    identity: Identity | None
    layout: Layout | None
    digest: str
    extractor: str
    in_microns: bool
    notes: tuple[str, ...]


def named_feature_files(folder: Path) -> dict[str, Path]:
    found = [file.relative_to(folder) for file in find_feature_files(folder)]
    counts = Counter(file.with_suffix("") for file in found)
    names = [file if counts[file.with_suffix("")] > 1 else file.with_suffix("") for file in found]
    files = {name.as_posix(): folder.absolute() / file for name, file in zip(names, found, strict=True)}
    if not files:
        raise FeatureError("is not a folder with feature files (.h5, .pt or .npy). Make them with 'embed'.", folder)
    return files


def identity_with_adapter(identity: Identity | None, files: Mapping[str, Path]) -> Identity | None:
    """The recipe of these feature files, able to read the adapter that lies beside them."""
    folder = Path(os.path.commonpath([path.parent for path in files.values()]))
    return identity and collect_adapter(identity, folder)


def plan_cohort(labels: Labels, files: Mapping[str, Path], study: StudySettings, settings: TrainingSettings) -> Cohort:
    """The cohort, after every check that needs no features."""
    cohort = match_cohort(labels, files)
    if study.split:
        cohort = cohort.without([m for m in cohort.members if m.row.part is None], "Rows in no part of the split")
    classes = classes_of(cohort.members, labels.path)
    choose_negative(classes, study.negative, labels.path)
    _folds(cohort.members, classes, labels.path, study, settings)
    return cohort


def prepare(
    labels: Labels,
    files: Mapping[str, Path],
    study: StudySettings,
    settings: TrainingSettings,
    bags: BagCache | None = None,
    sources: Mapping[str, Path] | None = None,
) -> Steps[TrainingData]:
    """`sources` holds the slides, if the features were made from them just now."""
    cohort = plan_cohort(labels, files, study, settings)
    read = (bags or BagCache()).read
    slides = slides_for(files, study)
    loads = {}
    surveyed: dict[Member, _Surveyed] = {}
    faults = []
    for done, member in enumerate(cohort.members):
        yield Progress("Checking features", done, len(cohort.members))
        try:
            loads[member] = partial(read, member.path, hints_for(study, study.mpp, slides.get(member.name)))
            bag = loads[member]()
            if len(bag):
                surveyed[member] = _survey(bag)
        except (FeatureError, SlideError) as error:
            faults.append(f"{member.row}: {error}")
    if faults:
        raise FeatureError(f"names features that cannot be used. {first_few(faults, 6)}", labels.path)
    cohort = cohort.without([member for member in cohort.members if member not in surveyed], "Slides with no tissue")
    classes = classes_of(cohort.members, labels.path)
    first = _require_one_recipe(surveyed, labels.path)
    task = task_for(classes, choose_negative(classes, study.negative, labels.path))
    folds = _folds(cohort.members, classes, labels.path, study, settings)
    notes = labels.notes + cohort.notes() + _doubts(surveyed)
    examples = [Example(m.name, m.patient, task.encode(m.row.label), loads[m]) for m in cohort.members]
    identity = identity_with_adapter(first.identity, files)  # now, since the model cannot be saved without it
    if identity is not None and identity.adapter is not None:
        notes += _seen_by_adapter(identity, [cohort.members[row] for fold in folds for row in fold.test])
    lesions = {}
    placings = []
    remarks = []
    held_out = {row for fold in folds for row in fold.test}
    if study.annotations is not None:
        annotations = Annotations(
            study.annotations, cohort.members, task, study, {**files, **(sources or {}), **slides}
        )
        remarks.append(annotations.summary)
        notes += annotations.notes
        for row, (member, bag_facts) in enumerate(surveyed.items()):
            yield Progress("Reading annotations", row, len(examples))
            if bag_facts.layout is None or bag_facts.in_microns:
                raise FeatureError(f"cannot be matched with annotations. {' '.join(bag_facts.notes)}", member.path)
            complete = settings.annotations_complete
            tile_labels = annotations.tile_labels(member.name, bag_facts.layout, complete=complete, unknown=UNKNOWN)
            examples[row] = replace(examples[row], tile_labels=tile_labels)
            scored = row in held_out and task.is_focal
            if scored and (outlined := annotations.lesions(member.name, bag_facts.layout)) is not None:
                lesions[row] = outlined
                layout = bag_facts.layout
                placings.append(digest_of(row, outlined.wkb, layout.coords.min(0), layout.tile_size, layout.pixel_um))
    content = [
        (facts.digest, example.label, None if example.tile_labels is None else example.tile_labels.tolist())
        for facts, example in zip(surveyed.values(), examples, strict=True)
    ]
    digest = digest_of(content, folds, task.negative)
    problem = Problem(task, first.width)
    placed = all(facts.layout is not None for facts in surveyed.values())
    return TrainingData(
        cohort,
        examples,
        folds,
        problem,
        identity,
        _usual_extractor(surveyed),
        placed,
        lesions,
        notes,
        digest,
        digest_of(placings),
        tuple(remarks),
    )


def _survey(bag: Bag) -> _Surveyed:
    digest = hashlib.sha256(bag.features.data)
    digest.update(b"" if bag.layout is None else bag.layout.cells.tobytes())
    identity = None if bag.recipe is None else bag.recipe.identity
    is_partial = bag.unreadable is not None and len(bag.unreadable) > 0
    notes = (*bag.notes, *["A part of the slide was unreadable, and has no features."] * is_partial)
    return _Surveyed(bag.width, identity, bag.layout, digest.hexdigest(), bag.extractor, bag.in_microns, notes)


def _folds(
    members: list[Member], classes: list[str], table: Path, study: StudySettings, settings: TrainingSettings
) -> list[Fold]:
    if study.split:
        return [given_fold(members, settings.validation_share, settings.seed, table)]
    fewest = min(len({member.patient for member in members if member.row.label == name}) for name in classes)
    count = study.folds or min(_DEFAULT_FOLDS, fewest)
    return make_folds(members, count, settings.validation_share, settings.seed, table, by_site=study.by_site)


def _require_one_recipe(surveyed: Mapping[Member, _Surveyed], table: Path) -> _Surveyed:
    kind = Counter((facts.width, facts.identity) for facts in surveyed.values()).most_common(1)[0][0]
    usual = next(facts for facts in surveyed.values() if (facts.width, facts.identity) == kind)
    odd = []
    extractor = _usual_extractor(surveyed)
    for member, facts in surveyed.items():
        if facts.identity is not None and usual.identity is not None:
            differences = facts.identity.differences(usual.identity)
        else:
            differences = [] if facts.identity is usual.identity else ["a recipe" if facts.identity else "no recipe"]
        if facts.extractor not in ("", extractor):
            differences.append(f"the encoder {facts.extractor}, not {extractor}")
        if facts.width != usual.width:
            differences.append(f"width {facts.width}, not {usual.width}")
        if differences:
            odd.append(f"{member.row} has {'; '.join(differences)}")
    if odd:
        raise FeatureError(f"names features of mixed recipes: {first_few(odd, 6)}. Embed all slides alike.", table)
    return usual


def _usual_extractor(surveyed: Mapping[Member, _Surveyed]) -> str:
    names = Counter(facts.extractor for facts in surveyed.values() if facts.extractor)
    return names.most_common(1)[0][0] if names else ""


def _doubts(surveyed: Mapping[Member, _Surveyed]) -> list[str]:
    of_files = Counter(note for facts in surveyed.values() for note in facts.notes)
    notes = [f"In {count} of {len(surveyed)} feature files: {note}" for note, count in of_files.most_common(5)]
    if not any(member.row.patient for member in surveyed):
        notes.append("The table has no patient column, so each slide is taken to be from a different patient.")
    patients: dict[str, set[str]] = {}
    for member, facts in surveyed.items():
        patients.setdefault(facts.digest, set()).add(member.patient)
    if twins := [member.row for member, facts in surveyed.items() if len(patients[facts.digest]) > 1]:
        notes.append(f"Different patients have identical features, which flatters the figures: {first_few(twins)}.")
    return notes


def _seen_by_adapter(identity: Identity, held_out: list[Member]) -> list[str]:
    seen = parse_adapter(identity.adapter_content()).seen.among([member.known_as() for member in held_out])
    names = [member.name for member, is_seen in zip(held_out, seen, strict=True) if is_seen]
    warning = f"The adapter was trained on tiles of {len(names)} held-out slides or their patients"
    return [f"{warning}, which can flatter the figures: {first_few(sorted(names), 6)}."] if names else []
