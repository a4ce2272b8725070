"""What is to be compared, and on what. Loads no torch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_mvh.cohorts.labels import Labels, choose_negative, read_labels
from napari_mvh.errors import CohortError, SettingsError
from napari_mvh.models.method_settings import MethodSettings
from napari_mvh.models.registry import method_class
from napari_mvh.training.settings import StudySettings, TrainingSettings, split_settings

_OF_THE_DATA = ("validation_share", "annotations_complete")


class ComparisonSettings(StudySettings):
    learn_from_annotations: bool = True
    """Let outlines supervise the tile classifier, as in train. Otherwise they only score it."""
    name: str | None = None
    """The page's title. By default, the name of the output folder."""
    purpose: str | None = None
    """One line to show under the title."""


@dataclass(frozen=True)
class Entry:
    """A method, or one setting of it."""

    name: str
    method: MethodSettings
    settings: TrainingSettings


@dataclass(frozen=True)
class Target:
    """One task: a column to predict from a folder of features."""

    name: str
    features: Path
    labels: Labels
    design: ComparisonSettings


@dataclass(frozen=True)
class Comparison:
    targets: Sequence[Target]
    entries: Sequence[Entry]
    """The first is the reference. It is named beforehand, since tests against whichever won would flatter it."""
    folding: TrainingSettings
    """Its seed and validation share make the folds, whatever an entry's own seed is."""
    out: Path
    store: Path | None = None
    """Where finished trials are kept, if several comparisons share them."""

    @property
    def trials_folder(self) -> Path:
        return (self.store or self.out / "trials").absolute()


def plan_comparison(
    targets: Sequence[Target],
    methods: str | Sequence[str],
    presets: Sequence[str],
    values: Mapping[str, Any],
    out: Path,
) -> Comparison:
    """Check a request to compare.

    Each of `methods` is NAME or NAME:SETTING=VALUE:... Of `values`, an entry takes those that its method has.
    """
    names = [name.strip() for name in (methods.split(",") if isinstance(methods, str) else methods) if name.strip()]
    if not names:
        raise SettingsError("Name the methods to compare, such as mvh-snuffy,abmil,mvh:experts=8.")
    _refuse_repeats(names, "entry")
    _refuse_repeats([target.name for target in targets], "target")
    entries = [_entry(name, presets, values) for name in names]
    known = {name for entry in entries for name in _setting_names(type(entry.method))}
    if unknown := sorted(values.keys() - known):
        raise SettingsError(f"None of these methods has the setting {unknown[0]}. 'list methods' shows the names.")
    folding = TrainingSettings(**{name: values[name] for name in ("seed", *_OF_THE_DATA) if name in values})
    return Comparison(targets, entries, folding, out)


def read_targets(features: Path, table: Path, design: ComparisonSettings, columns: Sequence[str] = ()) -> list[Target]:
    """A task for each column. The negative label holds for those that have it; the others take their own default."""
    targets = []
    refusals = []
    wanted: Sequence[str | None] = columns or [design.target]
    for column in wanted:
        own = design.model_copy(update={"target": column})
        labels = read_labels(table, own)
        target = Target(labels.target, features, labels, own)
        try:
            choose_negative(sorted({row.label for row in labels.rows if row.label}), design.negative, table)
        except CohortError as error:
            refusals.append(error)
            target = replace(target, design=own.model_copy(update={"negative": None}))
        targets.append(target)
    if len(refusals) == len(targets):
        raise refusals[0]
    return targets


def _entry(name: str, presets: Sequence[str], values: Mapping[str, Any]) -> Entry:
    method, *changes = (part.strip() for part in name.split(":"))
    if "=" in method:
        raise SettingsError(f"'{name}' names no method. Join an entry's settings by colons: mvh:experts=8:top_k=4.")
    fields = _setting_names(method_class(method))
    own = {}
    for change in changes:
        setting, equals, value = (part.strip() for part in change.partition("="))
        setting = setting.replace("-", "_")
        if not equals:
            raise SettingsError(f"The entry '{name}' needs SETTING=VALUE after each colon, as in mvh:experts=8.")
        if setting in _OF_THE_DATA:
            raise SettingsError(f"The entry '{name}' cannot have its own {setting}, since all see the same data.")
        own[setting] = value
    common = {setting: value for setting, value in values.items() if setting in fields}
    try:
        return Entry(name, *split_settings(method, presets, common | own))
    except SettingsError as error:
        raise SettingsError(f"In the entry '{name}': {error}") from None


def _setting_names(method: type[MethodSettings]) -> set[str]:
    return {"preset", *method.model_fields, *TrainingSettings.model_fields}


def _refuse_repeats(names: Sequence[str], kind: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SettingsError(f"The {kind} '{repeated[0]}' is given twice. Keep one.")
