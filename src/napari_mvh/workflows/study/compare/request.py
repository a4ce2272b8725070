"""Turns flags, keywords or a study file into a checked request to compare. Loads no torch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_mvh.cohorts.labels import Labels
from napari_mvh.errors import SettingsError
from napari_mvh.models.method_settings import MethodSettings
from napari_mvh.models.registry import method_class
from napari_mvh.settings import take_settings
from napari_mvh.training.settings import StudySettings, TrainingSettings, split_settings
from napari_mvh.workers.jobs import WorkerSettings
from napari_mvh.workflows.study.inputs.targets import StudyInputs, read_each_target, require_given

_SAME_FOR_ALL = ("validation_share", "annotations_complete")


class ComparisonSettings(StudySettings):
    learn_from_annotations: bool = True
    """Train the tile classifier on the annotations, as 'train' does. Otherwise they are only used for scoring."""
    name: str | None = None
    """The page's title. By default, the name of the output folder."""
    purpose: str | None = None
    """One line to show under the title."""


@dataclass(frozen=True)
class ComparisonEntry:
    """One of the things that are compared: a method with its settings."""

    name: str
    method: MethodSettings
    settings: TrainingSettings


@dataclass(frozen=True)
class Target:
    """One task of a comparison: a column to predict from a folder of features."""

    name: str
    features: Path
    labels: Labels
    design: ComparisonSettings


@dataclass(frozen=True)
class Comparison:
    targets: Sequence[Target]
    entries: Sequence[ComparisonEntry]
    """The first is the reference. It is chosen in advance, because tests against the winner would be biased."""
    folding: TrainingSettings
    """The seed and the validation share that make the folds, whatever seed an entry has for itself."""
    out: Path
    store: Path | None = None
    """The folder for finished trials, if several comparisons share them."""
    asked: Mapping[str, Any] | None = None
    """The settings to write into study.yaml."""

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

    Each of `methods` is NAME or NAME:SETTING=VALUE:... Each entry takes those of `values` that its method has.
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
    folding = TrainingSettings(**{name: values[name] for name in ("seed", *_SAME_FOR_ALL) if name in values})
    return Comparison(targets, entries, folding, out)


def request_comparison(values: dict[str, Any]) -> tuple[Comparison, WorkerSettings]:
    """Build the request from flags, keywords or a study file."""
    require_given(values, "features", "labels", "methods", "out")
    inputs = take_settings(StudyInputs, values)
    design = take_settings(ComparisonSettings, values)
    workers = take_settings(WorkerSettings, values)
    methods = values.pop("methods")
    assert inputs.labels is not None
    found = read_each_target(inputs.labels, design, inputs.target)
    targets = [Target(labels.target, inputs.features, labels, own) for labels, own in found]
    request = plan_comparison(targets, methods, inputs.presets, values, inputs.out)
    asked = design.model_dump() | inputs.model_dump() | {"methods": [entry.name for entry in request.entries]}
    return replace(request, asked=asked | {"settings": values}), workers


def _entry(name: str, presets: Sequence[str], values: Mapping[str, Any]) -> ComparisonEntry:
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
        if setting in _SAME_FOR_ALL:
            raise SettingsError(f"The entry '{name}' cannot have its own {setting}, since all see the same data.")
        own[setting] = value
    common = {setting: value for setting, value in values.items() if setting in fields}
    try:
        return ComparisonEntry(name, *split_settings(method, presets, common | own))
    except SettingsError as error:
        raise SettingsError(f"In the entry '{name}': {error}") from None


def _setting_names(method: type[MethodSettings]) -> set[str]:
    return {"preset", *method.model_fields, *TrainingSettings.model_fields}


def _refuse_repeats(names: Sequence[str], kind: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SettingsError(f"The {kind} '{repeated[0]}' is given twice. Keep one.")
