"""Checks that a cohort's feature files can be read, and that they were all made in the same way."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from napari_mvh.cohorts.cohort import Cohort, Member
from napari_mvh.cohorts.labels import Labels
from napari_mvh.cohorts.names import first_few
from napari_mvh.errors import CohortError, FeatureError, SlideError
from napari_mvh.features.bag import Bag, Layout, is_slide_encoder
from napari_mvh.features.bag_cache import BagCache
from napari_mvh.features.feature_files import find_feature_files
from napari_mvh.features.placement import Hints
from napari_mvh.features.recipe import FeatureSpec
from napari_mvh.models.examples import Example
from napari_mvh.models.tasks.interface import Task
from napari_mvh.progress import Progress, Steps

NO_RECIPE = "The features carry no recipe, so the model will analyse feature files but not slides."


@dataclass(frozen=True)
class BagFacts:
    """The facts about a feature file that are kept after it has been checked."""

    tiles: int
    width: int
    feature_spec: FeatureSpec | None
    layout: Layout | None
    checksum: str
    extractor: str
    in_microns: bool
    notes: tuple[str, ...]

    @property
    def encoder(self) -> str:
        return self.extractor if self.feature_spec is None else self.feature_spec.encoder

    def differences(self, usual: "BagFacts") -> list[str]:
        found = []
        if self.feature_spec and usual.feature_spec:
            found = self.feature_spec.differences(usual.feature_spec)
        elif self.feature_spec or usual.feature_spec:
            found = ["a recipe" if self.feature_spec else "no recipe"]
        if usual.extractor and self.extractor not in ("", usual.extractor):
            found.append(f"the encoder {self.extractor}, not {usual.extractor}")
        if self.tiles > 1 and is_slide_encoder(usual.extractor):
            found.append("a row for each tile, and not one vector for the slide")
        if self.width != usual.width:
            found.append(f"width {self.width}, not {usual.width}")
        return found


def named_feature_files(folder: Path) -> dict[str, Path]:
    """Find the feature files, and name each by its path in `folder`. The suffix stays only where names would clash."""
    found = [file.relative_to(folder) for file in find_feature_files(folder)]
    counts = Counter(file.with_suffix("") for file in found)
    names = [file if counts[file.with_suffix("")] > 1 else file.with_suffix("") for file in found]
    files = {name.as_posix(): folder.absolute() / file for name, file in zip(names, found, strict=True)}
    if not files:
        raise FeatureError("is not a folder with feature files (.h5, .pt or .npy). Make them with 'embed'.", folder)
    return files


@dataclass(frozen=True)
class CheckedFeatures:
    """The slides of a cohort that have tissue, once their features have passed the checks."""

    cohort: Cohort
    loads: Mapping[Member, Callable[[], Bag]]
    facts: Mapping[Member, BagFacts]
    usual: BagFacts
    """The facts of a typical file. All files agree with it in feature specification and width."""
    notes: list[str]

    @property
    def has_coordinates(self) -> bool:
        return all(facts.layout is not None for facts in self.facts.values())

    def examples(self, task: Task) -> list[Example]:
        return [Example(m.name, m.patient, task.encode(m.row.label), self.loads[m]) for m in self.cohort.members]


def check_features(
    labels: Labels, cohort: Cohort, hints: Callable[[Member], Hints], bags: BagCache | None = None
) -> Steps[CheckedFeatures]:
    bags = bags or BagCache()
    loads = {}
    found: dict[Member, BagFacts] = {}
    faults = []
    for done, member in enumerate(cohort.members):
        yield Progress("Checking features", done, len(cohort.members))
        try:
            loads[member] = partial(bags.read, member.path, hints(member))
            bag = loads[member]()
            if len(bag):
                found[member] = facts_of(bag)
        except (FeatureError, SlideError) as error:
            faults.append(f"{member.row}: {error}")
    if faults:
        raise FeatureError(f"names features that cannot be used. {first_few(faults, 6)}", labels.path)
    if not found:
        raise CohortError("gives a label for no slide that has tissue.", labels.path)
    cohort = cohort.without([member for member in cohort.members if member not in found], "Slides with no tissue")
    usual = _require_one_recipe(found, labels.path)
    return CheckedFeatures(cohort, loads, found, usual, labels.notes + cohort.notes() + _warnings(found))


def facts_of(bag: Bag) -> BagFacts:
    checksum = hashlib.sha256(bag.features.data)
    checksum.update(b"" if bag.layout is None else bag.layout.cells.tobytes())
    feature_spec = None if bag.recipe is None else bag.recipe.feature_spec
    is_partial = bag.unreadable is not None and len(bag.unreadable) > 0
    notes = (*bag.notes, *["A part of the slide was unreadable, and has no features."] * is_partial)
    return BagFacts(
        len(bag), bag.width, feature_spec, bag.layout, checksum.hexdigest(), bag.extractor, bag.in_microns, notes
    )


def _require_one_recipe(found: Mapping[Member, BagFacts], table: Path) -> BagFacts:
    kind = Counter((facts.width, facts.feature_spec) for facts in found.values()).most_common(1)[0][0]
    usual = next(facts for facts in found.values() if (facts.width, facts.feature_spec) == kind)
    usual = replace(usual, extractor=_usual_extractor(found))
    odd = []
    for member, facts in found.items():
        if differences := facts.differences(usual):
            odd.append(f"{member.row} has {'; '.join(differences)}")
    if odd:
        raise FeatureError(f"names features of mixed recipes: {first_few(odd, 6)}. Embed all slides alike.", table)
    return usual


def _usual_extractor(found: Mapping[Member, BagFacts]) -> str:
    names = Counter(facts.extractor for facts in found.values() if facts.extractor)
    return names.most_common(1)[0][0] if names else ""


def _warnings(found: Mapping[Member, BagFacts]) -> list[str]:
    of_files = Counter(note for facts in found.values() for note in facts.notes)
    notes = [f"In {count} of {len(found)} feature files: {note}" for note, count in of_files.most_common(5)]
    if not any(member.row.patient for member in found):
        notes.append("The table has no patient column, so each slide is taken to be from a different patient.")
    patients: dict[str, set[str]] = {}
    for member, facts in found.items():
        patients.setdefault(facts.checksum, set()).add(member.patient)
    if copies := [member.row for member, facts in found.items() if len(patients[facts.checksum]) > 1]:
        notes.append(f"Different patients have identical features: {first_few(copies)}.")
    return notes
